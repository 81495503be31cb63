// The one way to run an op. An op is a struct whose fields are its options, as plain data:
//
//   static constexpr const char* name;
//   Verdict rule(extents...) const;      the result's extents; without it, its own `extents` or the first operand's
//   Y forward(Call&, operands...) const; gives a tensor or an array of them, which is invalid after an error
//   void backward(auto& pass) const;      left out where there is no gradient, or `forward` is made of other ops
//
// It may also have `required`, how many of its tensors must not be absent, and for messages `operands`, their names,
// or `refuse(call)`. One that is `opaque` shows a tracer none of its fields.
#pragma once

#include <array>

#include "weft/tensor/erased.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// ops/pass.hpp has these, so an op with a backward function stands above it.
template <class T, class D>
class Pass;
template <class T, class D>
const GradientRules& gradient_rules();

// What a rule gets for an absent tensor.
inline constexpr Extents left_out{dyn};

// An op while its forward function runs.
class Call : public AppliedOp {
 public:
  WEFT_OUTLINABLE Call(const char* name, const OpType& its_type, const void* its_struct,
                       std::span<const Variable> operands)
      : AppliedOp{name, &its_type, its_struct, operands, {}, its_type.result} {}

  // False after an error.
  WEFT_OUTLINABLE bool check_operands(std::size_t required) const {
    for (const Variable& input : inputs) {
      if (input.node != nullptr) {
        if (!check_not_quantized(op, *input.node)) return false;
      } else if (input.type != DType::none || &input < inputs.data() + required) {
        return fail_on_invalid(op);
      }
    }
    return true;
  }

  // Tells the tapes, unless `forward` has, and the tracer.
  WEFT_NOINLINE void finish(std::span<Node* const> made) {
    results = made;
    for (const Node* result : results) {
      if (result == nullptr) return;
    }
    if (type->record != nullptr && !is_recorded) type->record(*this);
    if (pause_.outer != nullptr) pause_.outer->applied(*this);
  }

  const Extents& shape(int input) const { return inputs[static_cast<std::size_t>(input)].node->layout.extents; }

  // Reports a rule's refusal, with the operands' extents and then `options`.
  template <class... Pieces>
  Failure refuse(const Pieces&... options) const {
    return report({Piece(options)...});
  }

  // Uninitialized elements for the result, on the device of `beside`.
  template <class T, IsTensor X>
  Any<T, DeviceOf<X>> allocate(const X& beside, const Extents& order = {}) const {
    return detail::allocate<T>(op, beside, extents, order);
  }

  // `y`, once the kernel has filled it.
  template <class Y, class Kernel>
  Y launch(Y& y, const Kernel& kernel) const {
    if (!detail::launch(y, op, kernel)) return {};
    return std::move(y);
  }

  union {
    Verdict verdict;  // `apply` makes it in its place
  };
  const Extents& extents = verdict.extents;  // of the result
  std::span<const char* const> operand_names;
  bool is_recorded = false;

 private:
  WEFT_COLD Failure report(std::initializer_list<Piece> options) const {
    Text text;
    const Node* last = nullptr;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Node* node = inputs[i].node;
      if (i < operand_names.size()) {
        append(text,
               {i > 0 ? ", " : "", operand_names[i], " ", node != nullptr ? node->layout.extents : Piece("none")});
      } else if (node != nullptr &&
                 (inputs.size() <= 3 || last == nullptr || node->layout.extents != last->layout.extents)) {
        append(text, {std::exchange(last, node) != nullptr ? " and " : "", node->layout.extents});
      }
    }
    append(text, options);
    return detail::refuse(op, verdict, text);
  }

  Tracing pause_{nullptr};
};

template <class Op, class T, class D>
concept HasBackward = is_floating<T> && requires(const Op& op, Pass<T, D>& pass) { op.backward(pass); };

// T is the element type of its results.
template <class Op, class T, class D>
constexpr OpType describe_op() {
  static_assert(alignof(Op) <= 8);
  constexpr bool hides_fields = requires { Op::opaque; };
  OpType type{.size = sizeof(Op), .is_opaque = std::is_empty_v<Op> || hides_fields, .result = dtype_of<T>};
  if constexpr (HasBackward<Op, T, D>) {
    type.record = Pass<T, D>::record;
    type.backward = [](const void* op, Step& step) {
      Pass<T, D> pass(step);
      static_cast<const Op*>(op)->backward(pass);
    };
  }
  if constexpr (!std::is_trivially_copyable_v<Op>) {
    type.copy = [](void* to, const void* from) { new (to) Op(*static_cast<const Op*>(from)); };
    type.destroy = [](void* op) { static_cast<Op*>(op)->~Op(); };
  }
#ifndef WEFT_FREESTANDING
  type.name = Op::name;
#endif
  return type;
}

template <class Op, class T, class D>
inline constexpr OpType op_type = describe_op<Op, T, D>();

