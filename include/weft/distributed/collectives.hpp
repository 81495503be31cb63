// All-reduce, broadcast, all-gather and barrier. None is differentiable, and one that fails changes nothing.
#pragma once

#include "weft/datasets/loader.hpp"
#include "weft/distributed/exchange.hpp"
#include "weft/ops/assign.hpp"
#include "weft/ops/cast.hpp"
#include "weft/ops/math.hpp"
#include "weft/ops/slice.hpp"

namespace weft::distributed { inline namespace WEFT_CONFIG {

/// How `all_reduce` joins the ranks' elements. `mean` needs floating point.
enum class ReduceOp { sum, mean, product, min, max };

}}  // namespace weft::distributed::WEFT_CONFIG

namespace weft::detail { inline namespace WEFT_CONFIG {

// A row-major copy as `Carried`, for the exchange to work in.
template <class Carried, class T, class D>
Any<Carried, D> parcel_of(const char* op, const Any<T, D>& x) {
  if (!usable(op, x) || !check_not_followed(op, *node_of(x))) return {};
  const auto parcel = allocate<Carried>(op, x, x.shape());
  return copy_elements(op, parcel, x) ? parcel : Any<Carried, D>();
}

template <class T, class D>
WEFT_NOINLINE void all_reduce_any(const distributed::ProcessGroup& group, const Any<T, D>& x,
                                  distributed::ReduceOp how) {
  using distributed::ReduceOp;
  const char* op = "all_reduce";
  if (how == ReduceOp::mean && !is_floating<T>) {
    fail(ErrorCode::invalid_argument, op, ": a mean needs floating point, and this is ", dtype_name<T>());
    return;
  }
  const Operation operation = how == ReduceOp::product ? Operation::product
                              : how == ReduceOp::min   ? Operation::min
                              : how == ReduceOp::max   ? Operation::max
                                                       : Operation::sum;
  const auto parcel = parcel_of<Wide<T>>(op, x);
  const char* topic = how == ReduceOp::mean ? "mean" : "";
  if (!exchange_tensor(op, topic, group, parcel, operation)) return;
  if constexpr (is_floating<T>) {
    if (how == ReduceOp::mean) parcel /= group.size();
    // MPI's and NCCL's comparisons may pass over a NaN.
    if (how == ReduceOp::min || how == ReduceOp::max) {
      const auto nans = parcel_of<Wide<T>>(op, isnan(x));
      if (!exchange_tensor(op, "nan", group, nans, Operation::sum)) return;
      assign(parcel, where(nans > 0, not_a_number<Wide<T>>, parcel));
    }
  }
  assign(x, cast<T>(parcel));
}

template <class T, class D>
WEFT_NOINLINE void broadcast_any(const distributed::ProcessGroup& group, const Any<T, D>& x, int root) {
  const char* op = "broadcast";
  if (root < 0 || root >= group.size()) {
    fail(ErrorCode::out_of_range, op, ": there is no rank ", root, " among ", group.size());
    return;
  }
  const auto parcel = parcel_of<T>(op, x);
  if (exchange_tensor(op, "", group, parcel, Operation::broadcast, root) && group.rank() != root) assign(x, parcel);
}

template <class T, class D>
WEFT_NOINLINE Any<T, D> all_gather_any(const distributed::ProcessGroup& group, const Any<T, D>& x) {
  const char* op = "all_gather";
  if (!usable(op, x) || !check_not_followed(op, *node_of(x))) return {};
  if (x.rank() == max_rank)
    return fail(ErrorCode::shape_mismatch, op, ": ", x.shape(), " has no room for another axis");
  const auto all = allocate<T>(op, x, inserted(x.shape(), 0, group.size()));
  if (!all.valid() || !copy_elements(op, erased(select(all, 0, group.rank())), x)) return {};
  return exchange_tensor(op, "", group, all, Operation::gather) ? all : Any<T, D>();
}

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft::distributed { inline namespace WEFT_CONFIG {

/// Writes into each element of `x` its sum, or another `ReduceOp`, over the ranks. All get the same bits.
template <class S, class T, class D>
void all_reduce(const ProcessGroup& group, const Tensor<S, T, D>& x, ReduceOp op = ReduceOp::sum) {
  static_assert(!std::is_same_v<T, bool>, "all_reduce: cast a bool tensor to std::uint8_t, and take its max or min");
  detail::all_reduce_any(group, detail::erased(x), op);
}

/// Writes the elements that rank `root` has into every rank's `x`.
template <class S, class T, class D>
void broadcast(const ProcessGroup& group, const Tensor<S, T, D>& x, int root = 0) {
  detail::broadcast_any(group, detail::erased(x), root);
}

/// Every rank's `x`, stacked: [...] gives [ranks, ...].
template <class S, class T, class D>
auto all_gather(const ProcessGroup& group, const Tensor<S, T, D>& x) {
  return detail::shaped<typename detail::loading::BatchShape<S>::Type>(
      detail::all_gather_any(group, detail::erased(x)));
}

/// Returns once every rank has called it. It does not wait for a GPU.
inline void barrier(const ProcessGroup& group) {
  detail::exchange_values<char>("barrier", "", group, {}, detail::Operation::none);
}

}}  // namespace weft::distributed::WEFT_CONFIG
