// How an op puts itself on the tape, and what its backward function is handed.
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

  // Whether another tape records this pass. Gradients must then be made with ops, or go through `give_raw`.
  bool recorded() const { return step_.recorded; }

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
  // nothing shares it. Absent if there is nothing yet. Not for a recorded pass.
  Any<T, D> take_given(int input) const {
    Gradient& given = step_.wanted(input)->gradient;
    return from_handle<T, D>(given.value ? given.rules->own(std::move(given.value)) : Handle::absent());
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

template <class T, class D, class Backward>
constexpr BackwardType describe_backward() {
  static_assert(alignof(Backward) <= alignof(Entry));
  BackwardType type{sizeof(Backward),
                    [](const void* backward, Step& step) {
                      Pass<T, D> pass(step);
                      (*static_cast<const Backward*>(backward))(pass);
                    },
                    nullptr, nullptr};
  if constexpr (!std::is_trivially_copyable_v<Backward>) {
    type.copy = [](void* to, const void* from) { new (to) Backward(*static_cast<const Backward*>(from)); };
    type.destroy = [](void* backward) { static_cast<Backward*>(backward)->~Backward(); };
  }
  return type;
}

template <class T, class D, class Backward>
inline constexpr BackwardType backward_type = describe_backward<T, D, Backward>();

// For an op whose results have no gradients, in a block of `recompute`.
WEFT_COLD inline void trace_op(const char* op, std::span<const Variable> results, std::span<const Variable> inputs) {
  for (const Variable& result : results) {
    note_number(result.node, op);
    for (const Variable& input : inputs) {
      if (result.node != nullptr && input.node != nullptr) thread_tapes.tracer(*result.node, input.node, 0);
    }
  }
}

// The general form of `record`, for several results of type T, or for lists whose length is not fixed.
template <class T, class D, class Backward>
void record_many(const char* op, std::span<const Variable> results, std::span<const Variable> inputs,
                 std::span<const Save> saves, const Backward& backward) {
  if constexpr (is_floating<T>) {
    if (is_listened_to()) return record_op({op, results, inputs, saves, &backward_type<T, D, Backward>, &backward});
    if constexpr (!freestanding) note_origin(op, results, inputs);
  } else if (thread_tapes.tracer != nullptr) {
    trace_op(op, results, inputs);
  }
}

// Puts `result`, a new variable, on each tape that follows one of `inputs`. `backward(auto& pass)` captures plain
// values only: a tensor that it needs goes in `saves`, where a change to it is noticed.
template <class T, class D, class Backward>
void record(const char* op, const Any<T, D>& result, std::initializer_list<Variable> inputs,
            std::initializer_list<Save> saves, const Backward& backward) {
  const Variable only = node_of(result);
  record_many<T, D>(op, {&only, 1}, {inputs.begin(), inputs.size()}, {saves.begin(), saves.size()}, backward);
}

// Whether the tape would record an op on these, so that its forward pass must keep what the backward pass reads.
template <IsTensor... X>
bool will_record(const X&... inputs) {
  return ((inputs.valid() && is_followed(*node_of(inputs))) || ...);
}

// A copy with no gaps, in `order` or, if that is empty, row-major, through which gradients flow.
template <class U, class T, class D>
WEFT_NOINLINE Any<U, D> copy_any(const char* op, const Any<T, D>& x, const Extents& order) {
  if (!usable(op, x)) return {};
  Any<U, D> y = from_handle<U, D>(copied_node<U, T, D>(op, *node_of(x), order));
  if constexpr (is_floating<T>) {
    record(op, y, {x}, {}, [=](auto& pass) {
      if constexpr (std::is_same_v<T, U>) {
        pass.give(0, pass.take_gradient());
      } else {
        pass.give(0, copy_any<T>(op, pass.gradient(), memory_order(layout_of(pass.gradient()))));
      }
    });
  } else if (thread_tapes.tracer != nullptr && y.valid()) {
    thread_tapes.tracer(*node_of(y), node_of(x), 0);
  }
  return y;
}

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
      [](Handle a) {
        return a.is_spare() ? a : handle_of(copy_any<T>("backward", from_handle<T, D>(a), memory_order(a->layout)));
      },
      [](const Node& like) -> Handle {
        Handle zeros = allocate_node("backward", like.device, like.layout.extents, {}, sizeof(T));
        return zeros && fill_node<T, D>("backward", *zeros, T{}) ? zeros : Handle();
      }};
  return rules;
}

}}  // namespace weft::detail::WEFT_CONFIG
