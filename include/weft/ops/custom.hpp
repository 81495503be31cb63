// A user's own op, with its own backward function.
#pragma once

#include "weft/ops/primitives.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// A saved value under the type that it had when it was saved.
template <IsTensor X, class T, class D>
X restored(const Pass<T, D>& pass, std::size_t number) {
  return from_handle<ElementOf<X>, DeviceOf<X>, ShapeOf<X>>(pass.saved_handle(static_cast<int>(number)));
}

// While it lives, it learns what the host reads on this thread.
class HostWatch {
 public:
  HostWatch() : outer_(std::exchange(thread_tapes.host_reads, &reads_)) {}
  HostWatch(const HostWatch&) = delete;
  HostWatch& operator=(const HostWatch&) = delete;
  ~HostWatch() { thread_tapes.host_reads = outer_; }

  bool read_followed() const { return reads_.followed; }

  // Whether a value that a tape follows may have left it by way of the host.
  bool may_have_leaked() const { return reads_.followed || (reads_.any && reads_.cut); }

 private:
  HostReads reads_{thread_tapes.last_serial};
  HostReads* outer_;
};

// An input as the forward function gets it.
template <IsTensor X>
X off_tape(const X& x) {
  X free = detach(x);
  if (free.valid()) node_of(free)->origin.from_forward = will_record(x);
  return free;
}

// Its operands are the user's, and then what the user's forward function made of them.
template <class Backward, class Y, class... Inputs>
struct CustomOp {
  static constexpr const char* name = "alias";
  static constexpr bool opaque = true;
  static constexpr bool reads_values = !std::is_invocable_v<const Backward&, const Y&>;
  using Context = Pass<ElementOf<Y>, DeviceOf<Y>>;

  Backward function;

  Y forward(Call& call, const Inputs&... inputs, const Y& made) const {
    Y y = detach(made);
    return reads_values ? saving(call, y, {y, inputs...}) : y;
  }

  void backward(Context& pass) const { run(pass, std::index_sequence_for<Inputs...>{}); }

  template <std::size_t... I>
  void run(Context& pass, std::index_sequence<I...> /*numbers*/) const {
    const Y gradient = shaped<ShapeOf<Y>>(pass.gradient());
    const HostWatch host;
    const auto given = [&] {
      if constexpr (reads_values) {
        return function(gradient, restored<Y>(pass, 0), restored<Inputs>(pass, I + 1)...);
      } else {
        return function(gradient);
      }
    }();
    (give<I, Inputs>(pass, given, host.may_have_leaked()), ...);
  }

  template <std::size_t I, class Input, class Given>
  void give(Context& pass, const Given& given, bool by_host) const {
    if (!pass.wants(I)) return;
    [[maybe_unused]] const char* op = pass.op();
    if constexpr (IsTensor<Given>) {
      give<I, Input>(pass, std::array{given}, by_host);
    } else if constexpr (I < std::tuple_size<Given>::value && is_floating<ElementOf<Input>>) {
      const Any<ElementOf<Input>, DeviceOf<Input>> part = get<I>(given);
      if (part.valid() && part.shape() != pass.shape(I)) {
        fail(ErrorCode::shape_mismatch, op, ": the gradient for input ", I, " is ", part.shape(), ", not ",
             pass.shape(I));
      } else if (will_record(part) && !by_host && !node_of(part)->origin.from_forward) {
        pass.give(I, part);
      } else {
        pass.give_raw(I, part, ": write all of its backward function with ops, on that function's own arguments");
      }
    } else {
      fail(ErrorCode::autodiff, op, ": its backward function gives no gradient for input ", I, ": detach that input");
    }
  }
};

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// Runs `forward(inputs...)`, which gives one tensor, off the tape, and records it as one op.
///
/// `backward(gradient, result, inputs...)` gives the inputs' gradients in order: one tensor, or a tuple or array.
/// Inputs at the end that need none may be left out. If it takes only `gradient`, nothing is saved. If it is all
/// written with Weft's ops on those arguments, the op has higher derivatives, and otherwise they are an error.
/// `name`, for errors, must outlive the tape.
template <class Forward, class Backward, detail::IsTensor... Inputs>
auto custom_op(const char* name, const Forward& forward, Backward backward, const Inputs&... inputs) {
  using Y = std::remove_cvref_t<decltype(forward(inputs...))>;
  static_assert(detail::IsTensor<Y> && sizeof...(Inputs) > 0, "custom_op: it takes tensors, and gives one");
  if (!detail::usable(name, inputs...)) return Y();
  const detail::HostWatch host;
  const Y made = forward(detail::off_tape(inputs)...);
  if (detail::will_record(made) || host.read_followed()) {
    detail::fail(ErrorCode::autodiff, name, ": its forward function uses a tensor that a tape follows, whose gradient ",
                 "would be lost: pass it as an input");
    return Y();
  }
  Y y = detail::apply(name, detail::CustomOp<Backward, Y, Inputs...>{std::move(backward)}, inputs..., made);
  if (y.valid()) detail::node_of(y)->origin.from_forward = (detail::node_of(inputs)->origin.from_forward || ...);
  return y;
}

}}  // namespace weft::WEFT_CONFIG
