// Walking, counting, freezing and tying a built model's tensors.
#pragma once

#include <string_view>

#include "weft/nn/module.hpp"
#include "weft/ops/cast.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// Meets each tensor once, in one model or in two of the same structure. `action(path, tensors...)`.
template <class Action>
struct TensorVisitor : Visitor {
  bool parameters;
  bool buffers;
  Action action;
  NodeSet seen{};

  template <Role Kind>
  void tensor(const Path* path, auto& first, auto&... others) {
    if (!(Kind == Role::parameter ? parameters : buffers)) return;
    const bool is_absent = handle_of(first).is_absent();
    if (((handle_of(others).is_absent() != is_absent || others.shape() != first.shape()) || ...)) {
      fail_on_structure(op, path);
    } else if (!is_absent && seen.insert(op, handle_of(first))) {
      action(std::integral_constant<Role, Kind>{}, path, first, others...);
    }
  }
};

// Two models are compared whole before the first call, so that a mismatch changes nothing.
template <class Action>
void visit_tensors(const char* op, bool parameters, bool buffers, Action action, auto& first, auto&... others) {
  static_assert((std::is_same_v<typename std::remove_cvref_t<decltype(first)>::WeftDescription,
                                typename std::remove_cvref_t<decltype(others)>::WeftDescription> &&
                 ...),
                "the two models must be built from the same type of description");
  const ErrorWatch errors;
  if constexpr (sizeof...(others) > 0) {
    const auto nothing = [](auto&&...) {};
    visit_modules(TensorVisitor<decltype(nothing)>{{op}, parameters, buffers, nothing}, nullptr, first, others...);
  }
  if (!errors.failed())
    visit_modules(TensorVisitor<Action>{{op}, parameters, buffers, action}, nullptr, first, others...);
}

template <Role Wanted>
void for_each_named(const char* op, auto& function, auto&... models) {
  const auto action = [&]<Role Kind>(std::integral_constant<Role, Kind>, const Path* path, auto&... tensors) {
    if constexpr (Kind == Wanted) function(std::string_view(key_of(path)), tensors...);
  };
  visit_tensors(op, Wanted == Role::parameter, Wanted == Role::buffer, action, models...);
}

// Calls `action(path, node, precision)` once for each parameter of a model, and for each bare tensor.
template <HoldsTensors Holder, class Action>
void for_each_variable(const char* op, const Holder& holder, const Action& action) {
  NodeSet seen;
  visit_nodes(holder, [&](const Path* path, Role role, const Handle& node, const Precision* precision) {
    if (role != Role::buffer && seen.insert(op, node)) action(path, node, precision);
  });
}

// Gives a node that lies in another's memory uninitialized row-major elements of its own. False after an error.
WEFT_NOINLINE inline bool own_elements(const char* op, Node& node, std::size_t element_size) {
  const Handle fresh = allocate_node(op, node.device, node.layout.extents, {}, element_size);
  if (!fresh) return false;
  note_changed(&node);
  node.layout.strides = fresh->layout.strides;
  node.data = fresh->data;
  node.owned_bytes = std::exchange(fresh->owned_bytes, 0);
  node.storage = Storage::versioned;
  return true;
}

// Copies a parameter that `io::wrap_model` left in its file. False after an error.
WEFT_NOINLINE inline bool bring_from_file(const char* op, Node& node, std::size_t element_size) {
  const bool is_wrapped = node.storage == Storage::read_only || node.storage == Storage::settled;
  if (!is_wrapped || recipe_of(node) == nullptr || !is_dense(node.layout)) return true;
  if (element_size == 0)
    return fail(ErrorCode::invalid_argument, op, ": give wrapped models of one element type at a time");
  const void* stored = node.data;
  const Extents strides = node.layout.strides;
  if (!own_elements(op, node, element_size)) return false;
  node.layout.strides = strides;
  WEFT_LIBC(memcpy)(node.data, stored, static_cast<std::size_t>(node.layout.count()) * element_size);
  return true;
}

