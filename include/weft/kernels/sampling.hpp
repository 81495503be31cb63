// Turns uniform numbers in [0, 1) into samples. A bad probability or weight is an invalid_argument fault,
// whose bound picks one of the kernel's `faults` and whose value says where.
#pragma once

#include "weft/kernels/context.hpp"

namespace weft::detail::kernels::inline WEFT_RELEASE {

template <class T>
struct Bernoulli {
  static constexpr const char* name = "bernoulli";
  static constexpr const char* faults[] = {"a probability is not from 0 to 1, at element "};
  static constexpr bool precompiled = is_real<T>;
  static constexpr bool checks = true;

  const T* probabilities;
  T* samples;  // uniform before, and 0 or 1 after
  Index count;

  constexpr Index operations() const { return count; }

  void buffers(BufferVisitor& visit) const {
    visit(probabilities, count);
    visit(samples, count);
  }
};

// Each row's weights must be finite and not negative, and as many must be positive as can be needed.
template <class T>
struct Multinomial {
  static constexpr const char* name = "multinomial";
  static constexpr const char* faults[] = {
      "a weight is negative or not finite, in row ", "no weight is positive in row ",
      "without replacement, each sample needs a positive weight, and there are too few in row "};
  static constexpr bool precompiled = is_real<T>;
  static constexpr bool checks = true;

  const T* weights;   // [rows, categories]
  const T* uniform;   // [rows, samples]
  std::int64_t* out;  // [rows, samples]
  Index rows;
  Index categories;
  Index samples;
  bool replacement;

  constexpr Index operations() const { return rows * (categories + samples); }

  void buffers(BufferVisitor& visit) const {
    visit(weights, rows * categories);
    visit(uniform, rows * samples);
    visit(out, rows * samples);
  }
};

}  // namespace weft::detail::kernels::inline WEFT_RELEASE
