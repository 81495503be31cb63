// All of a model's parameters as one vector.
#pragma once

#include "weft/nn/parameters.hpp"
#include "weft/ops/assign.hpp"
#include "weft/ops/cat.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// Each once, in the order of their keys. It is empty after an error.
template <HoldsTensors Holder, class T = ElementOf<FirstHolder<Holder>>, class D = DeviceOf<FirstHolder<Holder>>>
List<Any<T, D>> listed_parameters(const char* op, const Holder& holder, bool with_frozen) {
  static_assert(holds_only<Holder, T, D>(), "the parameters must have one element type and one kind of device");
  List<Any<T, D>> all;
  const ErrorWatch errors;
  for_each_variable(op, holder, [&](const Path* path, const Handle& node, const Precision* precision) {
    if (node->frozen && !with_frozen) return;
    if ((precision != nullptr ? precision->type : dtype_of<Wide<T>>) != dtype_of<T>)
      return static_cast<void>(
          fail(ErrorCode::unsupported, op, ": the parameter \"", key_of(path), "\" is not ", dtype_name<T>()));
    if (all.make_room(op, node->device)) all.push(from_handle<T, D>(node));
  });
  if (!errors.failed() && all.size() == 0) fail(ErrorCode::invalid_argument, op, ": there are no parameters");
  if (errors.failed()) return {};
  return all;
}

// `of(tensor)` for each, end to end.
template <class T, class D>
Any<T, D> end_to_end(const char* op, const List<Any<T, D>>& tensors, const auto& of) {
  List<Any<T, D>> flat;
  if (tensors.size() == 0 || !flat.make_room(op, node_of(tensors[0])->device, tensors.size())) return {};
  for (const Any<T, D>& x : tensors) flat.push(flatten(of(x), 0));
  return cat_any(std::span<const Any<T, D>>(flat.begin(), flat.end()), 0);
}

template <class T, class D>
void write_end_to_end(const char* op, const Any<T, D>& vector, const List<Any<T, D>>& tensors) {
  const NoGrad pause;
  if (tensors.size() == 0 || !usable(op, vector)) return;
  Index count = 0;
  for (const Any<T, D>& x : tensors) {
    if (!check_writable(op, *node_of(x))) return;
    count += layout_of(x).count();
  }
  if (shape_of(vector) != Extents(count))
    return static_cast<void>(
        fail(ErrorCode::shape_mismatch, op, ": the vector is ", shape_of(vector), ", and must be [", count, "]"));
  for (Index at = 0; const Any<T, D>& x : tensors) {
    assign(x, reshaped(op, narrow(vector, 0, at, layout_of(x).count()), shape_of(x)));
    at += layout_of(x).count();
  }
}

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft::nn { inline namespace WEFT_CONFIG {

/// [count]: the parameters end to end, each in row-major order and a tied one once. Gradients pass through it.
template <detail::HoldsTensors Holder>
auto parameters_to_vector(const Holder& model) {
  const char* op = "parameters_to_vector";
  return detail::shaped<Shape<dyn>>(
      detail::end_to_end(op, detail::listed_parameters(op, model, true), [](const auto& x) { return x; }));
}

/// Writes such a vector into the parameters, in place.
template <detail::IsTensor X, detail::HoldsTensors Holder>
void vector_to_parameters(const X& vector, const Holder& model) {
  const char* op = "vector_to_parameters";
  detail::write_end_to_end(op, detail::erased(vector), detail::listed_parameters(op, model, true));
}

}}  // namespace weft::nn::WEFT_CONFIG
