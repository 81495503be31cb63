// Derivatives of functions. Each is made of ops on a tape of its own, so an outer tape differentiates it again.
#pragma once

#include "weft/ops/cat.hpp"
#include "weft/ops/matmul.hpp"
#include "weft/ops/ranges.hpp"

namespace weft { inline namespace WEFT_CONFIG {

/// `auto [value, product] = jvp(f, x, v)`.
template <class Value, class Product>
struct ValueAndProduct {
  Value value;
  Product product;
};

}}  // namespace weft::WEFT_CONFIG

namespace weft::detail { inline namespace WEFT_CONFIG {

// An entry's turn in a pass whose gradients all have one more axis in front, which is many passes at once. A product
// and an elementwise op broadcast over that axis, once they are told of it. Any other op takes its turn once for each
// slice.
template <class T, class D>
class StackedStep {
 public:
  WEFT_NOINLINE static void run(Step& step) {
    StackedStep own(step);
    if (!own.set_aside()) return static_cast<void>(step.failed = true);
    const OpType* const type = step.entry.type;
    const bool is_direct =
        type == &op_type<MapOp<T, D>, T, D> || type == &op_type<ProductOp, T, D> || type == &op_type<ReshapeOp, T, D>;
    is_direct ? own.at_once() : own.in_turns();
    for (int i = 0; i < step.entry.input_count; ++i) {
      if (own.before_[i]) step.give(i, std::move(own.before_[i]), gradient_rules<T, D>());
    }
  }

 private:
  explicit StackedStep(Step& step) : step_(step), op_(step.entry.name) {}

  Handle take(int input) const {
    Slot* const slot = step_.wanted(input);
    return slot != nullptr ? std::exchange(slot->gradient.value, {}) : Handle();
  }

  bool set_aside() {
    for (int i = 0; i < step_.entry.result_count; ++i) {
      const Handle& gradient = step_.result(i).gradient.value;
      if (gradient) count_ = gradient->layout.extents[0], device_ = gradient->device;
    }
    if (!before_.make_room(op_, device_, step_.entry.input_count)) return false;
    for (int i = 0; i < step_.entry.input_count; ++i) before_.push(take(i));
    return true;
  }

  // Where the op is rows times one matrix, the slices are just more rows.
  bool stacks_rows() const {
    return step_.entry.type == &op_type<ProductOp, T, D> &&
           !static_cast<const ProductOp*>(step_.entry.declaration())->flip_a && step_.entry.layouts()[1].rank() == 2 &&
           step_.wanted(1) == nullptr && step_.wanted(2) == nullptr;
  }

  void at_once() {
    Entry& entry = step_.entry;
    Handle& gradient = step_.result(0).gradient.value;
    const Extents whole = gradient->layout.extents;
    const bool is_flat = stacks_rows(), is_reshape = entry.type == &op_type<ReshapeOp, T, D>;
    const Index rows = product(whole, 0, whole.size() - 1);
    Extents own[3];
    for (int i = 0; i < entry.input_count; ++i) {
      if (step_.wanted(i) == nullptr) continue;
      Extents& told = entry.layouts()[static_cast<std::size_t>(i)].extents;
      own[i] = told;
      told = is_flat ? Extents{rows, own[i].back()}
                     : joined(joined(count_, repeated(is_reshape ? 0 : whole.size() - 1 - own[i].size(), 1)), own[i]);
    }
    const Handle kept = step_.result(0).kept || is_flat ? gradient : Handle();
    if (is_flat) gradient = handle_of(reshaped(op_, from_handle<T, D>(kept), {rows, whole.back()}));
    if (gradient) entry.type->backward(entry.declaration(), step_);
    gradient = kept;
    Handle given[3];
    for (int i = 0; i < entry.input_count; ++i) given[i] = take(i);
    for (int i = 0; i < entry.input_count; ++i) {
      if (step_.wanted(i) != nullptr) entry.layouts()[static_cast<std::size_t>(i)].extents = own[i];
      if (given[i])
        Pass<T, D>(step_).give(i, reshaped(op_, from_handle<T, D>(std::move(given[i])), joined(count_, own[i])));
    }
  }

