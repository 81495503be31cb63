// The reductions other than `sum` and `mean`, whose forms they share.
#pragma once

#include "weft/ops/math.hpp"

namespace weft { inline namespace WEFT_CONFIG {

struct VarianceOptions {
  double correction = 1;  ///< the divisor is the number of elements less this
};

struct VectorNormOptions {
  double ord = 2;  ///< 0 counts the elements that are not 0; the infinities give the largest and the smallest size
};

struct NormalizeOptions {
  double p = 2;
  Index dim = 1;
  double eps = 1e-12;
};

}}  // namespace weft::WEFT_CONFIG

namespace weft::detail { inline namespace WEFT_CONFIG {

// No tape follows the result.
template <bool Largest, class T, class D>
WEFT_NOINLINE Any<T, D> raw_extreme(const char* op, const Any<T, D>& x, const Reduced& reduced) {
  Any<T, D> y = allocate<T>(op, x, reduced.extents);
  if (!y.valid()) return {};
  if (!launch(y, op, kernels::Extreme<T, Largest>{data_of(x), data_of(y), plan_over(layout_of(x), reduced.mask)}))
    return {};
  return y;
}

WEFT_NOINLINE inline Reduced check_filled_reduction(const char* op, const Node* x, const Extents& axes, bool keep) {
  const Reduced reduced = check_reduction(op, x, axes, keep);
  if (!reduced || reduced_count(x->layout.extents, reduced.mask) > 0) return reduced;
  return fail(ErrorCode::shape_mismatch, op, ": ", x->layout.extents, " over the axes ", axes,
              ": there are no elements");
}

template <bool Largest, class T, class D>
WEFT_NOINLINE Any<T, D> extreme_any(const Any<T, D>& x, const Extents& axes, bool keep) {
  static constexpr const char* op = kernels::Extreme<T, Largest>::name;
  const Reduced reduced = check_filled_reduction(op, node_of(x), axes, keep);
  if (!reduced) return {};
  Any<T, D> y = raw_extreme<Largest>(op, x, reduced);
  if constexpr (is_floating<T>) {
    record(op, y, {x}, {x, y}, [mask = reduced.mask](auto& pass) {
      const auto input = pass.saved(0);
      const auto winners = cast<T>(input == spread(op, pass.saved(1), mask, input.shape()));
      const auto share = pass.gradient() / sum_over(op, winners, mask, pass.gradient().shape());
      pass.give(0, winners * spread(op, share, mask, input.shape()));
    });
  }
  return y;
}

template <bool Largest, class T, class D>
WEFT_NOINLINE Any<std::int64_t, D> position_of_extreme(const Any<T, D>& x, const Extents& axes, bool keep,
                                                       const char* op = Largest ? "argmax" : "argmin") {
  if (axes.size() > 1)
    return fail(ErrorCode::invalid_argument, op, ": it takes one axis or none, and was given ", axes);
  const Reduced reduced = check_filled_reduction(op, node_of(x), axes, keep);
  if (!reduced) return {};
  const Any<T, D> ordered = axes.empty() ? row_major(op, x) : x;
  const Any<T, D> wanted = raw_extreme<Largest>(op, ordered, reduced);
  Any<std::int64_t, D> y = allocate<std::int64_t>(op, wanted, reduced.extents);
  if (!y.valid()) return {};
  const kernels::FirstMatch<T> kernel{data_of(ordered), data_of(wanted), data_of(y),
                                      plan_over(layout_of(ordered), reduced.mask)};
  return launch(y, op, kernel) ? y : Any<std::int64_t, D>();
}

template <bool OneSuffices, class T, class D>
Any<bool, D> truth_any(const Any<T, D>& x, const Extents& axes, bool keep) {
  const char* op = OneSuffices ? "any" : "all";
  const Reduced reduced = check_reduction(op, node_of(x), axes, keep);
  return reduced ? raw_extreme<OneSuffices>(op, cast<bool>(x), reduced) : Any<bool, D>();
}

// `front`, and then `back`, along an axis.
template <class T, class D>
Any<T, D> end_to_end(const Any<T, D>& front, const Any<T, D>& back, int axis) {
  if (!usable("prod", front, back)) return {};
  const Index seam = front.shape()[axis];
  const Extents extents = replaced(front.shape(), axis, seam + back.shape()[axis]);
  const Layout whole{extents, dense_strides(extents, row_major_order(extents.size()))};
  return surround("prod", front, {axis, 0, seam}, whole) +
         surround("prod", back, {axis, seam, back.shape()[axis]}, whole);
}

// For each element, the product of the others along an axis. It multiplies in pairs and never divides, so it and
// all its derivatives are right where elements are 0.
template <class T, class D>
Any<T, D> product_of_others(const Any<T, D>& x, int axis) {
  if (!x.valid() || x.shape()[axis] <= 1) return filled<T>("prod", x, x.shape(), 1);
  const Index half = x.shape()[axis] / 2;
  const bool odd = x.shape()[axis] % 2 != 0;
  const Any<T, D> a = window_of("prod", x, {axis, 0, half});
  const Any<T, D> b = window_of("prod", x, {axis, half, half});
  const Any<T, D> outside =
      product_of_others(odd ? end_to_end(a * b, window_of("prod", x, {axis, 2 * half, 1}), axis) : a * b, axis);
  const Any<T, D> paired = window_of("prod", outside, {axis, 0, half});
  const Any<T, D> even = end_to_end(paired * b, paired * a, axis);
  return odd ? end_to_end(even, window_of("prod", outside, {axis, half, 1}), axis) : even;
}

// The axes in `mask` stay, with extent 1. No tape follows the result.
template <class T, class D>
Any<Summed<T>, D> raw_product(const Any<T, D>& x, unsigned mask) {
  Any<Summed<T>, D> y = allocate<Summed<T>>("prod", x, reduced_extents(x.shape(), mask, true));
  if (!y.valid() || !launch(y, "prod", kernels::Prod<T>{data_of(x), data_of(y), plan_over(layout_of(x), mask)}))
    return {};
  return y;
}

template <class T, class D>
WEFT_NOINLINE Any<T, D> product_along(const Any<T, D>& x, int axis) {
  Any<T, D> y = raw_product(x, 1U << axis);
  record("prod", y, {x}, {x},
         [axis](auto& pass) { pass.give(0, pass.gradient() * product_of_others(pass.saved(0), axis)); });
  return y;
}

template <class T, class D>
Any<Summed<T>, D> prod_any(const Any<T, D>& x, const Extents& axes, bool keep) {
  const Reduced reduced = check_reduction("prod", node_of(x), axes, keep);
  if (!reduced) return {};
  if constexpr (is_floating<T>) {
    Any<T, D> y = x.rank() == 0 ? copy_any<T>("prod", x, {}) : x;
    for (int axis = x.rank() - 1; axis >= 0; --axis) {
      if ((reduced.mask >> axis & 1U) != 0) y = product_along(y, axis);
    }
    return spread("prod", y, 0, reduced.extents);
  } else {
    return spread("prod", raw_product(x, reduced.mask), 0, reduced.extents);
  }
}

// The shift cancels in the result, so the gradient need not pass through it.
template <class T, class D>
Any<T, D> logsumexp_any(const Any<T, D>& x, const Extents& axes, bool keep) {
  const Reduced reduced = check_reduction("logsumexp", node_of(x), axes, keep);
  if (!reduced) return {};
  const Any<T, D> peak = raw_extreme<true>("logsumexp", x, reduced);
  const Any<T, D> shift = where(isinf(peak), 0, peak);
  const Any<T, D> weights = exp(x - spread("logsumexp", shift, reduced.mask, x.shape()));
  return log(sum_over("logsumexp", weights, reduced.mask, reduced.extents)) + shift;
}

// Two passes, since mean(x * x) - mean(x)^2 cancels.
template <class T, class D>
WEFT_NOINLINE Any<T, D> variance_over(const char* op, const Any<T, D>& x, const Extents& axes, bool keep,
                                      double correction) {
  static_assert(is_floating<T>, "var or stddev: the elements must be floating-point: use cast<float>(x)");
  const Reduced reduced = check_reduction(op, node_of(x), axes, keep);
  if (!reduced) return {};
  const unsigned mask = reduced.mask;
  const Index count = reduced_count(x.shape(), mask);
  const T divisor = larger(static_cast<T>(count) - static_cast<T>(correction), T{0});
  const Any<T, D> center = sum_over(op, x, mask, reduced.extents, count);
  Any<T, D> y = allocate<T>(op, center, reduced.extents);
  if (!launch(y, op,
              kernels::SquaredDeviation<T>{data_of(x), data_of(center), data_of(y), plan_over(layout_of(x), mask),
                                           divisor}))
    return {};
  record(op, y, {x}, {x, center}, [op, mask, divisor](auto& pass) {
    const auto input = pass.saved(0);
    const auto deviation = input - spread(op, pass.saved(1), mask, input.shape());
    pass.give(0, deviation * spread(op, pass.gradient() * (2 / divisor), mask, input.shape()));
  });
  return y;
}

// x^(1 / degree), with a gradient of 0 in place of infinity at 0.
template <class T, class D>
Any<T, D> root_of(const Any<T, D>& x, double degree) {
  const auto zero = x == 0;
  return where(zero, degree > 0 ? T{0} : infinity<T>, pow(where(zero, 1, x), 1 / degree));
}

template <class T, class D>
Any<T, D> var_any(const Any<T, D>& x, const Extents& axes, bool keep, const VarianceOptions& options) {
  return variance_over("var", x, axes, keep, options.correction);
}

template <class T, class D>
Any<T, D> stddev_any(const Any<T, D>& x, const Extents& axes, bool keep, const VarianceOptions& options) {
  return root_of(variance_over("stddev", x, axes, keep, options.correction), 2);
}

template <class T, class D>
WEFT_NOINLINE Any<T, D> vector_norm_any(const Any<T, D>& x, const Extents& axes, bool keep,
                                        const VectorNormOptions& options, const char* op = "vector_norm") {
  static_assert(is_floating<T>, "vector_norm: the elements must be floating-point: use cast<float>(x)");
  const double ord = options.ord;
  const bool needs_element = is_infinite(ord) || ord < 0;
  const Reduced reduced = (needs_element ? check_filled_reduction : check_reduction)(op, node_of(x), axes, keep);
  if (!reduced) return {};
  const auto total = [&](const Any<T, D>& terms) { return sum_over(op, terms, reduced.mask, reduced.extents); };
  if (is_infinite(ord) && ord > 0) return extreme_any<true>(abs(x), axes, keep);
  if (is_infinite(ord)) return extreme_any<false>(abs(x), axes, keep);
  if (ord == 0) return total(abs(sign(x)));
  if (ord == 1) return total(abs(x));
  if (ord < 1) return root_of(total(root_of(abs(x), 1 / ord)), ord);  // `pow` has no finite slope at 0
  return root_of(total(ord == 2 ? square(x) : pow(abs(x), ord)), ord);
}

template <class X>
concept KeepFlag = std::is_same_v<X, bool> || std::is_same_v<X, KeepDim>;

template <class X, bool Keep, Index... Axes, class Y>
auto with_reduced_shape(Y y) {
  using Rule = ReductionRule<ShapeOf<X>, Keep, Axes...>;
  static_assert(same_extent<Rule::got, Rule::want>, "var, stddev or vector_norm: an axis is missing, or named twice");
  return shaped<typename Rule::Result>(std::move(y));
}

}}  // namespace weft::detail::WEFT_CONFIG

