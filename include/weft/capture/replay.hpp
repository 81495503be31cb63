// A graph that is optimized, placed in memory, and ready to run on the CPU or a GPU.
#pragma once

#include "weft/capture/device_graph.hpp"
#include "weft/capture/optimize.hpp"

namespace weft::detail::capturing { inline namespace WEFT_CONFIG {

class Replay {
 public:
  // `moving` are the buffers that lie elsewhere in each run. Any other that is not temporary stays where it lay.
  WEFT_COLD Replay(Graph& graph, Row<Transfer> moving) : device_(graph.device), kept_(device_) {
    const DeviceQueue* queue = device_ != nullptr ? device_->kind.queue : nullptr;
    queue != nullptr ? drop_dead_work(graph) : optimize(graph);
    if (queue != nullptr) stage(graph, moving, queue->alignment);
    const MemoryPlan memory(graph, queue != nullptr ? queue->alignment : 64);
    main_ = Program(graph, memory, false);
    setup_ = Program(graph, memory, true);
    block_bytes = memory.block_bytes;
    kept_bytes = memory.kept_bytes;
    live_bytes = memory.live_bytes;
    for (Transfer& transfer : moving) {
      if (queue == nullptr) transfer.region = memory.places[transfer.buffer].region;
      if (memory.places[transfer.buffer].region >= 0) transfers.push_back(transfer);
    }
    for (Index at = 0; at < graph.buffers.count(); ++at) {
      const Index region = memory.places[at].region;
      if (graph.buffers[at].home != Home::external || region < 0) continue;
      main_.bind(region, graph.buffers[at].memory);
      setup_.bind(region, graph.buffers[at].memory);
      if (setup_.uses(region)) weights_.push_back({at, 0});
    }
  }

  // False if there is no room.
  bool try_reserve(Block& block) { return block.try_reserve(block_bytes) && kept_.try_reserve(kept_bytes); }

  // Redoes the work that depends on weights alone, if `version_of(buffer)` has changed for one. False after an error.
  template <class VersionOf>
  bool refresh_constants(const VersionOf& version_of) {
    for (Weight& weight : weights_) {
      const std::uint32_t version = version_of(weight.buffer);
      has_constants_ = std::exchange(weight.version, version) == version && has_constants_;
    }
    if (has_constants_ || setup_.launch_count() == 0) return true;
    if (!kept_.reserve(op, kept_bytes)) return false;
    main_.bind(MemoryPlan::kept, kept_.data());
    setup_.bind(MemoryPlan::kept, kept_.data());
    return has_constants_ = setup_.run_on(*device_, nullptr);
  }

  // The block must be reserved, the constants fresh, and each transfer's memory set. False after an error.
  WEFT_NOINLINE bool run(const Block& block) {
    main_.bind(MemoryPlan::block, block.data());
    for (const Transfer& transfer : transfers) {
      if (transfer.region >= 0) main_.bind(transfer.region, transfer.memory);
    }
    if (main_.launch_count() == 0) return true;
    if (device_->queues_work()) return device_graph_.run(*device_, main_, block.data(), transfers);
    return main_.run_on(*device_, block.data());
  }

  DeviceState* device() const { return device_; }
  Index launch_count() const { return main_.launch_count(); }

  static constexpr const char* op = "capture";

  Row<Transfer> transfers;  // those that a launch uses
  std::size_t block_bytes = 0;
  std::size_t kept_bytes = 0;
  std::size_t live_bytes = 0;

 private:
  struct Weight {
    Index buffer;
    std::uint32_t version;
  };

  DeviceState* device_;
  Program main_;
  Program setup_;  // runs when a weight has changed
  Block kept_;
  DeviceGraph device_graph_;
  Row<Weight> weights_;
  bool has_constants_ = false;
};

// Replays never run at once, so those of one function on one device share a block.
class SharedBlocks {
 public:
  Block& on(DeviceState* device) {
    for (Block& block : blocks_) {
      if (block.device() == device) return block;
    }
    return blocks_.emplace_back(device);
  }

  template <class IsUsed>
  void keep_only(const IsUsed& is_used) {
    for (Index at = blocks_.count() - 1; at >= 0; --at) {
      if (!is_used(blocks_[at].device())) blocks_.erase(blocks_.begin() + at);
    }
  }

  void clear() { blocks_.clear(); }

 private:
  Row<Block> blocks_;
};

}}  // namespace weft::detail::capturing::WEFT_CONFIG