template <HoldsTensors Holder>
void set_frozen(const char* op, const Holder& holder, bool frozen) {
  using T = ElementOf<FirstHolder<Holder>>;
  constexpr bool is_alike = holds_only<Holder, T, DeviceOf<FirstHolder<Holder>>>();
  bool holds = true;
  if (!frozen)
    visit_nodes(holder, [&](const Path*, Role, const Handle& node) {
      holds = holds && (!node || check_not_quantized(op, *node));
    });
  if (!holds) return;
  for_each_variable(op, holder, [&](const Path*, const Handle& node, const Precision* precision) {
    const std::size_t element_size = precision != nullptr ? static_cast<std::size_t>(precision->bytes)
                                     : is_alike           ? sizeof(Wide<T>)
                                                          : 0;
    if (!frozen && !bring_from_file(op, *node, element_size)) return;
    note_dependence(*node);
    node->frozen = frozen;
    node->trainable = !frozen;
  });
}

template <class X>
concept BuiltReference = IsBuilt<std::remove_cvref_t<X>>;

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft::nn { inline namespace WEFT_CONFIG {

/// Calls `function(name, tensor)` for each parameter, frozen or not. The name, a `std::string_view` that lasts
/// for the call, is PyTorch's key. A tied weight comes once, under its first name.
template <detail::BuiltReference Model>
void for_each_parameter(Model&& model, auto&& function) {
  detail::for_each_named<detail::Role::parameter>("for_each_parameter", function, model);
}

/// Calls `function(name, tensor, other_tensor)` for two models of one structure, in step.
template <detail::BuiltReference Model, detail::BuiltReference Other>
void for_each_parameter(Model&& model, Other&& other, auto&& function) {
  detail::for_each_named<detail::Role::parameter>("for_each_parameter", function, model, other);
}

/// As `for_each_parameter`, for buffers. Their element types may differ from the model's.
template <detail::BuiltReference Model>
void for_each_buffer(Model&& model, auto&& function) {
  detail::for_each_named<detail::Role::buffer>("for_each_buffer", function, model);
}

template <detail::BuiltReference Model, detail::BuiltReference Other>
void for_each_buffer(Model&& model, Other&& other, auto&& function) {
  detail::for_each_named<detail::Role::buffer>("for_each_buffer", function, model, other);
}

/// The number of elements in a model's parameters, frozen or not. A tied weight counts once.
template <detail::HoldsTensors Holder>
Index parameter_count(const Holder& holder) {
  Index count = 0;
  detail::for_each_variable("parameter_count", holder,
                            [&](const detail::Path*, const detail::Handle& node, const detail::Precision*) {
                              count += node->layout.count();
                            });
  return count;
}

/// Tapes stop following these parameters, and optimizers leave them as they are. It takes a model, a part of one,
/// a tensor, or a container of those.
template <detail::HoldsTensors Holder>
void freeze(const Holder& holder) {
  detail::set_frozen("freeze", holder, true);
}

/// Undoes `freeze`. A bare tensor becomes a trainable parameter, and one that `io::wrap_model` left in its file is
/// copied to the device.
template <detail::HoldsTensors Holder>
void unfreeze(const Holder& holder) {
  static_assert(detail::is_floating<detail::ElementOf<detail::FirstHolder<Holder>>>,
                "unfreeze: only floating-point tensors can be trained");
  detail::set_frozen("unfreeze", holder, false);
}

/// Whether every tape follows `x`: it is a parameter, and is not frozen.
template <detail::IsTensor X>
bool is_trainable(const X& x) {
  if (x.valid()) detail::note_dependence(*detail::node_of(x));
  return x.valid() && detail::node_of(x)->trainable;
}

/// Makes the field `to` the same parameter as `from`, with one gradient and one update. Tie before an optimizer
/// is made, best in the description's `initialize`: `nn::tie(self.head.weight, self.tokens.weight)`.
template <detail::IsTensor To, detail::IsTensor From>
void tie(To& to, const From& from) {
  using Rule = detail::ShapeRule<detail::same_shape_rule, detail::ShapeOf<To>, detail::ShapeOf<From>>;
  static_assert(detail::same_extent<Rule::got, Rule::want>, "tie: the shapes differ");
  if (!detail::same_kind<To, From> || !detail::usable("tie", to, from)) return;
  if (detail::Handle node = detail::with_extents("tie", detail::handle_of(from), to.shape())) {
    detail::note_changed(detail::node_of(to));
    detail::handle_of(to) = std::move(node);
  }
}

}}  // namespace weft::nn::WEFT_CONFIG
