// What a call's arguments have to share with those of a recording.
#pragma once

#include "weft/capture/graph.hpp"

namespace weft::detail::capturing { inline namespace WEFT_CONFIG {

// One tensor among the arguments.
struct Input {
  Node* node;  // null for one that is invalid or absent
  std::size_t bytes = 0;
  Index same = -1;            // an earlier input with the same node
  Index leader = -1;          // the lowest in memory of the inputs that overlap this one, which are one buffer
  std::size_t led_bytes = 0;  // of that buffer, if this is its leader

  // A parameter is known by who it is, so a plan serves only that one.
  bool is_variable() const { return node != nullptr && (node->trainable || node->frozen); }
  bool is_data() const { return node != nullptr && !is_variable(); }
  std::uintptr_t first() const { return address_of(node->data); }
};

// It is filled anew for each call, and allocates only when it grows.
struct Signature {
  Row<std::uint64_t> key;
  Row<Input> inputs;

  // `types` stands for the arguments' C++ types.
  void start(const void* types) {
    key.clear();
    inputs.clear();
    order_.clear();
    add_word(address_of(types));
  }

  WEFT_NOINLINE void add_word(std::uint64_t word) { key.push_back(word); }

  WEFT_NOINLINE void add_tensor(const Handle& tensor, std::size_t element_size) {
    Input input{tensor.get()};
    if (input.is_data()) {
      const Layout& layout = tensor->layout;
      input.bytes = static_cast<std::size_t>(larger<Index>(span_of(layout), 1)) * element_size;
      order_.push_back(inputs.count());
      key.push_back(address_of(tensor->device));
      key.push_back(static_cast<std::uint64_t>(layout.rank() << 2 | static_cast<int>(tensor->owner->storage)));
      for (int axis = 0; axis < layout.rank(); ++axis) {
        key.push_back(static_cast<std::uint64_t>(layout.extents[axis]));
        key.push_back(static_cast<std::uint64_t>(layout.strides[axis]));
      }
    } else {
      key.push_back(tensor.is_absent() ? 1 : address_of(input.node));
    }
    inputs.push_back(input);
  }

  // Adds how the inputs overlap, since ops treat those that do with more care.
  WEFT_NOINLINE void finish() {
    sort_row(order_, [&](Index a, Index b) {
      return inputs[a].first() != inputs[b].first() ? inputs[a].first() < inputs[b].first() : a < b;
    });
    for (Index at = 0, leader = -1; at < order_.count(); ++at) {
      Input& input = inputs[order_[at]];
      if (leader < 0 || input.first() >= inputs[leader].first() + inputs[leader].led_bytes) leader = order_[at];
      input.leader = leader;
      inputs[leader].led_bytes = larger<std::size_t>(inputs[leader].led_bytes, offset_of(input) + input.bytes);
      for (Index before = at - 1; before >= 0 && input.same < 0 && inputs[order_[before]].first() == input.first();
           --before) {
        if (inputs[order_[before]].node == input.node) input.same = order_[before];
      }
    }
    for (Index at = 0; at < inputs.count(); ++at) {
      const Input& input = inputs[at];
      if (!input.is_data() || input.leader == at) continue;
      for (const Index word : {at, input.leader, input.same}) add_word(static_cast<std::uint64_t>(word));
      add_word(offset_of(input));
    }
  }

  bool overlaps(const void* memory, std::size_t bytes) const {
    for (const Index at : order_) {
      const Input& input = inputs[at];
      if (input.first() < address_of(memory) + bytes && address_of(memory) < input.first() + input.bytes) return true;
    }
    return false;
  }

 private:
  std::size_t offset_of(const Input& input) const { return input.first() - inputs[input.leader].first(); }

  Row<Index> order_;  // the inputs that are data, by address
};

}}  // namespace weft::detail::capturing::WEFT_CONFIG
