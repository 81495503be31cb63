// A user's own function on the host, as a kernel that a plan repeats.
#pragma once

#include "weft/ops/primitives.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

template <class T, class Function, std::size_t... I>
struct HostFunction {
  static constexpr const char* name = "host_function";
  static constexpr const char* faults[] = {"the function returned false or threw. Its result's size is "};
  static constexpr bool precompiled = false;
  static constexpr bool checks = true;  // so a plan never drops it, nor runs it only once
  static constexpr bool stays_on_caller = true;

  const T* inputs[sizeof...(I)];
  T* result;
  Index counts[sizeof...(I)];
  Index count;
  unsigned char function[sizeof(Function)];

  constexpr Index operations() const { return count; }
  void buffers(kernels::BufferVisitor& visit) const { (visit(inputs[I], counts[I]), ...), visit(result, count); }

  bool call() const {
    const auto own = WEFT_BIT_CAST(Function, function);
    const auto go = [&] {
      return own(std::span<const T>(inputs[I], static_cast<std::size_t>(counts[I]))...,
                 std::span<T>(result, static_cast<std::size_t>(count)));
    };
    if constexpr (std::is_void_v<decltype(go())>) {
      return go(), true;
    } else {
      return go();
    }
  }

  friend void run(const HostFunction& kernel, kernels::Context& context) {
    context.fault = {ErrorCode::invalid_argument, kernel.count, 0};
#if WEFT_EXCEPTIONS
    try {
      if (kernel.call()) context.fault = {};
    } catch (...) {  // NOLINT(bugprone-empty-catch): a plan cannot unwind, and the fault reports it
    }
#else
    if (kernel.call()) context.fault = {};
#endif
  }
};

template <class Function>
struct HostOp {
  static constexpr const char* name = "host_op";
  static constexpr bool opaque = true;
  Function function;
  Extents extents;

  template <class T, class D, class... Others>
  Any<T, D> forward(Call& call, const Any<T, D>& first, const Others&... others) const {
    if (will_record(first, others...))
      return fail(ErrorCode::autodiff, call.op,
                  ": a host function has no gradient: detach its inputs, or call it in a custom_op");
    const Any<T, D> dense[] = {row_major(call.op, first), row_major(call.op, others)...};
    Any<T, D> y = call.allocate<T>(first);
    return [&]<std::size_t... I>(std::index_sequence<I...>) -> Any<T, D> {
      if (!usable(call.op, dense[I]...)) return {};
      HostFunction<T, Function, I...> kernel{
          {data_of(dense[I])...}, data_of(y), {layout_of(dense[I]).count()...}, product(extents), {}};
      if constexpr (!std::is_empty_v<Function>) WEFT_LIBC(memcpy)(kernel.function, &function, sizeof function);
      return call.launch(y, kernel);
    }(std::make_index_sequence<1 + sizeof...(Others)>{});
  }
};

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// Calls `function(inputs..., result)` with a row-major span for each, and gives the result, of `extents`. The function
/// may return false to fail. A capture or a `Prepared` calls it again in each replay, so what it refers to must outlive
/// those.
template <class S = AnyShape, class Function, detail::IsTensor X, detail::IsTensor... Others>
Tensor<S, detail::ElementOf<X>, detail::DeviceOf<X>> host_op(const char* name, Function function,
                                                             const Extents& extents, const X& first,
                                                             const Others&... others) {
  static_assert(std::is_trivially_copyable_v<Function>,
                "host_op: a plan copies the function's bytes: capture by reference, or pass std::ref");
  static_assert((detail::same_kind<X, Others> && ...));
  return detail::checked<S>(name, detail::apply(name, detail::HostOp<Function>{function, extents},
                                                detail::erased(first), detail::erased(others)...));
}

/// `host_op<Shape<4>>("step", engine, state, control)`.
template <class S, class Function, detail::IsTensor... X>
  requires detail::is_static<S>
auto host_op(const char* name, Function function, const X&... inputs) {
  return host_op<S>(name, function, detail::extents_of<S>, inputs...);
}

}}  // namespace weft::WEFT_CONFIG
