// Discrete Fourier transforms of any length.
#pragma once

#include "weft/kernels/fourier.hpp"
#include "weft/ops/complex.hpp"
#include "weft/ops/pad.hpp"
#include "weft/ops/ranges.hpp"

namespace weft { inline namespace WEFT_CONFIG {

/// Which direction is divided by the length. With `ortho`, both are by its root.
enum class FftNorm { backward, ortho, forward };

struct FftOptions {
  Index n = dyn;  ///< the signal's length, to which the input is cut or padded
  Index dim = -1;
  FftNorm norm = FftNorm::backward;
};

/// For the last two axes.
struct Fft2Options {
  std::array<Index, 2> s = {dyn, dyn};
  FftNorm norm = FftNorm::backward;
};

}}  // namespace weft::WEFT_CONFIG

namespace weft::detail { inline namespace WEFT_CONFIG {

using kernels::Transform;

template <class T, class D>
using AnyComplex = Complex<AnyShape, T, D>;

// Cuts the last axis, or pads it with zeros.
template <class T, class D>
Any<T, D> with_length(const Any<T, D>& x, Index length) {
  if (!x.valid() || (shape_of(x).back() == length && thread_tapes.tracer == nullptr)) return x;
  return pad(x, {0, length - shape_of(x).back()});
}

// Of rows [count, length]. A real side's second tensor is absent. Its transpose is again such an op.
struct FourierOp {
  static constexpr const char* name = "fourier";
  static constexpr int required = 1;
  Index n;
  Transform kind;
  int roots = 0;  // how often it divides by the root of n
  bool doubles = false;

  template <class T, class D>
  std::array<Any<T, D>, 2> forward(Call& call, const Any<T, D>& real, const Any<T, D>& imaginary) const {
    static_assert(is_real<T>, "a Fourier transform takes float or double: use cast<float>(x)");
    const T scale =
        roots == 0 ? 1 : 1 / (roots == 1 ? static_cast<T>(WEFT_LIBC(sqrt)(static_cast<double>(n))) : static_cast<T>(n));
    const char* op = call.op;
    const Any<T, D> first = row_major(op, real), second = row_major(op, imaginary);
    if (!usable(op, first) || !usable_or_absent(op, second)) return {};
    const Extents extents{shape_of(real)[0], kind == Transform::from_real ? n / 2 + 1 : n};
    std::array<Any<T, D>, 2> y{allocate<T>(op, first, extents),
                               kind != Transform::to_real ? allocate<T>(op, first, extents) : absent<T, D>()};
    const kernels::Fourier<T> kernel{
        data_of(first), data_of(second), data_of(y[0]), data_of(y[1]), extents[0], n, scale, kind, doubles};
    if (!usable_or_absent(op, y[0], y[1]) || (extents[0] > 0 && !launch(y[0], op, kernel))) return {};
    return y;
  }

