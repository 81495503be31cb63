// The backward pass of every norm: one fused kernel or, where another tape records the pass, the formula in ops.
#pragma once

#include "weft/kernels/functors/exponential.hpp"
#include "weft/kernels/normalization.hpp"
#include "weft/ops/primitives.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// A norm as ops see it: the input reshaped to `view` has its statistics over the axes in `mask`.
struct NormPlan {
  Extents order;  // in which the kernels read and write
  Extents view;
  unsigned mask;
  Extents weight_view;  // it broadcasts to `view`
  Extents weight;       // the extents of the weight and of the bias
  double eps;
  bool centered;
  bool measured;  // otherwise the statistics are constants that lie as the weight does
};

// The input in the kernels' order. A copy is recorded, so that it can be saved and need not be made again.
template <class T, class D>
Any<T, D> norm_input(const char* op, const Any<T, D>& x, const Extents& order) {
  return !x.valid() || is_dense(layout_of(x), order) ? x : copy_any<T>(op, x, &order);
}

// The saved values are the input, the weight and the statistics.
template <class T, class D>
WEFT_COLD void differentiate_norm_with_ops(const Pass<T, D>& pass, const NormPlan& plan) {
  const char* op = pass.op();
  const auto average = [&](const Any<T, D>& values) { return sum_over(op, values, {plan.mask, plan.mask, plan.mask}); };
  const auto statistic = [&](Index row) {
    const Layout layout{plan.weight_view, dense_strides(plan.weight_view)};
    return cast<T>(raw_view(op, saved_as<Wide<T>>(pass, 2), layout, row * layout.count()));
  };
  const Any<T, D> g = reshaped(op, pass.gradient(), plan.view);
  Any<T, D> scale = plan.measured ? Any<T, D>() : statistic(1);
  Any<T, D> normal;
  if (plan.measured || pass.wants(1)) {
    normal = reshaped(op, pass.saved(0), plan.view);
    if (plan.centered) normal = normal - (plan.measured ? average(normal) : statistic(0));
    if (plan.measured) scale = elementwise<kernels::Rsqrt>(average(normal * normal) + plan.eps);
    normal = normal * scale;
  }
  if (pass.wants(0)) {
    const Any<T, D> weighted = pass.saved(1).valid() ? g * reshaped(op, pass.saved(1), plan.weight_view) : g;
    Any<T, D> direct = weighted;
    if (plan.measured) direct = direct - normal * average(weighted * normal);
    if (plan.measured && plan.centered) direct = direct - average(weighted);
    pass.give(0, reshaped(op, direct * scale, pass.gradient().shape()));
  }
  if (pass.wants(1)) pass.give(1, reshaped(op, sum_to(op, g * normal, plan.weight_view), plan.weight));
  if (pass.wants(2)) pass.give(2, reshaped(op, sum_to(op, g, plan.weight_view), plan.weight));
}

template <class Kernel, class T, class D>
void differentiate_norm(const Pass<T, D>& pass, const NormPlan& plan, const decltype(Kernel::shape)& shape) {
  if (pass.recorded()) return differentiate_norm_with_ops(pass, plan);
  const char* op = pass.op();
  const Any<T, D> g = in_order(op, pass.take_gradient(), plan.order);
  const Any<T, D> x = in_order(op, pass.saved(0), plan.order);
  const Any<T, D> weight = row_major(op, pass.saved(1));
  Any<T, D> results[3] = {absent<T, D>(), absent<T, D>(), absent<T, D>()};
  // The kernels read each element of the gradient for the last time just before they write its place.
  if (pass.wants(0))
    results[0] = g.valid() && handle_of(g).is_spare() ? g : allocate<T>(op, g, shape_of(g), plan.order);
  if (pass.wants(1)) results[1] = allocate<T>(op, g, plan.weight);
  if (pass.wants(2)) results[2] = allocate<T>(op, g, plan.weight);
  const Kernel kernel{
      data_of(g),          data_of(x),          data_of(weight),     data_of(saved_as<Wide<T>>(pass, 2)),
      data_of(results[0]), data_of(results[1]), data_of(results[2]), shape};
  const bool done = usable_or_absent(op, x, weight, results[0], results[1], results[2]) && launch(g, op, kernel);
  for (int input = 0; input < 3; ++input) pass.give(input, done ? std::move(results[input]) : Any<T, D>());
}

}}  // namespace weft::detail::WEFT_CONFIG
