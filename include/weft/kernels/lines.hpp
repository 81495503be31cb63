// Kernels whose result has the input's shape, and which work along one of its axes.
#pragma once

#include "weft/kernels/context.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

// Dense memory seen as [outer, size, inner]. A line runs along the middle axis.
struct Lines {
  Index outer;
  Index size;
  Index inner;

  constexpr Index count() const { return outer * size * inner; }
};

template <class T>
struct Softmax {
  static constexpr const char* name = "softmax";
  static constexpr bool precompiled = is_real<T>;
  const T* x;
  T* out;
  Lines lines;
  bool logarithm;

  constexpr Index operations() const { return 4 * lines.count(); }

  void buffers(BufferVisitor& visit) const {
    visit(x, lines.count());
    visit(out, lines.count());
  }
};

template <class T>
struct SoftmaxBackward {
  static constexpr const char* name = "softmax_backward";
  static constexpr bool precompiled = is_real<T>;
  const T* gradient;
  const T* result;
  T* out;
  Lines lines;
  bool logarithm;

  constexpr Index operations() const { return 4 * lines.count(); }

  void buffers(BufferVisitor& visit) const {
    visit(gradient, lines.count());
    visit(result, lines.count());
    visit(out, lines.count());
  }
};

template <class T>
struct CumulativeSum {
  static constexpr const char* name = "cumsum";
  static constexpr bool precompiled = is_real<T>;
  const T* x;
  Summed<T>* out;
  Lines lines;
  bool reversed;  // from the end of each line

  constexpr Index operations() const { return lines.count(); }

  void buffers(BufferVisitor& visit) const {
    visit(x, lines.count());
    visit(out, lines.count());
  }
};

}}  // namespace weft::detail::kernels::WEFT_RELEASE
