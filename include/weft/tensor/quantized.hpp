// A quantized weight is a node with the extents of the weight and no elements. The room after it says where its blocks
// lie, and which functions compute with them. An op that does not ask for those refuses it. So a quantized model has
// the type of the plain one, and only a program that quantizes links any of this.
#pragma once

#include "weft/kernels/quantized.hpp"
#include "weft/tensor/node.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

struct ConvSettings;
struct RecurrentOp;

// For one kind of device. Activations and biases are float, and a handle that comes back is invalid after an error.
struct QuantizedOps {
  bool (*refuse)(const char* op, const Node& weight);
  Handle (*linear)(const Handle& x, const Node& weight, const Handle& bias);
  Handle (*rows)(const char* op, const Node& weight, const Handle& index);  // with no index, the whole weight
  Handle (*copy)(const char* op, const Node& weight, DeviceState* home);
  bool (*assign)(const char* op, const Node& to, const Node& from);

  // As `kernels::QuantizeWeights`. Null in a freestanding build.
  bool (*fill)(const char* op, const Node& weight, const Node& rows, Index first, bool measures);

  // Only the weights of those layers have these. `recur` takes and gives what RecurrentOp does.
  Handle (*convolve)(const ConvSettings& settings, const Handle& x, const Node& weight, const Handle& bias);
  void (*recur)(const char* op, const RecurrentOp& layer, const Handle* operands, Handle* results);
};

struct alignas(8) Quantized {
  Loan loan;  // of the blocks
  const QuantizedOps* ops;
  kernels::BlockShape shape;
  bool is_transposed;  // the weight is [depth, rows], as a loaded model's MatMul has it

  Node& blocks() const { return *static_cast<Node*>(loan.lender); }
};

// Null for any other node, and for none.
inline const Quantized* quantized_of(const Node* node) {
  return node != nullptr && node->storage == Storage::quantized ? reinterpret_cast<const Quantized*>(node + 1)
                                                                : nullptr;
}

// False after an error that names `op`.
inline bool check_not_quantized(const char* op, const Node& node) {
  const Quantized* quantized = quantized_of(&node);
  return quantized == nullptr || quantized->ops->refuse(op, node);
}

}}  // namespace weft::detail::WEFT_CONFIG