// As WEFT_REDUCTION, with options last. `keep` has a deduced type, so that a braced list never means it.
#define WEFT_REDUCTION_WITH_OPTIONS(name, erased_op, Options)                                               \
  template <detail::IsTensor X, detail::KeepFlag Keep>                                                      \
  auto name(const X& x, const Extents& axes, Keep keep, const Options& options = {}) {                      \
    return detail::result<AnyShape, X>(erased_op(detail::operand<X>(x), axes, keep, options));              \
  }                                                                                                         \
  template <detail::IsTensor X>                                                                             \
  auto name(const X& x, const Extents& axes, const Options& options = {}) {                                 \
    return name(x, axes, false, options);                                                                   \
  }                                                                                                         \
  template <Index... Axes, detail::IsTensor X, std::same_as<KeepDim> Keep>                                  \
  auto name(const X& x, Keep keep, const Options& options = {}) {                                           \
    return detail::with_reduced_shape<X, true, Axes...>(name(x, Extents{Axes...}, keep, options));          \
  }                                                                                                         \
  template <Index First, Index... Axes, detail::IsTensor X>                                                 \
  auto name(const X& x, const Options& options = {}) {                                                      \
    return detail::with_reduced_shape<X, false, First, Axes...>(name(x, Extents{First, Axes...}, options)); \
  }                                                                                                         \
  template <detail::IsTensor X>                                                                             \
  auto name(const X& x) {                                                                                   \
    return detail::shaped<Shape<>>(name(x, Extents()));                                                     \
  }

