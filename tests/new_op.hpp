// An op that Weft does not have, with a kernel that no list names. It multiplies each element by its place.
#pragma once

#include "weft/ops/primitives.hpp"

namespace weft::test {

template <class T>
struct Ramp {
  static constexpr const char* name = "ramp";
  static constexpr bool precompiled = false;
  const T* x;
  T* y;
  Index count;

  Index operations() const { return count; }
  void buffers(detail::kernels::BufferVisitor& visit) const { visit(x, count), visit(y, count); }
  detail::kernels::Fusing fusing() const { return y; }

  friend void run(const Ramp& kernel, detail::kernels::Context& /*context*/) {
    for (Index i = 0; i < kernel.count; ++i) kernel.y[i] = kernel.x[i] * static_cast<T>(i);
  }
};

struct RampOp {
  static constexpr const char* name = "ramp";

  template <class T, class D>
  detail::Any<T, D> forward(detail::Call& call, const detail::Any<T, D>& x) const {
    const auto dense = detail::row_major(name, x);
    auto y = call.allocate<T>(dense);
    return call.launch(y, Ramp<T>{detail::data_of(dense), detail::data_of(y), y.numel()});
  }

  void backward(auto& pass) const { pass.give(0, detail::apply(name, *this, pass.gradient())); }
};

auto ramp(const auto& x) { return detail::apply("ramp", RampOp{}, detail::erased(x)); }

}  // namespace weft::test
