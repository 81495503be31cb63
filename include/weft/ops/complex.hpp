// Complex numbers, as a pair of real tensors.
#pragma once

#include "weft/ops/math.hpp"

namespace weft { inline namespace WEFT_CONFIG {

/// Two tensors of one shape: `Complex{real, imag}`.
template <class S = AnyShape, class T = float, class D = Cpu>
struct Complex {
  Tensor<S, T, D> real, imag;

  bool valid() const { return real.valid() && imag.valid(); }
  int rank() const { return real.rank(); }
  Index size(Index axis) const { return real.size(axis); }
  decltype(auto) shape() const { return real.shape(); }

  operator Complex<AnyShape, T, D>() const
    requires(!std::is_same_v<S, AnyShape>)
  {
    return {real, imag};
  }
};

template <class S, class T, class D>
Complex(Tensor<S, T, D>, Tensor<S, T, D>) -> Complex<S, T, D>;

/// The size of each number. At 0 its gradient is 0.
template <class S, class T, class D>
Tensor<S, T, D> abs(const Complex<S, T, D>& z) {
  return hypot(z.real, z.imag);
}

/// From -pi to pi.
template <class S, class T, class D>
Tensor<S, T, D> angle(const Complex<S, T, D>& z) {
  return atan2(z.imag, z.real);
}

/// The complex conjugate.
template <class S, class T, class D>
Complex<S, T, D> conj(const Complex<S, T, D>& z) {
  return {z.real, -z.imag};
}

/// The numbers of these sizes and angles.
template <detail::IsTensor A, detail::IsTensor B>
auto polar(const A& size, const B& turn) {
  return Complex{size * cos(turn), size * sin(turn)};
}

template <class A, class B, class T, class D>
auto operator+(const Complex<A, T, D>& a, const Complex<B, T, D>& b) {
  return Complex{a.real + b.real, a.imag + b.imag};
}

template <class A, class B, class T, class D>
auto operator-(const Complex<A, T, D>& a, const Complex<B, T, D>& b) {
  return Complex{a.real - b.real, a.imag - b.imag};
}

template <class A, class B, class T, class D>
auto operator*(const Complex<A, T, D>& a, const Complex<B, T, D>& b) {
  return Complex{a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real};
}

/// Times a real tensor or a number.
template <class S, class T, class D, class Factor>
  requires(detail::IsTensor<Factor> || detail::Number<Factor>)
auto operator*(const Complex<S, T, D>& z, const Factor& factor) {
  return Complex{z.real * factor, z.imag * factor};
}

template <class S, class T, class D, class Factor>
  requires(detail::IsTensor<Factor> || detail::Number<Factor>)
auto operator*(const Factor& factor, const Complex<S, T, D>& z) {
  return z * factor;
}

template <class S, class T, class D, class Divisor>
  requires(detail::IsTensor<Divisor> || detail::Number<Divisor>)
auto operator/(const Complex<S, T, D>& z, const Divisor& divisor) {
  return Complex{z.real / divisor, z.imag / divisor};
}

template <class A, class B, class T, class D>
auto operator/(const Complex<A, T, D>& a, const Complex<B, T, D>& b) {
  const auto size = abs(b);
  return a * (conj(b) / size) / size;
}

}}  // namespace weft::WEFT_CONFIG