namespace weft { inline namespace WEFT_CONFIG {

/// The largest and the smallest element, or NaN if there is one. Ties share the gradient. The forms are those of `sum`.
WEFT_REDUCTION(amax, detail::extreme_any<true>, X)
WEFT_REDUCTION(amin, detail::extreme_any<false>, X)

/// The int64 index of the first largest or smallest element: `argmax<1>(x)` takes [a, b, c] to [a, c]. With no
/// axis, it counts through all the elements, row-major.
WEFT_REDUCTION(argmax, detail::position_of_extreme<true>, X)
WEFT_REDUCTION(argmin, detail::position_of_extreme<false>, X)

/// Whether any element is not 0, and whether all are not, as bool. The forms are those of `sum`.
WEFT_REDUCTION(any, detail::truth_any<true>, X)
WEFT_REDUCTION(all, detail::truth_any<false>, X)

/// The product. The forms are those of `sum`. Integers and bool are multiplied as int64.
WEFT_REDUCTION(prod, detail::prod_any, X)

/// log(sum(exp(x))) with no overflow. The forms are those of `sum`.
WEFT_REDUCTION(logsumexp, detail::logsumexp_any, X)

/// The variance. The forms are those of `sum`, and options may follow: `var<1>(x, {.correction = 0})`,
/// `var(x, {0, 2}, true, {...})`, or over all axes `var(x, {}, {...})`.
WEFT_REDUCTION_WITH_OPTIONS(var, detail::var_any, VarianceOptions)

/// The square root of `var`, in the same forms. It is PyTorch's `std`, which in C++ names a namespace.
WEFT_REDUCTION_WITH_OPTIONS(stddev, detail::stddev_any, VarianceOptions)

/// sum(abs(x)^ord)^(1 / ord). The forms are those of `var`: `vector_norm(x)`, `vector_norm<1>(x, {.ord = 1})`.
WEFT_REDUCTION_WITH_OPTIONS(vector_norm, detail::vector_norm_any, VectorNormOptions)

/// `x` divided by its p-norm along an axis, or by eps if that is larger. The shape is that of `x`.
template <detail::IsTensor X>
X normalize(const X& x, const NormalizeOptions& options = {}) {
  const auto& wide = detail::operand<X>(x);
  const auto norm = detail::vector_norm_any(wide, options.dim, true, {options.p}, "normalize");
  return detail::result<detail::ShapeOf<X>, X>(wide / clamp_min(norm, options.eps));
}

/// Whether `isclose` is true everywhere.
template <detail::IsTensor A, detail::IsTensor B>
bool allclose(const A& a, const B& b, const CloseOptions& options = {}) {
  return all(isclose(a, b, options)).item();
}

}}  // namespace weft::WEFT_CONFIG

#undef WEFT_REDUCTION_WITH_OPTIONS
