// Discrete Fourier transforms of dense rows, and the sums of overlapping windows.
#pragma once

#include "weft/kernels/context.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

enum class Transform {
  complex,    // n to n
  from_real,  // n to n / 2 + 1
  to_real,    // the transpose of that
};

inline constexpr Index longest_transform = Index{1} << 24;  // up to which a float counts its angles exactly

// A real side has no imaginary pointer.
template <class T>
struct Fourier {
  static constexpr const char* name = "fourier";
  static constexpr bool precompiled = true;

  const T *real, *imaginary;
  T *out_real, *out_imaginary;
  Index rows, n;
  T scale;
  Transform kind;
  bool doubles;  // each bin of a real signal that has a mirror image counts twice

  WEFT_INLINE constexpr Index inputs() const { return kind == Transform::to_real ? n / 2 + 1 : n; }
  WEFT_INLINE constexpr Index outputs() const { return kind == Transform::from_real ? n / 2 + 1 : n; }
  constexpr Index operations() const { return 30 * rows * n; }

  void buffers(BufferVisitor& visit) const {
    visit(real, rows * inputs());
    visit(imaginary, rows * inputs());
    visit(out_real, rows * outputs());
    visit(out_imaginary, rows * outputs());
  }
};

// Each plane of `size` elements becomes the sum of its windows' elements, each at the place that the strides give it.
template <class T>
struct AddWindows {
  static constexpr const char* name = "add_windows";
  static constexpr bool precompiled = true;

  const T* windows;  // dense [planes, extents...]
  T* sums;
  Index planes, size;
  Extents extents, strides;  // four of each

  constexpr Index operations() const { return planes * product(extents); }

  void buffers(BufferVisitor& visit) const {
    visit(windows, operations());
    visit(sums, planes * size);
  }
};

}}  // namespace weft::detail::kernels::WEFT_RELEASE
