// The loss of connectionist temporal classification: minus the log of the chance of all the ways to spell a target.
#pragma once

#include "weft/kernels/context.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

template <class T>
struct Ctc {
  static constexpr const char* name = "ctc";
  static constexpr const char* faults[] = {
      "a length is out of range, or a target is the blank or is no class, in sample "};
  static constexpr bool precompiled = true;
  static constexpr bool checks = true;

  const T* log_probabilities;  // dense [steps, batch, classes]
  const std::int64_t *targets, *input_lengths, *target_lengths;
  T* losses;
  T* slopes;  // of each loss by its log-probabilities, or null
  Index steps, batch, classes, blank;
  Index width;  // of each row of targets or, if they are packed, of all
  bool is_packed, zeroes_infinity;

  constexpr Index operations() const { return 40 * steps * (is_packed ? width : batch * width); }

  void buffers(BufferVisitor& visit) const {
    visit(log_probabilities, steps * batch * classes), visit(targets, is_packed ? width : batch * width);
    visit(input_lengths, batch), visit(target_lengths, batch), visit(losses, batch),
        visit(slopes, steps * batch * classes);
  }
};

}}  // namespace weft::detail::kernels::WEFT_RELEASE
