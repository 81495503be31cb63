// Ops that go along lines: running products, medians and searches.
#pragma once

#include "weft/kernels/scan.hpp"
#include "weft/ops/max.hpp"
#include "weft/ops/pad.hpp"

namespace weft { inline namespace WEFT_CONFIG {

struct SearchSortedOptions {
  bool right = false;  ///< the place after the equal numbers, and not before them
};

}}  // namespace weft::WEFT_CONFIG

namespace weft::detail { inline namespace WEFT_CONFIG {

// y[i] = factors[i] * y[i - 1] + terms[i]. With no terms it is a running product. Its gradient is such a scan the other
// way, so it never divides, and is right where a factor is 0.
struct ScanOp {
  static constexpr const char* name = "scan";
  static constexpr int required = 1;
  int axis;
  bool is_reversed;

  template <class T, class D>
  Any<T, D> forward(Call& call, const Any<T, D>& factors, const Any<T, D>& terms) const {
    const Any<T, D> first = row_major(call.op, factors), second = row_major(call.op, terms);
    Any<T, D> y = call.allocate<T>(first);
    const Extents& extents = call.extents;
    const kernels::Scan<T> kernel{data_of(first), data_of(second),
                                  data_of(y),     product(extents, 0, axis),
                                  extents[axis],  product(extents, axis + 1),
                                  is_reversed};
    if (!usable_or_absent(call.op, second) || !launch(y, call.op, kernel)) return {};
    return saving(call, y, {factors, for_input(0, y), terms});
  }

  // Each element goes one place later or earlier, and `first` fills the gap.
  template <class T, class D>
  Any<T, D> shifted(const Any<T, D>& x, bool goes_later, double first) const {
    if (!x.valid() || shape_of(x)[axis] == 0) return x;
    const Any<T, D> gap = filled<T>(name, x, replaced(shape_of(x), axis, 1), static_cast<T>(first)),
                    rest = narrow(x, axis, goes_later ? 0 : 1, shape_of(x)[axis] - 1);
    return cat_any(goes_later ? std::array{gap, rest} : std::array{rest, gap}, axis);
  }

  template <class T, class D>
  void backward(Pass<T, D>& pass) const {
    const Any<T, D> for_terms =
        apply(pass.op(), ScanOp{axis, !is_reversed}, shifted(pass.saved(0), is_reversed, 0), pass.gradient());
    if (pass.wants(0)) pass.give(0, for_terms * shifted(pass.saved(1), !is_reversed, pass.saved(2).valid() ? 0 : 1));
    pass.give(1, for_terms);
  }
};

// [..., length] to [..., 1].
struct MedianOp {
  static constexpr const char* name = "median_place";

  static Verdict rule(const Extents& x) {
    return x.back() > 0 ? replaced(x, x.size() - 1, 1) : Verdict("there are no elements", 0, 1);
  }

  template <class T, class D>
  Places<D> forward(Call& call, const Any<T, D>& x) const {
    const Any<T, D> dense = row_major(call.op, x);
    Places<D> places = call.allocate<std::int64_t>(dense);
    return call.launch(
        places, kernels::FindMedian<T>{data_of(dense), data_of(places), product(call.extents), shape_of(x).back()});
  }
};

template <class S, IsTensor X>
ValuesAndIndices<S, ElementOf<X>, DeviceOf<X>> median_along(const X& x, Index axis, bool keep) {
  const char* op = "median";
  if (!accepted(op, reduction_rule(shape_of(x), axis, 0), x, " along ", axis)) return {};
  const int at = indexed_axis(shape_of(x), axis);
  const auto places = transpose(apply(op, MedianOp{}, transpose(with_an_axis(op, operand<X>(x)), at, -1)), at, -1);
  const Extents extents = reduced_extents(shape_of(x), 1U << at, keep);
  return {shaped<S>(with_shape(op, take_elements(op, at, with_an_axis(op, erased(x)), places), extents)),
          shaped<S>(with_shape(op, places, extents))};
}

struct SearchSortedOp {
  static constexpr const char* name = "searchsorted";
  bool passes_equals;

