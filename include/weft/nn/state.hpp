// Copies of a built model, and changes to all of its state at once.
#pragma once

#include "weft/nn/parameters.hpp"
#include "weft/ops/primitives.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// Makes a twin's fields from another twin's, with the same ties, frozen flags and modes.
template <class D>
struct Copier {
  const char* op;
  DeviceState* device;  // null to leave each tensor on its own
  NodeSet sources{};
  List<Handle> copies{};

  template <class To, class S, class From, class Source>
  Handle tensor(const Tensor<S, From, Source>& source, Role /*role*/) {
    return copy<To, From, Source>(handle_of(source));
  }

  template <class To, class From, class Source>
  WEFT_NOINLINE Handle copy(const Handle& source) {
    if (source.is_absent()) return source;
    if (!source) return fail_on_invalid(op);
    if (const Index at = sources.find(source); at >= 0) return copies[at];
    DeviceState* home = device != nullptr ? device : source->device;
    if (const Quantized* quantized = quantized_of(source.get()))
      return remember(source, quantized->ops->copy(op, *source, home));
    Handle node = allocate_field(op, home, source->layout.extents, sizeof(To), recipe_of(*source), source->trainable);
    if constexpr (std::is_same_v<To, From>) {
      if (!node || !transfer_node<To, D, Source>(op, *node, *source)) return {};
    } else {
      if (!node || !copy_node<To, From, D>(op, *node, *source)) return {};
    }
    node->frozen = source->frozen;
    return remember(source, std::move(node));
  }

  Handle remember(const Handle& source, Handle node) {
    if (!node || !copies.make_room(op, node->device) || !sources.insert(op, source)) return {};
    return copies.push(std::move(node));
  }

  static void finish(const auto& source, auto& module) { module.weft_training = source.weft_training; }
};

template <class T, class D, IsBuilt Model>
auto copy_model(Copier<D> copier, const Model& model) {
  return Field<typename Model::WeftDescription>::template make<T, D>(model, copier);
}

// Whether both are quantized, in which case the blocks have been copied.
inline bool copy_if_quantized(const char* op, const Node* to, const Node* from) {
  if (quantized_of(to) == nullptr || quantized_of(from) == nullptr) return false;
  quantized_of(to)->ops->assign(op, *to, *from);
  return true;
}

struct ResetVisitor : Visitor {
  NodeSet seen{};

  template <Role, class S, class T, class D>
  void tensor(const Path* /*path*/, const Tensor<S, T, D>& x) {
    if (handle_of(x).is_absent() || !seen.insert(op, handle_of(x))) return;
    const Recipe* recipe = recipe_of(*node_of(x));
    if (recipe != nullptr && begin_write(op, node_of(x))) follow_recipe<T, D>(op, *node_of(x), *recipe);
  }

  static void module(const Path* /*path*/, auto& each) { run_initialize(each); }
};

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// A model with tensors of its own, and the same values, ties, frozen flags and modes.
template <detail::IsBuilt Model>
Model clone(const Model& model) {
  return detail::copy_model<detail::ElementOf<Model>, detail::DeviceOf<Model>>({"clone", nullptr}, model);
}

/// A `clone` with parameters of type U. Parameters and buffers that pin their type keep it.
template <class U, detail::IsBuilt Model>
auto cast(const Model& model) {
  static_assert(detail::is_floating<U>, "cast: a model's parameters are floating-point");
  return detail::copy_model<U, detail::DeviceOf<Model>>({"cast", nullptr}, model);
}

/// A `clone` on `device`.
template <detail::Device D, detail::IsBuilt Model>
Built<typename Model::WeftDescription, detail::ElementOf<Model>, D> to(const D& device, const Model& model) {
  return detail::copy_model<detail::ElementOf<Model>, D>({"to", detail::state_of(device)}, model);
}

}}  // namespace weft::WEFT_CONFIG

namespace weft::nn { inline namespace WEFT_CONFIG {

using weft::clone;

// The three below work in place, so an optimizer's handles stay good. They touch a tied weight once, and never record.

/// Gives the parameters and buffers their first values again, drawn anew, and runs each `initialize`. A field that
/// was rebound to a bare tensor has no initializer, and stays as it is.
template <detail::IsBuilt Model>
void reset_parameters(Model& model) {
  const NoGrad pause;
  detail::visit_modules(detail::ResetVisitor{{"reset_parameters"}}, nullptr, model);
}

/// Copies the parameters and buffers of `from` into those of `to`, converting the element type if it differs.
template <detail::IsBuilt To, detail::IsBuilt From>
void copy_state(const To& to, const From& from) {
  const NoGrad pause;
  const auto copy = []<class X>(auto, const detail::Path*, const X& target, const auto& source) {
    if (detail::copy_if_quantized("copy_state", detail::node_of(target), detail::node_of(source))) return;
    assign(target, cast<detail::ElementOf<X>>(source));
  };
  detail::visit_tensors("copy_state", true, true, copy, to, from);
}

/// Moves the state of `to` towards that of `from`: to += weight * (from - to). Integer buffers and
/// quantized weights are copied.
template <detail::IsBuilt To, detail::IsBuilt From>
void lerp_state(const To& to, const From& from, double weight) {
  if (!(weight - weight == 0)) {
    detail::fail(ErrorCode::invalid_argument, "lerp_state: the weight is ", weight, ", and must be finite");
    return;
  }
  const NoGrad pause;
  const auto blend = [&]<class X>(auto, const detail::Path*, const X& target, const auto& source) {
    using T = detail::ElementOf<X>;
    if (detail::copy_if_quantized("lerp_state", detail::node_of(target), detail::node_of(source))) return;
    if constexpr (detail::is_floating<T>) {
      assign(target, lerp(detail::erased(target), cast<T>(detail::erased(source)), weight));
    } else {
      assign(target, source);
    }
  };
  detail::visit_tensors("lerp_state", true, true, blend, to, from);
}

}}  // namespace weft::nn::WEFT_CONFIG
