// Works out the constants of a quantized model while it is loaded: scales, zero points and weights.
#pragma once

#include <optional>

#include "onnx/reading/call.hpp"
#include "onnx/reading/integer_step.hpp"

namespace weft::detail::onnx::reading {

// One scale and one zero point, for bytes that are uint8 or int8 in the file. The coding is that of uint8.
struct FileCoding {
  integer::Coding coding;
  DType type;  // none where no zero point says it
};

class Constants {
 public:
  // It refers to `steps`, which are those of the main graph.
  Constants(const Program& program, const std::vector<Step>& steps);

  // Empty if the value depends on an input, or on a long way of steps.
  Array of(Index slot, int depth = 0);

  // Empty unless it is a constant.
  Reals reals(Index slot);

  // Of a QuantizeLinear or a DequantizeLinear.
  std::optional<FileCoding> coding_of(const Step& step);

  // The weights behind a float value, with their filters along `axis`.
  std::optional<WholeWeights> dequantized_weights(Index slot, int axis);

  // The same from the whole numbers and their zero points, with scales of 1.
  std::optional<WholeWeights> whole_weights(Index slot, Index zero, int axis);

  // A value for each filter, if the constant varies only along the last axis but `after` of a result of this rank.
  Reals for_filters(Index slot, Index filters, int rank, int after);

 private:
  const Step* maker(Index slot) const { return slot >= 0 && slot < std::ssize(makers_) ? makers_[slot] : nullptr; }

  const Program& program_;
  std::vector<const Step*> makers_;
  std::map<Index, Array> known_;
  State no_state_{{}, {}, DType::float32, false};
  Run run_;
};

}  // namespace weft::detail::onnx::reading