  void in_turns() {
    Entry& entry = step_.entry;
    List<Any<T, D>> wholes, slices;
    if (!wholes.make_room(op_, device_, entry.result_count) ||
        !slices.make_room(op_, device_, entry.input_count * count_))
      return static_cast<void>(step_.failed = true);
    for (int i = 0; i < entry.result_count; ++i) wholes.push(from_handle<T, D>(step_.result(i).gradient.value));
    while (slices.size() < entry.input_count * count_) slices.push({});
    for (Index at = 0; at < count_; ++at) {
      for (int i = 0; i < entry.result_count; ++i) {
        if (wholes[i].valid() && !(step_.result(i).gradient.value = handle_of(select(wholes[i], 0, at)))) return;
      }
      entry.type->backward(entry.declaration(), step_);
      if (step_.failed) return;
      for (int i = 0; i < entry.input_count; ++i) slices[i * count_ + at] = from_handle<T, D>(take(i));
    }
    for (int i = 0; i < entry.result_count; ++i) step_.result(i).gradient.value = handle_of(wholes[i]);
    for (int i = 0; i < entry.input_count; ++i) {
      const std::span<const Any<T, D>> own(&slices[i * count_], static_cast<std::size_t>(count_));
      if (own[0].valid()) Pass<T, D>(step_).give(i, stack_any(own, 0));
    }
  }

  Step& step_;
  const char* op_;
  Index count_ = 0;
  DeviceState* device_ = nullptr;
  List<Handle> before_;
};

// Whether every gradient on the tape has one type and one device, and room for another axis.
inline bool can_stack(const Recording& tape, DType type) {
  for (Entry* entry = tape.first; entry != nullptr; entry = entry->next) {
    if ((entry->type->result != type && entry->type->result != DType::none) || std::string_view(entry->name) == "to")
      return false;
    for (int i = 0; i < entry->layout_count; ++i) {
      const auto at = static_cast<std::size_t>(i);
      if (entry->inputs()[at] >= 0 && entry->layouts()[at].rank() >= max_rank - 2) return false;
    }
  }
  return true;
}

// The gradient of `sum(y * seed)` by `x`, or with `stacked` one for each slice of the seed. It is zeros if `y` does not
// depend on `x`.
template <class T, class D>
WEFT_NOINLINE Any<T, D> pull_back(const char* op, Tape& tape, const Any<T, D>& y, const Any<T, D>& seed,
                                  const Any<T, D>& x, void (*stacked)(Step&) = nullptr) {
  if (!usable(op, y, seed, x)) return {};
  Recording& recording = Access::state(tape);
  const Extents extents = stacked != nullptr ? joined(shape_of(seed)[0], shape_of(x)) : shape_of(x);
  GradientTable table;
  const Selection selection = wrt(x);
  if (recording.follows(*node_of(y)) &&
      !BackwardPass(recording, true, stacked)
           .run(op, node_of(y), {handle_of(seed), &gradient_rules<T, D>()}, &selection, table))
    return {};
  const Gradient* const found = table.find(node_of(x));
  if (found == nullptr) return full_any<T>(op, x.device(), extents, 0);
  const Any<T, D> gradient = from_handle<T, D>(found->value);
  return shape_of(gradient) == extents ? gradient : expand_any(gradient, extents);
}

// One call of a function, under a tape that watches its argument.
template <class T, class D>
struct Linearized {
  bool is_nested = is_recording();
  Any<T, D> x;  // a variable of its own, since the function may also reach the same tensor by another way
  Tape tape;
  Any<T, D> y;

