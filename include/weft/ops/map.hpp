// Turns an elementwise functor into an op: broadcasting, scalars, 16-bit floats, and derivatives of any order.
#pragma once

#include "weft/ops/sum.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// A tensor or a scalar, for the length of one call.
template <class T>
struct MapOperand {
  Node* node = nullptr;
  Wide<T> scalar{};
  bool is_tensor = false;

  MapOperand(Wide<T> value) : scalar(value) {}
  template <IsTensor X>
  MapOperand(const X& x) : node(node_of(x)), is_tensor(true) {}
};

// False after an error.
template <class T>
bool gather_operands(const char* op, std::initializer_list<MapOperand<T>> operands, MapInputs<T>& inputs) {
  int i = 0;
  for (const MapOperand<T>& each : operands) {
    if (each.is_tensor && each.node == nullptr) return fail_on_invalid(op);
    inputs.nodes[i] = each.node;
    inputs.scalars[i++] = each.scalar;
  }
  return true;
}

// What a functor's gradient needs to know about the call. Its saved values are the operands, then the result.
// Only `Symbolic` depends on the functor, so the rest is compiled once for all.
template <class T, class D>
class MapBackward {
 public:
  static constexpr int most = kernels::most_map_inputs - 2;

  struct Functor {
    const char* name;
    int arity;
    const kernels::Reads* reads;
    Handle (*launch)(const char* op, const MapInputs<T>& inputs, Handle out, int gradient_for);
    Any<T, D> (*symbolic)(int operand, const Any<T, D>& gradient, const Any<T, D>* values);
  };

  const Functor* functor;
  Extents extents[most];
  Wide<T> scalars[most];
  unsigned tensors;  // a bit for each operand that is not a scalar

  static constexpr kernels::Reads bit_of(int value, int arity) {
    return value == arity ? kernels::reads_result : kernels::reads_first << value;
  }

  WEFT_NOINLINE void operator()(Pass<T, D>& pass) const {
    int last = functor->arity - 1;
    while (!pass.wants(last)) --last;
    for (int i = 0; i <= last; ++i) {
      if (!pass.wants(i)) continue;
      Any<T, D> gradient = i == last ? pass.take_gradient() : pass.gradient();
      if (functor->reads[i] == kernels::no_gradient) {
        gradient = fail(ErrorCode::autodiff, functor->name, ": operand ", i, " has no gradient: detach it");
      } else if (functor->reads[i] != kernels::passes_through) {
        gradient = pass.recorded() ? with_ops(pass, i, gradient) : with_kernel(pass, i, std::move(gradient));
      }
      pass.give(i, sum_to(functor->name, std::move(gradient), extents[i]));
    }
  }

  Any<T, D> with_kernel(const Pass<T, D>& pass, int operand, Any<T, D> gradient) const {
    const int arity = functor->arity;
    const Layout& layout = layout_of(gradient);
    bool in_place = handle_of(gradient).is_spare();
    MapInputs<T> inputs;
    for (int i = 0; i <= arity; ++i) {
      if ((functor->reads[operand] & bit_of(i, arity)) == 0) continue;
      const Node* node = inputs.nodes[i] = pass.saved_handle(i).get();
      if (i < arity) inputs.scalars[i] = scalars[i];
      // A gradient that lies unlike the forward values should go back to their order.
      if (node != nullptr && node->layout.extents == layout.extents)
        in_place = in_place && same_places(node->layout, layout);
    }
    inputs.nodes[arity + 1] = node_of(gradient);
    return from_handle<T, D>(
        functor->launch(functor->name, inputs, in_place ? handle_of(gradient) : Handle(), operand));
  }

  WEFT_COLD Any<T, D> with_ops(const Pass<T, D>& pass, int operand, const Any<T, D>& gradient) const {
    Any<T, D> values[most + 1];
    for (int i = 0; i <= functor->arity; ++i) {
      const bool is_scalar = i < functor->arity && (tensors >> i & 1U) == 0;
      values[i] = is_scalar ? filled<T>(functor->name, gradient, {}, scalars[i]) : pass.saved(i);
    }
    return functor->symbolic(operand, gradient, values);
  }

