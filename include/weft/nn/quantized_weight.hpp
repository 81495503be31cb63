// Makes, fills and copies the node of a quantized weight.
#pragma once

#include "weft/nn/module.hpp"
#include "weft/ops/quantized.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// The room behind a node that is to be quantized.
inline constexpr unsigned char quantized_room = sizeof(Quantized) + sizeof(Recipe);

// NaN in every floating-point type, should anything read the node's elements past the guards.
alignas(8) inline constexpr unsigned char no_numbers[8] = {255, 255, 255, 255, 255, 255, 255, 255};

// Makes `node`, which has the room and owns no elements, stand for `blocks`.
inline void set_blocks(Node& node, const Quantized& form, const Handle& blocks) {
  blocks->references.increment();
  blocks->frozen = true;
  new (&node + 1) Quantized{{[](void* lender) { Handle::adopt(static_cast<Node*>(lender)); }, blocks.get()},
                            form.ops,
                            form.shape,
                            form.is_transposed};
  node.layout.strides = repeated(node.layout.rank(), 0);
  node.data = const_cast<unsigned char*>(no_numbers);
  node.storage = Storage::quantized;
  node.borrowed = node.frozen = true;
  node.trainable = false;
}

// With the extents and the recipe of `like`, and blocks that are not set. Invalid after an error.
WEFT_NOINLINE inline Handle allocate_quantized(const char* op, DeviceState* home, const Node& like,
                                               const Quantized& form) {
  const Handle blocks = allocate_node(op, home, form.shape.words(), {}, sizeof(std::int32_t));
  const Recipe* recipe = recipe_of(like);
  Handle node = blocks
                    ? make_node(op, home, like.layout, nullptr, recipe != nullptr ? quantized_room : sizeof(Quantized))
                    : Handle();
  if (!node) return {};
  if (recipe != nullptr) new (recipe_of(*node)) Recipe(*recipe);
  set_blocks(*node, form, blocks);
  return node;
}

template <class D>
bool fill_blocks(const char* op, const Node& weight, const Node& rows, Index first, bool measures) {
  const Quantized& to = *quantized_of(&weight);
  const kernels::QuantizeWeights kernel{elements_of<const float>(rows),
                                        elements_of<std::int32_t>(to.blocks()),
                                        to.shape,
                                        first,
                                        rows.layout.count() / to.shape.depth,
                                        measures};
  return begin_write(op, &to.blocks()) && launch(device_of<D>(weight), op, kernel);
}

template <class D>
bool assign_blocks(const char* op, const Node& to, const Node& from) {
  const Quantized& target = *quantized_of(&to);
  const Quantized& source = *quantized_of(&from);
  if (target.shape.bits != source.shape.bits)
    return fail(ErrorCode::invalid_argument, op, ": a weight of ", source.shape.bits, " bits cannot go into one of ",
                target.shape.bits);
  return begin_write(op, &target.blocks()) && move_node<std::int32_t, D>(op, target.blocks(), source.blocks());
}

enum class Layer { linear, convolution, recurrent };

// The kind of device besides D that the program has, or D again.
#ifdef WEFT_HAS_CUDA
template <class D>
using OtherKind = std::conditional_t<std::is_same_v<D, Cpu>, Cuda, Cpu>;
#else
template <class D>
using OtherKind = D;
#endif

template <Layer Kind, class D, class Other = OtherKind<D>>
const QuantizedOps& quantized_ops();

template <Layer Kind, class D, class Other>
Handle copy_quantized(const char* op, const Node& weight, DeviceState* home) {
  Quantized form = *quantized_of(&weight);
  const bool moves = home->shares_host_memory() != shares_host_memory<D>;
  if (moves && std::is_same_v<D, Other>) return refuse_quantized(op, weight), Handle();
  if (moves) form.ops = &quantized_ops<Kind, Other, D>();
  Handle node = allocate_quantized(op, home, weight, form);
  const auto transfer = moves ? transfer_node<std::int32_t, Other, D> : transfer_node<std::int32_t, D, D>;
  return node && transfer(op, quantized_of(node.get())->blocks(), form.blocks()) ? node : Handle();
}

template <Layer Kind, class D, class Other>
const QuantizedOps& quantized_ops() {
  static constexpr QuantizedOps ops = [] {
    QuantizedOps all{refuse_quantized,  quantized_linear<D>,
                     quantized_rows<D>, copy_quantized<Kind, D, Other>,
                     assign_blocks<D>,  nullptr,
                     nullptr,           nullptr};
    if constexpr (!freestanding) all.fill = fill_blocks<D>;
    if constexpr (Kind == Layer::convolution) all.convolve = quantized_convolution<D>;
    if constexpr (Kind == Layer::recurrent) all.recur = quantized_recurrence<D>;
    return all;
  }();
  return ops;
}

}}  // namespace weft::detail::WEFT_CONFIG
