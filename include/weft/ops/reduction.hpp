// The reductions other than `sum` and `mean`, whose forms they share.
#pragma once

#include "weft/ops/cat.hpp"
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
WEFT_NOINLINE Any<T, D> raw_extreme(const Call& call, const Any<T, D>& x, unsigned mask) {
  Any<T, D> y = call.allocate<T>(x);
  if (!y.valid()) return {};
  return call.launch(y, kernels::Extreme<T, Largest>{data_of(x), data_of(y), plan_over(layout_of(x), mask)});
}

constexpr Verdict filled_reduction_rule(const Extents& x, const Extents& axes, const Extents& keep) {
  const Verdict verdict = reduction_rule(x, axes, keep);
  if (verdict.problem != nullptr || reduced_count(x, axes_mask(axes, x.size())) > 0) return verdict;
  return {"there are no elements", 0, 1};
}

template <bool Largest>
struct ExtremeOp : OverAxes {
  static constexpr const char* name = Largest ? "amax" : "amin";
  Index may_be_empty = 0;

  Verdict rule(const Extents& x) const {
    return (may_be_empty != 0 ? reduction_rule : filled_reduction_rule)(x, axes, keep);
  }

  template <class T, class D>
  Any<T, D> forward(Call& call, const Any<T, D>& x) const {
    Any<T, D> y = raw_extreme<Largest>(call, x, mask(x.shape()));
    return saving(call, y, {x, y});
  }

  template <class T, class D>
  void backward(Pass<T, D>& pass) const {
    const auto x = pass.saved(0);
    const unsigned over = mask(x.shape());
    const auto winners = cast<T>(x == spread(name, pass.saved(1), over, x.shape()));
    const auto share = pass.gradient() / sum_any<false>(winners, axes, keep != 0);
    pass.give(0, winners * spread(name, share, over, x.shape()));
  }
};

template <bool Largest>
struct PositionOp : OverAxes {
  static constexpr const char* name = Largest ? "argmax" : "argmin";

  Verdict rule(const Extents& x) const {
    if (axes.size() > 1) return {"it takes one axis or none", axes.size(), 1, ErrorCode::invalid_argument};
    return filled_reduction_rule(x, axes, keep);
  }

  template <class T, class D>
  Any<std::int64_t, D> forward(Call& call, const Any<T, D>& x) const {
    const Any<T, D> ordered = axes.empty() ? row_major(call.op, x) : x;
    const Any<T, D> wanted = raw_extreme<Largest>(call, ordered, mask(x.shape()));
    Any<std::int64_t, D> y = call.allocate<std::int64_t>(wanted);
    if (!y.valid()) return {};
    return call.launch(y, kernels::FirstMatch<T>{data_of(ordered), data_of(wanted), data_of(y),
                                                 plan_over(layout_of(ordered), mask(x.shape()))});
  }
};

// An op whose only options are those of `OverAxes`.
template <class Op>
WEFT_NOINLINE auto reduce_with(const auto& x, const Extents& axes, bool keep, const char* op = Op::name) {
  return apply(op, Op{{axes, keep}}, x);
}

template <bool OneSuffices, class T, class D>
Any<bool, D> truth_any(const Any<T, D>& x, const Extents& axes, bool keep) {
  const char* op = OneSuffices ? "any" : "all";
  return usable(op, x) ? apply(op, ExtremeOp<OneSuffices>{{axes, keep}, 1}, cast<bool>(x)) : Any<bool, D>();
}

// For each element, the product of the others along an axis. It multiplies in pairs and never divides, so it and
// all its derivatives are right where elements are 0.
template <class T, class D>
Any<T, D> product_of_others(const Any<T, D>& x, int axis) {
  if (!x.valid() || shape_of(x)[axis] <= 1) return filled<T>("prod", x, shape_of(x), 1);
  const Index half = shape_of(x)[axis] / 2;
  const bool odd = shape_of(x)[axis] % 2 != 0;
  const Any<T, D> a = sliced("prod", x, {axis, 0, half});
  const Any<T, D> b = sliced("prod", x, {axis, half, 2 * half});
  const Any<T, D> outside =
      product_of_others(odd ? cat({a * b, sliced("prod", x, {axis, -1, highest<Index>})}, axis) : a * b, axis);
  const Any<T, D> paired = sliced("prod", outside, {axis, 0, half});
  return cat({paired * b, paired * a, sliced("prod", outside, {axis, half, half + 1})}, axis);
}

// The axes stay, with extent 1. For floating-point elements there is only one.
struct ProdOp : OverAxes {
  static constexpr const char* name = "prod";

  template <class T, class D>
  Any<Summed<T>, D> forward(Call& call, const Any<T, D>& x) const {
    Any<Summed<T>, D> y = call.allocate<Summed<T>>(x);
    if (!launch(y, name, kernels::Prod<T>{data_of(x), data_of(y), plan_over(layout_of(x), mask(x.shape()))})) return {};
    return saving(call, y, {x});
  }

  void backward(auto& pass) const {
    pass.give(0, pass.gradient() * product_of_others(pass.saved(0), static_cast<int>(axes[0])));
  }
};

template <class T, class D>
Any<Summed<T>, D> prod_any(const Any<T, D>& x, const Extents& axes, bool keep) {
  unsigned mask = 0;
  if (!find_mask("prod", node_of(x), axes, mask)) return {};
  Any<Summed<T>, D> y;
  if constexpr (is_floating<T>) {
    y = x.rank() == 0 ? copy_any<T>("prod", x) : x;
    for (int axis = x.rank() - 1; axis >= 0; --axis) {
      if ((mask >> axis & 1U) != 0) y = apply("prod", ProdOp{{axis, 1}}, y);
    }
  } else {
    y = apply("prod", ProdOp{{axes, 1}}, x);
  }
  return reshaped("prod", y, reduced_extents(shape_of(x), mask, keep));
}