  // With `overwrite`, nothing else will read the first operand, so the result may take its elements.
  WEFT_NOINLINE static Handle apply(const Functor& functor, std::initializer_list<MapOperand<T>> operands,
                                    bool overwrite) {
    MapInputs<T> inputs;
    if (!gather_operands(functor.name, operands, inputs)) return {};
    Handle y = overwrite ? view_node(functor.name, *inputs.nodes[0], inputs.nodes[0]->layout, 0) : Handle();
    if (overwrite && !y) return {};
    y = functor.launch(functor.name, inputs, std::move(y), -1);
    if (!y) return y;
    if (!is_listened_to()) {
      for (int i = 0; !freestanding && i < functor.arity; ++i) {
        if (inputs.nodes[i] != nullptr) note_derived(*y, *inputs.nodes[i]);
      }
      return y;
    }
    MapBackward backward{&functor, {}, {}, 0};
    Variable variables[most];
    Save saves[most + 1];
    for (int i = 0; i <= functor.arity; ++i) {
      saves[i].node = i < functor.arity ? inputs.nodes[i] : y.get();
      saves[i].copy = copied_node<T, T, D>;
      saves[i].for_inputs = 0;
      for (int j = 0; j < functor.arity; ++j)
        saves[i].for_inputs |= (functor.reads[j] & bit_of(i, functor.arity)) != 0 ? 1U << j : 0;
      if (i == functor.arity) break;
      variables[i] = {inputs.nodes[i], &gradient_rules<T, D>()};
      note_number(y.get(), inputs.scalars[i]);
      backward.scalars[i] = inputs.scalars[i];
      if (inputs.nodes[i] == nullptr) continue;
      backward.extents[i] = inputs.nodes[i]->layout.extents;
      backward.tensors |= 1U << i;
    }
    const Variable only = y.get();
    const auto count = static_cast<std::size_t>(functor.arity);
    record_many<T, D>(functor.name, {&only, 1}, {variables, count}, {saves, count + 1}, backward);
    return y;
  }
};

// F's gradient for one operand, with tensors in place of vectors. `values` are the operands, then the result.
template <class F, class T, class D, int Operand = 0>
WEFT_COLD Any<T, D> symbolic_gradient(int operand, const Any<T, D>& g, const Any<T, D>* values) {
  constexpr int arity = kernels::arity<F>;
  if constexpr ((F::reads[Operand] & (kernels::passes_through | kernels::no_gradient)) == 0) {
    if (operand == Operand) {
      if constexpr (arity == 1) return F::template gradient<Operand>(g, values[1], values[0]);
      if constexpr (arity == 2) return F::template gradient<Operand>(g, values[2], values[0], values[1]);
      if constexpr (arity == 3) return F::template gradient<Operand>(g, values[3], values[0], values[1], values[2]);
    }
  }
  if constexpr (Operand + 1 < arity) return symbolic_gradient<F, T, D, Operand + 1>(operand, g, values);
  return {};
}

template <class T>
WEFT_COLD void trace_map(const char* op, Node* y, const MapInputs<T>& inputs) {
  const Variable result = y;
  for (int i = 0; i < kernels::most_map_inputs; ++i) {
    const Variable input = inputs.nodes[i];
    trace_op(op, {&result, 1}, {&input, 1});
    note_number(y, inputs.scalars[i]);
  }
}

// Applies F to tensors of a type T that the device computes in, and to scalars.
template <class F, class T, class D>
WEFT_NOINLINE Any<kernels::MapResult<F, T>, D> map_any(std::initializer_list<MapOperand<T>> operands,
                                                       [[maybe_unused]] bool overwrite = false) {
  using Out = kernels::MapResult<F, T>;
  if constexpr (is_floating<Out>) {
    static constexpr typename MapBackward<T, D>::Functor functor{F::name, kernels::arity<F>, F::reads,
                                                                 launch_map<F, T, D>, symbolic_gradient<F, T, D>};
    return from_handle<Out, D>(MapBackward<T, D>::apply(functor, operands, overwrite));
  } else {
    MapInputs<T> inputs;
    if (!gather_operands(F::name, operands, inputs)) return {};
    Handle y = launch_map<F, T, D>(F::name, inputs);
    if (thread_tapes.tracer != nullptr) trace_map(F::name, y.get(), inputs);
    return from_handle<Out, D>(std::move(y));
  }
}

// Tensors and numbers, of which at least one is a tensor.
template <class... X>
concept Operands = (IsTensor<X> || ...) && ((IsTensor<X> || Number<X>) && ...);

template <class... X>
struct FirstTensorOf {};
template <class X, class... Rest>
struct FirstTensorOf<X, Rest...> : FirstTensorOf<Rest...> {};
template <class S, class T, class D, class... Rest>
struct FirstTensorOf<Tensor<S, T, D>, Rest...> {
  using Type = Tensor<S, T, D>;
};
template <class... X>
using FirstTensor = typename FirstTensorOf<X...>::Type;

