// What a recording took for granted about the tensors and modules around it.
#pragma once

#include "weft/capture/graph.hpp"
#include "weft/tensor/watch.hpp"

namespace weft::detail::capturing { inline namespace WEFT_CONFIG {

// Keeps a node alive without counting as one of its holders, and has changes to it noted.
class Pin {
 public:
  explicit Pin(const Node& node) : node_(Handle::share(const_cast<Node*>(&node))) { node_->watch.pins.increment(); }
  Pin(Pin&&) noexcept = default;

  Pin& operator=(Pin&& other) noexcept {
    std::swap(node_, other.node_);
    return *this;
  }

  ~Pin() {
    if (node_) node_->watch.pins.decrement();
  }

  Node& operator*() const { return *node_; }
  Node* operator->() const { return node_.get(); }

 private:
  Handle node_;
};

// What decides the ops that a tensor takes part in.
inline int flags_of(const Node& node) {
  return (node.trainable ? 1 : 0) | (node.frozen ? 2 : 0) | static_cast<int>(node.owner->storage) << 2;
}

struct NodeCondition {
  Pin node;
  int flags;
  bool fixed;  // no variable of the program's leads the step to it, so none can be rebound
  std::uint32_t changes = 0;
  Index holders = 0;

  // A holder that is gone may have been the step's own, as in a vector that now has other tensors.
  bool is_stale() const { return !fixed && (node->watch.changes.get() != changes || node->holders() < holders); }
};

class ModeCondition {
 public:
  explicit ModeCondition(ModeCell& met) : before(met.training), after(before), cell_(&met) {
    met.references.increment();
  }
  ModeCondition(ModeCondition&& other) noexcept
      : before(other.before), after(other.after), cell_(std::exchange(other.cell_, nullptr)) {}

  ModeCondition& operator=(ModeCondition&& other) noexcept {
    before = other.before;
    after = other.after;
    std::swap(cell_, other.cell_);
    return *this;
  }

  ~ModeCondition() {
    if (cell_ != nullptr) cell_->release();
  }

  ModeCell& cell() const { return *cell_; }

  bool before;  // the step, which may set the mode itself
  bool after;

 private:
  ModeCell* cell_;
};

enum class Fit {
  yes,
  later,  // a mode or a flag differs, and may come back
  never,
};

struct Conditions {
  Row<NodeCondition> nodes;
  Row<ModeCondition> modes;
  Row<DeviceRef> devices;  // only kept alive
  bool sets_modes = false;

  Fit check() const {
    bool alike = true;
    for (const NodeCondition& condition : nodes) {
      if (condition.is_stale()) return Fit::never;
      alike = alike && flags_of(*condition.node) == condition.flags;
    }
    for (const ModeCondition& mode : modes) {
      if (mode.cell().gone.get()) return Fit::never;
      alike = alike && mode.cell().training == mode.before;
    }
    return alike ? Fit::yes : Fit::later;
  }

  // As the step would.
  void set_modes() const {
    if (!sets_modes) return;
    for (const ModeCondition& mode : modes) mode.cell().training = mode.after;
  }

  // Whether both steps met the same tensors, in the same order.
  bool has_nodes_of(const Conditions& other) const {
    if (nodes.count() != other.nodes.count()) return false;
    for (Index at = 0; at < nodes.count(); ++at) {
      if (nodes[at].fixed != other.nodes[at].fixed) return false;
      if (!nodes[at].fixed && &*nodes[at].node != &*other.nodes[at].node) return false;
    }
    return true;
  }

  // Whether the tensors that both steps met lie alike in their owners.
  bool has_layouts_of(const Conditions& other) const {
    const auto offset = [](const Node& node) { return address_of(node.data) - address_of(node.owner->data); };
    for (Index at = 0; at < smaller(nodes.count(), other.nodes.count()); ++at) {
      const Node& own = *nodes[at].node;
      const Node& others = *other.nodes[at].node;
      if (!same_places(own.layout, others.layout) || offset(own) != offset(others)) return false;
    }
    return nodes.count() == other.nodes.count();
  }
};

// While it lives, the modules are in the modes that a recording found them in.
class RecordedModes {
 public:
  explicit RecordedModes(const Conditions& recorded) {
    for (const ModeCondition& mode : recorded.modes) {
      if (mode.cell().training == mode.before) continue;
      present_.emplace_back(mode.cell());
      mode.cell().training = mode.before;
    }
  }

  RecordedModes(const RecordedModes&) = delete;
  RecordedModes& operator=(const RecordedModes&) = delete;

  ~RecordedModes() {
    for (const ModeCondition& mode : present_) mode.cell().training = mode.before;
  }

 private:
  Row<ModeCondition> present_;
};

}}  // namespace weft::detail::capturing::WEFT_CONFIG