// The shift cancels in the result, so the gradient need not pass through it.
struct LogSumExpOp : OverAxes {
  static constexpr const char* name = "logsumexp";

  template <class T, class D>
  Any<T, D> forward(Call& call, const Any<T, D>& x) const {
    const Any<T, D> peak = raw_extreme<true>(call, x, mask(x.shape()));
    const Any<T, D> shift = where(isinf(peak), 0, peak);
    return log(sum_any<false>(exp(x - spread(name, shift, mask(x.shape()), x.shape())), axes, keep != 0)) + shift;
  }
};

// Two passes, since mean(x * x) - mean(x)^2 cancels.
struct VarianceOp : OverAxes {
  static constexpr const char* name = "var";
  Scalar correction;

  template <class T>
  T divisor(const Extents& x) const {
    return larger(static_cast<T>(reduced_count(x, mask(x))) - correction.as<T>(), T{0});
  }

  template <class T, class D>
  WEFT_NOINLINE Any<T, D> forward(Call& call, const Any<T, D>& x) const {
    static_assert(is_floating<T>, "var or stddev: the elements must be floating-point: use cast<float>(x)");
    const unsigned over = mask(x.shape());
    const Any<T, D> center = sum_over(call.op, x, {over, keep != 0 ? over : 0, over});
    Any<T, D> y = call.allocate<T>(center);
    const kernels::SquaredDeviation<T> kernel{data_of(x), data_of(center), data_of(y), plan_over(layout_of(x), over),
                                              divisor<T>(x.shape())};
    return launch(y, call.op, kernel) ? saving(call, y, {x, center}) : Any<T, D>();
  }

  template <class T, class D>
  void backward(Pass<T, D>& pass) const {
    const Extents& x = pass.shape(0);
    const auto deviation = pass.saved(0) - spread(pass.op(), pass.saved(1), mask(x), x);
    pass.give(0, deviation * spread(pass.op(), pass.gradient() * (2 / divisor<T>(x)), mask(x), x));
  }
};

// x^(1 / degree), with a gradient of 0 in place of infinity at 0.
template <class T, class D>
Any<T, D> root_of(const Any<T, D>& x, double degree) {
  const auto zero = x == 0;
  return where(zero, degree > 0 ? T{0} : infinity<T>, pow(where(zero, 1, x), 1 / degree));
}

template <bool Root, class T, class D>
Any<T, D> var_any(const Any<T, D>& x, const Extents& axes, bool keep, const VarianceOptions& options) {
  const VarianceOp variance{{axes, keep}, Scalar::of(static_cast<T>(options.correction))};
  if constexpr (Root) return root_of(apply("stddev", variance, x), 2);
  return apply("var", variance, x);
}

template <class T, class D>
WEFT_NOINLINE Any<T, D> vector_norm_any(const Any<T, D>& x, const Extents& axes, bool keep,
                                        const VectorNormOptions& options, const char* op = "vector_norm") {
  static_assert(is_floating<T>, "vector_norm: the elements must be floating-point: use cast<float>(x)");
  const double ord = options.ord;
  unsigned mask = 0;
  if (!find_mask(op, node_of(x), axes, mask)) return {};
  if (is_infinite(ord) && ord > 0) return reduce_with<ExtremeOp<true>>(abs(x), axes, keep, op);
  if (is_infinite(ord)) return reduce_with<ExtremeOp<false>>(abs(x), axes, keep, op);
  if (ord < 0 && !accepted(op, filled_reduction_rule(shape_of(x), axes, keep), x, " over the axes ", axes)) return {};
  const auto total = [&](const Any<T, D>& terms) { return sum_over(op, terms, {mask, keep ? mask : 0}); };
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
WEFT_REDUCTION(amax, detail::reduce_with<detail::ExtremeOp<true>>, X)
WEFT_REDUCTION(amin, detail::reduce_with<detail::ExtremeOp<false>>, X)

/// The int64 index of the first largest or smallest element: `argmax<1>(x)` takes [a, b, c] to [a, c]. With no
/// axis, it counts through all the elements, row-major.
WEFT_REDUCTION(argmax, detail::reduce_with<detail::PositionOp<true>>, X)
WEFT_REDUCTION(argmin, detail::reduce_with<detail::PositionOp<false>>, X)

/// Whether any element is not 0, and whether all are not, as bool. The forms are those of `sum`.
WEFT_REDUCTION(any, detail::truth_any<true>, X)
WEFT_REDUCTION(all, detail::truth_any<false>, X)

/// The product. The forms are those of `sum`. Integers and bool are multiplied as int64.
WEFT_REDUCTION(prod, detail::prod_any, X)

/// log(sum(exp(x))) with no overflow. The forms are those of `sum`.
WEFT_REDUCTION(logsumexp, detail::reduce_with<detail::LogSumExpOp>, X)

/// The variance. The forms are those of `sum`, and options may follow: `var<1>(x, {.correction = 0})`,
/// `var(x, {0, 2}, true, {...})`, or over all axes `var(x, {}, {...})`.
WEFT_REDUCTION_WITH_OPTIONS(var, detail::var_any<false>, VarianceOptions)

/// The square root of `var`, in the same forms. It is PyTorch's `std`, which in C++ names a namespace.
WEFT_REDUCTION_WITH_OPTIONS(stddev, detail::var_any<true>, VarianceOptions)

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
