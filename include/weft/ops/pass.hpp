// What an op saves for its backward function, and what that is handed.
#pragma once

#include "weft/autodiff/tape.hpp"
#include "weft/kernels/functors/arithmetic.hpp"
#include "weft/tensor/creation.hpp"
#include "weft/tensor/map.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// A backward function's view of its entry. T is the element type of the op's results.
template <class T, class D>
class Pass {
 public:
  explicit Pass(Step& step) : step_(step) {}

  static void record(Call& call) { record_op(call, call.results, {}); }

  // Whether another tape records this pass. Gradients must then be made with ops, or go through `give_raw`.
  bool recorded() const { return step_.recorded; }

  const char* op() const { return step_.entry.name; }

  // Of an operand that was not absent.
  const Layout& layout(int input) const { return step_.entry.layouts()[static_cast<std::size_t>(input)]; }
  const Extents& shape(int input) const { return layout(input).extents; }

  bool wants(int input) const { return step_.wanted(input) != nullptr; }

  // A result's gradient, with any strides, 0 too. Of several results, one that was not used has an absent one.
  Any<T, D> gradient(int result = 0) const {
    const Handle& value = step_.result(result).gradient.value;
    return from_handle<T, D>(value ? value : Handle::absent());
  }

  // As `gradient`, for the last time. If the handle `is_spare`, a kernel may then write over its elements.
  Any<T, D> take_gradient(int result = 0) const {
    Slot& slot = step_.result(result);
    return slot.kept || recorded() || !slot.gradient.value ? gradient(result)
                                                           : from_handle<T, D>(std::move(slot.gradient.value));
  }

  // Absent if it was absent, or was saved only for inputs that the tape does not follow.
  Any<T, D> saved(int number) const { return from_handle<T, D>(saved_handle(number)); }

  const Handle& saved_handle(int number) const { return step_.entry.saved()[static_cast<std::size_t>(number)].value; }

  // Adds to an input's gradient, unless nobody wants it. It must have the input's extents.
  template <class S, class U, class E>
  void give(int input, Tensor<S, U, E> gradient) const {
    step_.give(input, handle_of(std::move(gradient)), gradient_rules<U, E>());
  }

  // As `give`, for a gradient that a kernel computed. Differentiating it again is an error that names the op.
  template <class U>
  void give_raw(int input, Any<U, D> gradient, const char* advice = "") const {
    if (!wants(input)) return;
    if (recorded()) handle_of(gradient) = without_derivative(step_, handle_of(gradient), advice);
    give(input, std::move(gradient));
  }

  // Takes away what an input has been given so far, for a kernel to add to and give back. It has no gaps and
  // nothing shares it. Absent if there is nothing yet, or the pass is recorded.
  Any<T, D> take_given(int input) const {
    Gradient& given = step_.wanted(input)->gradient;
    return from_handle<T, D>(given.value && !recorded() ? given.rules->own(std::move(given.value)) : Handle::absent());
  }

  Step& step() const { return step_; }

 private:
  Step& step_;
};

// A saved value of another element type, such as indices.
template <class U, class T, class D>
Any<U, D> saved_as(const Pass<T, D>& pass, int number) {
  return from_handle<U, D>(pass.saved_handle(number));
}

// `return saving(call, y, {...})` ends a forward function whose backward function reads tensors. A later change to one
// of them is noticed.
template <class Y>
Y saving(Call& call, Y& y, std::initializer_list<Save> saves) {
  if (call.type->backward != nullptr) record_op(call, Results<Y>(y), {saves.begin(), saves.size()});
  return std::move(y);
}

// Whether the tape would record an op on these, so that its forward pass must keep what the backward pass reads.
template <IsTensor... X>
bool will_record(const X&... inputs) {
  return ((inputs.valid() && is_followed(*node_of(inputs))) || ...);
}

// A copy with no gaps, in the operand's own order or else in `order` or, if that is empty, row-major.
template <class To, class From>
struct CopyOp {
  static constexpr const char* name = "copy";
  Extents order;
  Index keeps_order = 0;

  template <class D>
  Any<To, D> forward(Call& call, const Any<From, D>& x) const {
    const Node& node = *node_of(x);
    return from_handle<To, D>(
        copied_node<To, From, D>(call.op, node, keeps_order != 0 ? memory_order(node.layout) : order));
  }

  template <class D>
    requires is_floating<From>
  void backward(Pass<To, D>& pass) const {
    if constexpr (std::is_same_v<To, From>) {
      pass.give(0, pass.take_gradient());
    } else {
      pass.give(0, apply(pass.op(), CopyOp<From, To>{{}, 1}, pass.gradient()));
    }
  }
};

// With no `order`, it lies as `x` does.
template <class U, class T, class D>
WEFT_NOINLINE Any<U, D> copy_any(const char* op, const Any<T, D>& x, const Extents* order = nullptr) {
  return apply(op, order != nullptr ? CopyOp<U, T>{*order} : CopyOp<U, T>{{}, 1}, x);
}

inline constexpr Extents in_row_major{};

// A copy on another device.
template <class To, class From>
struct TransferOp {
  static constexpr const char* name = "copy";
  static constexpr bool opaque = true;
  To device;
  From home;

  template <class T>
  Any<T, To> forward(Call& call, const Any<T, From>& x) const {
    Any<T, To> y = allocate_on<T>(call.op, device, call.extents);
    return y.valid() && transfer_node<T, To, From>(call.op, *node_of(y), *node_of(x)) ? y : Any<T, To>();
  }

  void backward(auto& pass) const { pass.give(0, apply("to", TransferOp<From, To>{home, device}, pass.gradient())); }
};

template <class T, class D>
const GradientRules& gradient_rules() {
  static constexpr GradientRules rules{
      [](Handle a, Handle b) {
        if constexpr (is_computed<T, D>) {
          if (!is_recording() && (a.is_spare() || b.is_spare())) {
            return launch_map<kernels::Add, T, D>("backward", {{a.get(), b.get()}}, a.is_spare() ? a : b);
          }
        }
        return handle_of(from_handle<T, D>(std::move(a)) + from_handle<T, D>(std::move(b)));
      },
      [](const Handle& a, double factor) { return handle_of(from_handle<T, D>(a) * factor); },
      [](Handle a) { return a.is_spare() ? a : handle_of(copy_any<T>("backward", from_handle<T, D>(a))); },
      [](const Node& like) -> Handle {
        Handle zeros = allocate_node("backward", like.device, like.layout.extents, {}, sizeof(T));
        return zeros && fill_node<T, D>("backward", *zeros, T{}) ? zeros : Handle();
      }};
  return rules;
}

}}  // namespace weft::detail::WEFT_CONFIG
