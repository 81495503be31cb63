// What a step on the integer kernels knows besides its attributes.
#pragma once

#include "onnx/reading/program.hpp"

namespace weft::detail::onnx::reading {

// A constant weight of whole numbers, before it is packed.
struct WholeWeights {
  Array values{};  // int8 or uint8, [filters, ...] with any strides
  Wholes zeros{};  // for each filter, as the next two are
  Reals scales{};  // of a sum
  Reals biases{};

  Index filters() const { return values.size(0); }
};

struct IntegerStep {
  integer::Coding input{}, other{};

  // A result of bytes has this scale and range.
  DType out = DType::float32;
  float scale = 1;
  integer::Range range{};

  // Of a layer. `pack` turns the weights into `packed`, and sets the rest.
  WholeWeights weights{};
  bool is_linear = false;
  Array packed{};
  Extents filter_extents{};
  integer::Layer layer{};
};

void pack(Step& step);

}  // namespace weft::detail::onnx::reading
