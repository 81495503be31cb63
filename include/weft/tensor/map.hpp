// Launches an elementwise functor on broadcast operands. Nothing here records.
#pragma once

#include "weft/tensor/erased.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// The operands of one launch: each is a node or, where that is null, a scalar.
template <class T>
struct MapInputs {
  Node* nodes[kernels::most_map_inputs] = {};
  Wide<T> scalars[kernels::most_map_inputs] = {};
};

using MapWalk = kernels::Walk<kernels::most_map_inputs + 1>;

// A new tensor with the `extents` of the broadcast of `inputs`. It lies as the first input of its size does, so that a
// channels-last image stays channels-last.
WEFT_NOINLINE inline Handle allocate_broadcast(const char* op, Node* const* inputs, const Extents& extents,
                                               std::size_t element_size) {
  const Node* first = nullptr;
  const Node* model = nullptr;
  for (const Node* input : std::span(inputs, kernels::most_map_inputs)) {
    if (first == nullptr) first = input;
    if (input == nullptr || input->layout.extents != extents) continue;
    if (model == nullptr || span_of(model->layout) < model->layout.count()) model = input;
  }
  if (first == nullptr) return fail_on_invalid(op);
  const bool plain = model == nullptr || is_row_major(model->layout);
  return allocate_node(op, first->device, extents, plain ? Extents() : memory_order(model->layout), element_size);
}

WEFT_NOINLINE inline void plan_map(Node* const* inputs, const Layout& layout, MapWalk& walk) {
  constexpr int count = kernels::most_map_inputs;
  bool flat = is_dense(layout);
  for (int i = 0; i < count && flat; ++i) flat = inputs[i] == nullptr || same_places(inputs[i]->layout, layout);
  if (flat) {
    walk.extents.push_back(layout.count());
    for (int i = 0; i <= count; ++i) walk.strides[i].push_back(i == count || inputs[i] != nullptr ? 1 : 0);
    return;
  }
  walk.extents = layout.extents;
  walk.strides[count] = layout.strides;
  for (int i = 0; i < count; ++i) {
    walk.strides[i] = broadcast_strides(inputs[i] != nullptr ? inputs[i]->layout : no_layout, layout.extents);
  }
  walk.simplify(memory_order(layout));
}

// The part of a launch that does not depend on the functor.
template <class T, class D>
WEFT_NOINLINE void fill_map_plan(const MapInputs<T>& inputs, std::size_t first_size, std::size_t result_size,
                                 const Node& out, kernels::MapPlan<T>& plan) {
  plan_map(inputs.nodes, out.layout, plan.walk);
  plan.out = out.data;
  for (int i = 0; i < kernels::most_map_inputs; ++i) {
    plan.inputs[i] = inputs.nodes[i] != nullptr ? inputs.nodes[i]->data : nullptr;
    plan.scalars[i] = inputs.scalars[i];
    if (inputs.nodes[i] != nullptr) note_elements(*inputs.nodes[i], i == 0 ? first_size : sizeof(T));
  }
  note_elements(out, result_size);
}

WEFT_PRECOMPILE(fill_map_plan)

// Computes F's value, or its gradient for one operand, into `out`, which may be an input, and gives that back.
template <class F, class T, class D>
WEFT_NOINLINE Handle launch_map(const char* op, const MapInputs<T>& inputs, Handle out, int gradient_for = -1) {
  if (!out) return out;
  kernels::Map<F, T> kernel;
  kernel.plan.gradient_for = gradient_for;
  constexpr std::size_t first_size = kernels::has_condition<F> ? 1 : sizeof(T);
  fill_map_plan<T, D>(inputs, first_size, sizeof(kernels::MapResult<F, T>), *out, kernel.plan);
  if (!launch(device_of<D>(*out), op, kernel)) return {};
  return out;
}

}}  // namespace weft::detail::WEFT_CONFIG