  template <class T, class D>
  void backward(Pass<T, D>& pass) const {
    const char* op = pass.op();
    Any<T, D> g[] = {pass.gradient(0), kind != Transform::to_real ? pass.gradient(1) : absent<T, D>()};
    for (int i = 0; i < 2 && kind != Transform::to_real; ++i) {
      if (!g[i].valid()) g[i] = filled<T>(op, g[1 - i], shape_of(g[1 - i]), 0);
    }
    FourierOp transposed = *this;
    if (kind != Transform::complex)
      transposed.kind = kind == Transform::to_real ? Transform::from_real : Transform::to_real;
    const std::size_t first = kind == Transform::complex ? 1 : 0;
    const auto given = apply(op, transposed, g[first], g[1 - first]);
    pass.give(0, given[first]);
    pass.give(1, given[1 - first]);
  }
};

// The imaginary part of `x` is absent for `from_real`, and so is the result's for `to_real`.
template <class T, class D>
WEFT_NOINLINE AnyComplex<T, D> fourier(const char* op, Transform kind, bool inverts, const AnyComplex<T, D>& x,
                                       const FftOptions& options) {
  if (!usable(op, x.real) ||
      (kind != Transform::from_real &&
       !accepted(op, same_shape_rule(shape_of(x.real), shape_of(x.imag)), x.real, " and ", x.imag)))
    return {};
  const int axis = find_axis(op, node_of(x.real), options.dim), last = x.real.rank() - 1;
  if (axis < 0) return {};
  const Index given = shape_of(x.real)[axis];
  const Index n = options.n != dyn ? options.n : kind == Transform::to_real ? 2 * (given - 1) : given;
  if (!check_option(op, "the length", n, n >= 1 && n <= kernels::longest_transform / 4, "from 1 to 4194304")) return {};
  const auto turned = [&](const Any<T, D>& part) {
    return axis != last && part.valid() ? transpose(part, axis, last) : part;
  };
  const Extents batch = part(shape_of(turned(x.real)), 0, last);
  const auto rows = [&](const Any<T, D>& part) {
    const Index length = kind == Transform::to_real ? n / 2 + 1 : n;
    return part.valid() ? reshaped(op, options.n != dyn ? with_length(turned(part), length) : turned(part),
                                   {product(batch), length})
                        : part;
  };
  const auto restored = [&](const Any<T, D>& part) {
    return part.valid() ? turned(reshaped(op, part, joined(batch, shape_of(part)[1]))) : part;
  };
  const FourierOp how{n, kind,
                      options.norm == FftNorm::ortho                   ? 1
                      : (options.norm == FftNorm::backward) == inverts ? 2
                                                                       : 0,
                      kind == Transform::to_real};
  const bool swaps = inverts && kind == Transform::complex;
  const auto y = apply(op, how, rows(swaps ? x.imag : x.real), rows(swaps ? x.real : x.imag));
  return {restored(y[swaps ? 1 : 0]), restored(y[swaps ? 0 : 1])};
}

template <class S, class T, class D>
AnyComplex<T, D> as_complex(const Complex<S, T, D>& z) {
  return z;
}

template <class S, class T, class D>
AnyComplex<T, D> as_complex(const Tensor<S, T, D>& x) {
  return {x, zeros_like(x)};
}

// What an op's options may change.
template <class S>
using WithRankOf = std::conditional_t<S::rank == dyn, AnyShape, DynamicShape<larger(S::rank, 0)>>;

template <class S, class T, class D>
Complex<S, T, D> shaped(const AnyComplex<T, D>& z) {
  return {shaped<S>(z.real), shaped<S>(z.imag)};
}

// The shape of a transform along the last axis, with no options. `Kind` is a Transform.
constexpr Verdict transform_rule(const Extents& x, const Extents& kind) {
  if (x.empty()) return {"the input needs at least one axis", 0, 1};
  if (x.back() == dyn || static_cast<Transform>(kind[0]) == Transform::complex) return x;
  return replaced(x, x.size() - 1,
                  static_cast<Transform>(kind[0]) == Transform::from_real ? x.back() / 2 + 1 : 2 * (x.back() - 1));
}

template <class S, Transform Kind>
using Transformed = typename ShapeRule<transform_rule, S, Integers<static_cast<Index>(Kind)>>::Result;

template <class X>
concept IsSignal = requires(const X& x) { detail::as_complex(x); };

template <template <class, class, class> class Signal, class S, class T, class D>
S shape_type_of(const Signal<S, T, D>& x);
template <class X>
using SignalShape = decltype(shape_type_of(std::declval<X>()));

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// The spectrum of a real tensor or a `Complex`, along the last axis. With options, only the rank stays static.
template <detail::IsSignal X>
auto fft(const X& x, const FftOptions& options) {
  return detail::shaped<detail::WithRankOf<detail::SignalShape<X>>>(
      detail::fourier("fft", detail::Transform::complex, false, detail::as_complex(x), options));
}

template <detail::IsSignal X>
auto fft(const X& x) {
  return detail::shaped<detail::SignalShape<X>>(detail::as_complex(fft(x, {})));
}

/// The inverse of `fft`.
template <detail::IsSignal X>
auto ifft(const X& x, const FftOptions& options) {
  return detail::shaped<detail::WithRankOf<detail::SignalShape<X>>>(
      detail::fourier("ifft", detail::Transform::complex, true, detail::as_complex(x), options));
}

template <detail::IsSignal X>
auto ifft(const X& x) {
  return detail::shaped<detail::SignalShape<X>>(detail::as_complex(ifft(x, {})));
}

/// [..., n] to [..., n / 2 + 1]: the half of a real signal's spectrum that the other half mirrors.
template <class S, class T, class D>
auto rfft(const Tensor<S, T, D>& x, const FftOptions& options) {
  return detail::shaped<detail::WithRankOf<S>>(
      detail::fourier<T, D>("rfft", detail::Transform::from_real, false, {x, detail::absent<T, D>()}, options));
}

template <class S, class T, class D>
auto rfft(const Tensor<S, T, D>& x) {
  return detail::shaped<detail::Transformed<S, detail::Transform::from_real>>(detail::as_complex(rfft(x, {})));
}

/// The inverse of `rfft`. The signal's length is even, unless `n` gives it.
template <class S, class T, class D>
auto irfft(const Complex<S, T, D>& z, const FftOptions& options) {
  return detail::shaped<detail::WithRankOf<S>>(
      detail::fourier<T, D>("irfft", detail::Transform::to_real, true, z, options).real);
}

template <class S, class T, class D>
auto irfft(const Complex<S, T, D>& z) {
  return detail::shaped<detail::Transformed<S, detail::Transform::to_real>>(detail::erased(irfft(z, {})));
}

/// `fft` along the last two axes.
template <detail::IsSignal X>
auto fft2(const X& x, const Fft2Options& options = {}) {
  return fft(fft(x, {options.s[1], -1, options.norm}), {options.s[0], -2, options.norm});
}

/// The inverse of `fft2`.
template <detail::IsSignal X>
auto ifft2(const X& x, const Fft2Options& options = {}) {
  return ifft(ifft(x, {options.s[1], -1, options.norm}), {options.s[0], -2, options.norm});
}

/// [..., m, n] to [..., m, n / 2 + 1].
template <detail::IsTensor X>
auto rfft2(const X& x, const Fft2Options& options = {}) {
  return fft(rfft(x, {options.s[1], -1, options.norm}), {options.s[0], -2, options.norm});
}

/// The inverse of `rfft2`.
template <class S, class T, class D>
auto irfft2(const Complex<S, T, D>& z, const Fft2Options& options = {}) {
  return irfft(ifft(z, {options.s[0], -2, options.norm}), {options.s[1], -1, options.norm});
}

}}  // namespace weft::WEFT_CONFIG