  template <class S>
  Linearized(const char* op, const auto& function, const Tensor<S, T, D>& at)
      : x(reshaped(op, erased(at), shape_of(at))) {
    static_assert(is_floating<T>, "only floating-point tensors have derivatives");
    if (!x.valid()) return;
    tape.watch(x);
    y = erased(function(shaped<S>(x)));
  }

  // With no tape around it, that is a constant.
  Any<T, D> released(const Any<T, D>& result) {
    Access::state(tape).clear();
    return is_nested || !result.valid() ? result : detach(result);
  }

  // [outputs..., inputs...] or, if the first axis of both counts rows that are independent, [rows, outputs...,
  // inputs...].
  WEFT_NOINLINE Any<T, D> jacobian(const char* op, bool by_rows) {
    if (!usable(op, x, y)) return {};
    const Extents from = shape_of(x), to = shape_of(y);
    if (by_rows && (from.empty() || to.empty() || from[0] != to[0]))
      return fail(ErrorCode::shape_mismatch, op, ": the argument ", from, " and the result ", to,
                  " need the same first extent");
    const int first = by_rows ? 1 : 0;
    const Extents extents = joined(to, part(from, first));
    const Index outputs = product(to, first);
    if (outputs == 0 || product(from) == 0) return full_any<T>(op, x.device(), extents, 0);
    const bool stacks = can_stack(Access::state(tape), dtype_of<T>) && to.size() < max_rank;
    const Index most = stacks ? 128 : 1;
    List<Any<T, D>> parts;
    if (!parts.make_room(op, node_of(x)->device, divide_up(outputs, most))) return {};
    for (Index start = 0; start < outputs; start += most) {
      const Index count = smaller(most, outputs - start);
      const Extents front = stacks ? Extents(count) : Extents();
      const Any<T, D> units = cast<T>(unsqueeze(erased(arange(x.device(), start, start + count)), 1) ==
                                      erased(arange(x.device(), outputs)));
      const Any<T, D> seeds =
          expand_any(reshaped(op, units, joined(front, by_rows ? replaced(to, 0, 1) : to)), joined(front, to));
      if (!parts.push(pull_back(op, tape, y, seeds, x, stacks ? StackedStep<T, D>::run : nullptr)).valid()) return {};
    }
    Access::state(tape).clear();
    const std::span<const Any<T, D>> all(parts.begin(), parts.end());
    const Any<T, D> rows = !stacks ? stack_any(all, 0) : all.size() > 1 ? cat_any(all, 0) : all[0];
    return released(reshaped(op, by_rows ? transpose(rows, 0, 1) : rows, extents));
  }
};

template <class Function, class X>
using ValueAt = std::remove_cvref_t<decltype(std::declval<const Function&>()(std::declval<const X&>()))>;

constexpr Verdict jacobian_rule(const Extents& y, const Extents& x, const Extents& first) {
  return joined(y, part(x, static_cast<int>(first[0])));
}

template <Index First, class Function, class X>
auto jacobian_of(const char* op, const Function& function, const X& x) {
  using Y = ValueAt<Function, X>;
  static_assert(IsTensor<Y>, "the function must give one tensor");
  static_assert(same_kind<X, Y>);
  using Rule = ShapeRule<jacobian_rule, ShapeOf<Y>, ShapeOf<X>, Integers<First>>;
  return shaped<typename Rule::Result>(Linearized<ElementOf<X>, DeviceOf<X>>(op, function, x).jacobian(op, First != 0));
}

template <Index First, class Function, class X>
auto hessian_of(const char* op, const Function& function, const X& x) {
  const auto gradient = [&](const X& at) -> X {
    Linearized<ElementOf<X>, DeviceOf<X>> call(op, function, at);
    if (!usable(op, call.y)) return {};
    if (product(shape_of(call.y), First) != 1 ||
        (First != 0 && part(shape_of(call.y), 0, 1) != part(shape_of(at), 0, 1)))
      return fail(ErrorCode::shape_mismatch, op, ": the function gives ", shape_of(call.y),
                  ", and must give one number", First != 0 ? " for each row" : "");
    return shaped<ShapeOf<X>>(
        call.released(pull_back(op, call.tape, call.y, filled<ElementOf<X>>(op, call.y, shape_of(call.y), 1), call.x)));
  };
  return jacobian_of<First>(op, gradient, x);
}

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// The value of `function(x)`, and the gradient of `sum(value * v)` by `x`. The function may be a model.
template <class Function, detail::IsTensor X>
ValueAndProduct<detail::ValueAt<Function, X>, X> vjp(const Function& function, const X& x,
                                                     const detail::ValueAt<Function, X>& v) {
  using T = detail::ElementOf<X>;
  using D = detail::DeviceOf<X>;
  detail::Linearized<T, D> call("vjp", function, x);
  if (!detail::usable("vjp", call.y, v)) return {};
  const auto seed =
      detail::from_handle<T, D>(detail::with_extents("vjp", detail::handle_of(v), detail::shape_of(call.y)));
  const auto product = detail::pull_back("vjp", call.tape, call.y, seed, call.x);
  return {detail::shaped<detail::ShapeOf<detail::ValueAt<Function, X>>>(call.released(call.y)),
          detail::shaped<detail::ShapeOf<X>>(call.released(product))};
}

/// The value of `function(x)`, and how fast it changes as `x` moves along `v`. Its ops must have second derivatives.
template <class Function, detail::IsTensor X>
ValueAndProduct<detail::ValueAt<Function, X>, detail::ValueAt<Function, X>> jvp(const Function& function, const X& x,
                                                                                const std::type_identity_t<X>& v) {
  using T = detail::ElementOf<X>;
  using D = detail::DeviceOf<X>;
  using S = detail::ShapeOf<detail::ValueAt<Function, X>>;
  const char* op = "jvp";
  if (!detail::usable(op, x, v)) return {};
  const bool is_nested = detail::is_recording();

  // A backward pass is linear in its seed, so its own gradient by that seed is the forward product.
  Tape outer;
  detail::Linearized<T, D> call(op, function, x);
  if (!detail::usable(op, call.y)) return {};
  const auto seed = detail::filled<T>(op, call.y, detail::shape_of(call.y), 0);
  outer.watch(seed);
  const auto gradient = detail::pull_back(op, call.tape, call.y, seed, call.x);
  detail::Access::state(call.tape).clear();
  const auto product = detail::pull_back(
      op, outer, gradient,
      detail::from_handle<T, D>(detail::with_extents(op, detail::handle_of(v), detail::shape_of(x))), seed);
  call.is_nested = is_nested;
  return {detail::shaped<S>(call.released(call.y)), detail::shaped<S>(call.released(product))};
}

/// [outputs..., inputs...]: the derivative of each element of `function(x)` by each element of `x`.
template <class Function, detail::IsTensor X>
auto jacobian(const Function& function, const X& x) {
  return detail::jacobian_of<0>("jacobian", function, x);
}

/// [N, outputs..., inputs...]: each row's own Jacobian, for a function that keeps the N rows of a batch apart.
template <class Function, detail::IsTensor X>
auto batch_jacobian(const Function& function, const X& x) {
  return detail::jacobian_of<1>("batch_jacobian", function, x);
}

/// [inputs..., inputs...]: the second derivatives of a function that gives one number.
template <class Function, detail::IsTensor X>
auto hessian(const Function& function, const X& x) {
  return detail::hessian_of<0>("hessian", function, x);
}

/// [N, inputs..., inputs...], for a function that keeps the rows apart and gives one number for each.
template <class Function, detail::IsTensor X>
auto batch_hessian(const Function& function, const X& x) {
  return detail::hessian_of<1>("batch_hessian", function, x);
}

}}  // namespace weft::WEFT_CONFIG