  static Verdict rule(const Extents& sorted, const Extents& values) {
    if (sorted.size() == 1 || (sorted.size() > 1 && sorted.size() == values.size() &&
                               part(sorted, 0, sorted.size() - 1) == part(values, 0, values.size() - 1)))
      return values;
    return {"the sorted numbers need one axis, or the leading extents of the values", 0, 1};
  }

  template <class T, class D>
  Places<D> forward(Call& call, const Any<T, D>& sorted, const Any<T, D>& values) const {
    const Any<T, D> first = row_major(call.op, sorted), second = row_major(call.op, values);
    Places<D> places = call.allocate<std::int64_t>(second);
    const Index rows = product(shape_of(sorted), 0, sorted.rank() - 1);
    if (!usable(call.op, first)) return {};
    return call.launch(places, kernels::SearchSorted<T>{data_of(first), data_of(second), data_of(places), rows,
                                                        shape_of(sorted).back(),
                                                        product(call.extents) / larger<Index>(rows, 1), passes_equals});
  }
};

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// The running product along an axis. Integers give int64.
template <class S, class T, class D>
auto cumprod(const Tensor<S, T, D>& x, Index axis) {
  using Result = Tensor<S, detail::Summed<T>, D>;
  using W = detail::Wide<detail::Summed<T>>;
  const char* op = "cumprod";
  if (!detail::accepted(op, detail::reduction_rule(detail::shape_of(x), axis, 0), x, " along ", axis)) return Result();
  const auto y = detail::apply(op, detail::ScanOp{detail::indexed_axis(detail::shape_of(x), axis), false},
                               detail::with_an_axis(op, cast<W>(detail::erased(x))), detail::absent<W, D>());
  return detail::shaped<S>(cast<detail::Summed<T>>(detail::with_shape(op, y, detail::shape_of(x))));
}

template <Index Axis, detail::IsTensor X>
auto cumprod(const X& x) {
  static_assert(detail::has_axis<X, Axis>, "cumprod: there is no such axis");
  return cumprod(x, Axis);
}

/// `auto [values, indices] = median<1>(x)`, or `median(x, 1)`, as for `max`. Of two middle elements it takes the lower.
template <Index Axis, detail::IsTensor X, std::same_as<KeepDim>... Keep>
auto median(const X& x, Keep... /*keep*/) {
  using Rule = detail::ReductionRule<detail::ShapeOf<X>, sizeof...(Keep) != 0, Axis>;
  static_assert(detail::same_extent<Rule::got, Rule::want>, "median: there is no such axis");
  return detail::median_along<typename Rule::Result>(x, Axis, sizeof...(Keep) != 0);
}

template <detail::IsTensor X>
auto median(const X& x, detail::Integer axis, bool keep = false) {
  return detail::median_along<AnyShape>(x, axis.value, keep);
}

/// Of all the elements. Those that tie share its gradient.
template <class S, class T, class D>
Tensor<Shape<>, T, D> median(const Tensor<S, T, D>& x) {
  const auto all = flatten(detail::erased(x), 0);
  const auto middle = median(detach(all), 0).values;
  if constexpr (detail::is_floating<T>) {
    if (!detail::will_record(all)) return middle;
    const auto ties = (all == middle) | isnan(all);
    return middle + sum(where(ties & isfinite(all), all - detach(all), 0)) / sum(cast<T>(ties));
  }
  return middle;
}

/// For each value, the place in the last axis of `sorted` where it would keep the order, as int64.
template <detail::IsTensor Sorted, detail::IsTensor X>
auto searchsorted(const Sorted& sorted, const X& values, const SearchSortedOptions& options = {}) {
  return detail::shaped<detail::ShapeOf<X>>(detail::apply("searchsorted", detail::SearchSortedOp{options.right},
                                                          detail::operand<X>(sorted), detail::operand<X>(values)));
}

}}  // namespace weft::WEFT_CONFIG
