// Turns an elementwise functor into an op: broadcasting, scalars, 16-bit floats, and derivatives of any order.
#pragma once

#include "weft/ops/sum.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// A tensor or a scalar, for the length of one call.
template <class T, class D>
struct MapOperand {
  Variable tensor{};
  Wide<T> scalar{};
  bool is_spare = false;  // nothing else will read it, so the result may take its elements

  MapOperand(Wide<T> value = {}) : scalar(value) {}
  template <IsTensor X>
  MapOperand(const X& x, bool spare = false) : tensor{node_of(x), nullptr, dtype_of<ElementOf<X>>}, is_spare(spare) {}

  const Extents& shape() const { return (tensor.node != nullptr ? tensor.node->layout : no_layout).extents; }

  template <bool Differentiable>
  Variable variable() const {
    if constexpr (Differentiable) return {tensor.node, &gradient_rules<T, D>(), tensor.type};
    return tensor;
  }
};

template <class T, class D>
MapInputs<T> inputs_of(const MapOperand<T, D>& a, const MapOperand<T, D>& b = {}, const MapOperand<T, D>& c = {}) {
  return {{a.tensor.node, b.tensor.node, c.tensor.node}, {a.scalar, b.scalar, c.scalar}};
}

constexpr Verdict broadcast_three_rule(const Extents& a, const Extents& b, const Extents& c) {
  if (c.empty() && (b.empty() || a == b)) return a;
  const Verdict first = broadcast_rule(a, b);
  return first.problem != nullptr ? first : broadcast_rule(first.extents, c);
}

// A functor with its type erased, so that the op is compiled once for all.
template <class T, class D>
struct MapFunctor {
  int arity;
  const kernels::Reads* reads;
  Handle (*launch)(const char* op, const MapInputs<T>& inputs, Handle out, int gradient_for);
  Any<T, D> (*symbolic)(int operand, const Any<T, D>& gradient, const Any<T, D>* values);  // null with no gradient
  bool is_predicate;  // its result is bool, whatever it is called
  Handle (*copy_condition)(const char* op, const Node& from, const Extents& order);  // where its first operand is bool

  // Whether the gradient for `operand` reads a value. The values are the operands, then the result.
  bool needs(int operand, int value) const {
    return (reads[operand] & (value == arity ? kernels::reads_result : kernels::reads_first << value)) != 0;
  }
};

// A tracer knows the functor by the name under which the op is applied.
template <class T, class D>
struct MapOp {
  using Operand = MapOperand<T, D>;
  static constexpr const char* name = "map";
  Scalar scalars[3];
  const MapFunctor<T, D>* functor;
  std::size_t tensors;  // a bit for each operand that is not a scalar

  static Verdict rule(const Operand& a, const Operand& b, const Operand& c) {
    return broadcast_three_rule(a.shape(), b.shape(), c.shape());
  }

  Any<T, D> forward(Call& call, const Operand& a, const Operand& b, const Operand& c) const {
    const MapInputs<T> inputs = inputs_of(a, b, c);
    if (functor->is_predicate) call.result_type = DType::boolean;
    Handle out = a.is_spare
                     ? view_node(call.op, *a.tensor.node, a.tensor.node->layout, 0)
                     : allocate_broadcast(call.op, inputs.nodes, call.extents, functor->is_predicate ? 1 : sizeof(T));
    Any<T, D> y = from_handle<T, D>(functor->launch(call.op, inputs, std::move(out), -1));
    call.is_recorded = functor->symbolic == nullptr;
    if (call.is_recorded || thread_tapes.innermost == nullptr) return y;
    Save saves[4];
    for (int i = 0; i <= functor->arity; ++i) {
      saves[i] = {i < functor->arity ? inputs.nodes[i] : node_of(y), copied_node<T, T, D>, 0};
      for (int j = 0; j < functor->arity; ++j) saves[i].for_inputs |= functor->needs(j, i) ? 1U << j : 0;
    }
    if (functor->copy_condition != nullptr) saves[0].copy = functor->copy_condition;
    record_op(call, Results(y), {saves, static_cast<std::size_t>(functor->arity + 1)});
    return y;
  }

  void backward(Pass<T, D>& pass) const {
    int last = functor->arity - 1;
    while (!pass.wants(last)) --last;
    for (int i = 0; i <= last; ++i) {
      if (!pass.wants(i)) continue;
      Any<T, D> gradient = i == last ? pass.take_gradient() : pass.gradient();
      if (functor->reads[i] == kernels::no_gradient) {
        gradient = fail(ErrorCode::autodiff, pass.op(), ": operand ", i, " has no gradient: detach it");
      } else if (functor->reads[i] != kernels::passes_through) {
        const bool by_ops = pass.recorded() || (functor->reads[i] & kernels::by_ops) != 0;
        gradient = by_ops ? with_ops(pass, i, gradient) : with_kernel(pass, i, std::move(gradient));
      }
      pass.give(i, sum_to(pass.op(), std::move(gradient), pass.shape(i)));
    }
  }