// An operand that is no tensor is none of a tape's or a tracer's business, unless it gives its own `variable()`.
template <bool Differentiable = false, class X>
Variable variable_of([[maybe_unused]] const X& x) {
  if constexpr (IsTensor<X>) {
    Variable variable{node_of(x), nullptr, handle_of(x).is_absent() ? DType::none : dtype_of<ElementOf<X>>};
    if constexpr (Differentiable && is_floating<ElementOf<X>>)
      variable.rules = &gradient_rules<ElementOf<X>, DeviceOf<X>>();
    return variable;
  } else if constexpr (requires { x.template variable<Differentiable>(); }) {
    return x.template variable<Differentiable>();
  } else {
    return {};
  }
}

// An op takes its operands one by one, or as one list of any length.
template <bool Differentiable, class... X>
auto operands_of(const X&... operands) {
  if constexpr ((requires { operands.variables(); } && ...)) {
    return (operands.variables(), ...);
  } else {
    return std::array<Variable, sizeof...(X)>{variable_of<Differentiable>(operands)...};
  }
}

// The nodes of one result, or of an array of them without the absent ones at its end.
template <class Y>
struct Results {
  using Tensor = typename std::conditional_t<IsTensor<Y>, std::array<Y, 1>, Y>::value_type;
  Node* nodes[sizeof(Y) / sizeof(Tensor)];
  std::size_t count = 0;

  explicit Results(const Y& y) {
    if constexpr (IsTensor<Y>) {
      nodes[count++] = node_of(y);
    } else {
      for (; count < y.size() && !handle_of(y[count]).is_absent(); ++count) nodes[count] = node_of(y[count]);
    }
  }

  operator std::span<Node* const>() const { return {nodes, count}; }
};

template <class X>
const auto& for_rule(const X& x) {
  if constexpr (IsTensor<X>) {
    return x.valid() ? layout_of(x).extents : left_out;
  } else {
    return x;
  }
}

// For a function that needs a rule's verdict before it applies an op. `pieces` make up the message, in which a tensor
// stands for its extents and must be valid. False after an error.
template <class... Pieces>
bool accepted(const char* op, const Verdict& verdict, const Pieces&... pieces) {
  if (((static_cast<const void*>(&for_rule(pieces)) == &left_out) || ...)) return fail_on_invalid(op);
  return verdict.problem == nullptr || refuse(op, verdict, for_rule(pieces)...);
}

// `check_option(op, "delta", delta, delta > 0, "above 0")`. False after an error.
bool check_option(const char* op, const char* name, auto value, bool holds, const char* range) {
  return holds || fail(ErrorCode::invalid_argument, op, ": ", name, " is ", value, ", and must be ", range);
}

inline bool check_probability(const char* op, const char* name, double p) {
  return check_option(op, name, p, p >= 0 && p <= 1, "from 0 to 1");
}

template <class Op, class... X>
using ResultOf = decltype(std::declval<const Op&>().forward(std::declval<Call&>(), std::declval<const X&>()...));

// Checks the operands, runs the op, and tells the tapes and the tracer. Errors name the function `name`.
template <class Op, class... X>
ResultOf<Op, X...> apply(const char* name, const Op& given, const X&... operands) {
  using Y = ResultOf<Op, X...>;
  using T = ElementOf<typename Results<Y>::Tensor>;
  using D = DeviceOf<typename Results<Y>::Tensor>;
  constexpr bool has_padding = !op_type<Op, T, D>.is_opaque && !std::has_unique_object_representations_v<Op>;
  std::conditional_t<has_padding, Op, const Op&> op = given;
  if constexpr (has_padding) {
    if (thread_tapes.tracer != nullptr) clear_padding<Op>(&op);
  }

  const auto inputs = operands_of<HasBackward<Op, T, D>>(operands...);
  Call call(name, op_type<Op, T, D>, &op, inputs);
  std::size_t required = (IsTensor<X> + ...);
  if constexpr (requires { Op::required; }) required = Op::required;
  if (!call.check_operands(required)) return {};

  if constexpr (requires { Op::operands; }) call.operand_names = Op::operands;
  if constexpr (requires { op.rule(for_rule(operands)...); }) {
    if ((new (&call.verdict) Verdict(op.rule(for_rule(operands)...)))->problem != nullptr) {
      if constexpr (requires { op.refuse(call); }) return op.refuse(call);
      return call.refuse();
    }
  } else if constexpr (requires { op.extents; }) {
    new (&call.verdict) Verdict(op.extents);
  } else if constexpr ((IsTensor<X> || ...)) {
    static_assert(!requires { &Op::rule; }, "an op's rule takes one argument for each operand");
    new (&call.verdict) Verdict(call.shape(0));
  }

  Y y = op.forward(call, operands...);
  call.finish(Results<Y>(y));
  return y;
}

}}  // namespace weft::detail::WEFT_CONFIG