template <class X>
using OperandShape = ShapeOr<std::conditional_t<IsTensor<X>, X, None>, Shape<>>;

constexpr Verdict broadcast_three_rule(const Extents& a, const Extents& b, const Extents& c) {
  const Verdict first = broadcast_rule(a, b);
  return first.problem != nullptr ? first : broadcast_rule(first.extents, c);
}

template <class A, class B = int, class C = int>
struct BroadcastRule : ShapeRule<broadcast_three_rule, OperandShape<A>, OperandShape<B>, OperandShape<C>> {};

// As `operand`, for what may also be a number.
template <class First, class X>
decltype(auto) map_operand(const X& x) {
  if constexpr (IsTensor<X>) {
    return operand<Native<First>>(x);
  } else {
    static_assert(is_floating<ElementOf<First>> || !is_floating<X>,
                  "a floating-point scalar needs a floating-point tensor: use cast<float>(x)");
    return convert<Wide<ElementOf<First>>>(x);
  }
}

template <class F, class... X>
using ElementwiseResult = Tensor<typename BroadcastRule<X...>::Result,
                                 kernels::MapResult<F, ElementOf<FirstTensor<X...>>>, DeviceOf<FirstTensor<X...>>>;

// F's op on up to three tensors and numbers.
template <class F, class... X>
ElementwiseResult<F, X...> elementwise(const X&... operands) {
  using First = FirstTensor<X...>;
  using T = typename Native<First>::Operand;
  if constexpr (std::is_base_of_v<kernels::Predicate, F> || is_floating<T> ||
                (std::is_base_of_v<kernels::AnyNumber, F> && !std::is_same_v<T, bool>)) {
    if (!(holds_scalar<T>(F::name, operands) && ...)) return {};
    return result<typename BroadcastRule<X...>::Result, First>(
        map_any<F, T, DeviceOf<First>>({map_operand<First>(operands)...}));
  } else {
    static_assert(is_floating<T>, "the op does not take this element type: use cast<float>(x)");
    return {};
  }
}

// Whether F can be written over a temporary, which halves the memory that it moves. Its gradient must not need that
// back.
template <class F, class X>
concept CanOverwrite = IsTensor<X> && is_computed<ElementOf<X>, DeviceOf<X>> && F::reads[0] == kernels::reads_result;

template <class F, class S, class T, class D>
Tensor<S, T, D> overwrite(Tensor<S, T, D> x) {
  return shaped<S>(map_any<F, T, D>({x}, x.valid() && handle_of(x).is_spare()));
}

}}  // namespace weft::detail::WEFT_CONFIG

#define WEFT_CHECK_BROADCAST(op, ...)                                                                         \
  static_assert(                                                                                              \
      detail::same_extent<detail::BroadcastRule<__VA_ARGS__>::got, detail::BroadcastRule<__VA_ARGS__>::want>, \
      op ": the extents do not broadcast")

// Declares `name(x)`. The return types are spelled out because gradients call ops that are still being compiled.
#define WEFT_UNARY_OP(name, Functor)                                        \
  template <detail::IsTensor X>                                             \
  detail::ElementwiseResult<detail::kernels::Functor, X> name(const X& x) { \
    return detail::elementwise<detail::kernels::Functor>(x);                \
  }                                                                         \
  template <class X>                                                        \
    requires detail::CanOverwrite<detail::kernels::Functor, X>              \
  X name(X&& x) {                                                           \
    return detail::overwrite<detail::kernels::Functor>(std::forward<X>(x)); \
  }

// Declares `function(a, b)`, where one of the two may be a number. `op` is its name in a diagnostic, to which
// each level of macros adds six lines.
#define WEFT_BINARY_FUNCTION(function, op, Functor)                                                 \
  template <class A, class B>                                                                       \
    requires detail::Operands<A, B>                                                                 \
  detail::ElementwiseResult<detail::kernels::Functor, A, B> function(const A& a, const B& b) {      \
    using Rule = detail::BroadcastRule<A, B>;                                                       \
    static_assert(detail::same_extent<Rule::got, Rule::want>, op ": the extents do not broadcast"); \
    return detail::elementwise<detail::kernels::Functor>(a, b);                                     \
  }

#define WEFT_BINARY_OP(name, Functor) WEFT_BINARY_FUNCTION(name, #name, Functor)