  Any<T, D> with_kernel(const Pass<T, D>& pass, int operand, Any<T, D> gradient) const {
    const Layout& layout = layout_of(gradient);
    bool in_place = handle_of(gradient).is_spare();
    MapInputs<T> inputs;
    for (int i = 0; i <= functor->arity; ++i) {
      if (!functor->needs(operand, i)) continue;
      const Node* node = inputs.nodes[i] = pass.saved_handle(i).get();
      if (i < functor->arity) inputs.scalars[i] = scalars[i].template as<Wide<T>>();
      // A gradient that lies unlike the forward values should go back to their order.
      if (node != nullptr && node->layout.extents == layout.extents)
        in_place = in_place && same_places(node->layout, layout);
    }
    inputs.nodes[functor->arity + 1] = node_of(gradient);
    Handle out =
        in_place ? handle_of(gradient) : allocate_broadcast(pass.op(), inputs.nodes, layout.extents, sizeof(T));
    return from_handle<T, D>(functor->launch(pass.op(), inputs, std::move(out), operand));
  }

  WEFT_COLD Any<T, D> with_ops(const Pass<T, D>& pass, int operand, const Any<T, D>& gradient) const {
    Any<T, D> values[4];
    for (int i = 0; i <= functor->arity; ++i) {
      const bool is_scalar = i < functor->arity && (tensors >> i & 1U) == 0 && functor->needs(operand, i);
      values[i] = is_scalar ? filled<T>(pass.op(), gradient, {}, scalars[i].template as<Wide<T>>()) : pass.saved(i);
    }
    return functor->symbolic(operand, gradient, values);
  }
};

template <class T, class D>
WEFT_NOINLINE Any<T, D> map_with(const char* op, const MapFunctor<T, D>& functor,
                                 std::initializer_list<MapOperand<T, D>> given) {
  MapOp<T, D> map{{}, &functor, 0};
  MapOperand<T, D> operands[3];
  for (std::size_t i = 0; i < given.size(); ++i) {
    map.scalars[i] = Scalar::of((operands[i] = given.begin()[i]).scalar);
    map.tensors |= operands[i].tensor.node != nullptr ? 1U << i : 0;
  }
  return apply(op, map, operands[0], operands[1], operands[2]);
}

template <class F, class T, class D>
Any<kernels::MapResult<F, T>, D> map_any(std::initializer_list<MapOperand<T, D>> operands);

// F's gradient for one operand, with tensors in place of vectors. `values` are the operands, then the result.
template <class F, class T, class D, int Operand = 0>
WEFT_COLD Any<T, D> symbolic_gradient(int operand, const Any<T, D>& g, const Any<T, D>* values) {
  constexpr int arity = kernels::arity<F>;
  if constexpr (kernels::has_condition<F>) {
    const auto condition = from_handle<bool, D>(handle_of(values[0]));
    return operand == 1 ? map_any<F, T, D>({condition, g, {}}) : map_any<F, T, D>({condition, {}, g});
  } else if constexpr (kernels::has_formula<F, Operand>) {
    if (operand == Operand) {
      if constexpr (arity == 1) return F::template gradient<Operand>(g, values[1], values[0]);
      if constexpr (arity == 2) return F::template gradient<Operand>(g, values[2], values[0], values[1]);
      if constexpr (arity == 3) return F::template gradient<Operand>(g, values[3], values[0], values[1], values[2]);
    }
  }
  if constexpr (Operand + 1 < arity && !kernels::has_condition<F>)
    return symbolic_gradient<F, T, D, Operand + 1>(operand, g, values);
  return {};
}

// Applies F to tensors of a type T that the device computes in, and to scalars.
template <class F, class T, class D>
WEFT_NOINLINE Any<kernels::MapResult<F, T>, D> map_any(std::initializer_list<MapOperand<T, D>> operands) {
  using Out = kernels::MapResult<F, T>;
  static constexpr MapFunctor<T, D> functor = [] {
    MapFunctor<T, D> made{
        kernels::arity<F>, F::reads, launch_map<F, T, D>, nullptr, std::is_base_of_v<kernels::Predicate, F>, nullptr};
    if constexpr (is_floating<Out>) made.symbolic = symbolic_gradient<F, T, D>;
    if constexpr (kernels::has_condition<F>) made.copy_condition = copied_node<bool, bool, D>;
    return made;
  }();
  return from_handle<Out, D>(handle_of(map_with(F::name, functor, operands)));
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
using OperandShape = ShapeOr<X, Shape<>>;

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
  return shaped<S>(map_any<F, T, D>({{x, x.valid() && handle_of(x).is_spare()}}));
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
