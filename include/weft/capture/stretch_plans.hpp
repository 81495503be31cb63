// The plans of a captured function: one for each stretch that its calls have held.
#pragma once

#include "weft/capture/entries.hpp"
#include "weft/capture/replay.hpp"
#include "weft/capture/stretch.hpp"

namespace weft::detail::capturing { inline namespace WEFT_CONFIG {

// Runs a graph as the plain step would have, and notes each launch's scratch space in it.
class OneByOne {
 public:
  explicit OneByOne(Graph& graph) : graph_(graph), last_uses_(graph.buffers.count()) {
    temporaries_.resize(graph.buffers.count());
    for (const Launch& launch : graph.launches) {
      for (const Operand& operand : launch.operands) last_uses_[operand.buffer] = &launch;
    }
  }

  // False after an error.
  bool run() {
    for (Launch& launch : graph_.launches) {
      if (!place(launch) || !run(launch)) return false;
      for (const Operand& operand : launch.operands) {
        if (last_uses_[operand.buffer] == &launch) temporaries_[operand.buffer] = {};
      }
    }
    return true;
  }

 private:
  bool place(const Launch& launch) {
    arguments_.clear();
    arguments_.append(launch.arguments.begin(), launch.arguments.end());
    for (const Operand& operand : launch.operands) {
      const Buffer& buffer = graph_.buffers[operand.buffer];
      Block& block = temporaries_[operand.buffer];
      if (buffer.memory == nullptr && block.data() == nullptr) {
        block = Block(graph_.device, Pages::ordinary);
        if (!block.reserve(launch.op, buffer.bytes)) return false;
      }
      const std::byte* memory = buffer.memory != nullptr ? buffer.memory : block.data();
      set_word(arguments_.data() + operand.place, address_of(memory) + operand.offset);
    }
    return true;
  }

  bool run(Launch& launch) {
    return run_alone({launch.type, launch.run, launch.op, arguments_.data(), graph_.device, launch.module},
                     launch.scratch_bytes);
  }

  Graph& graph_;
  Row<Block> temporaries_;
  Row<const Launch*> last_uses_;
  Row<std::byte> arguments_;
};

class StretchPlans {
 public:
  explicit StretchPlans(Index most_calls) : most_calls_(most_calls) {}

  void start_call() {
    ++clock_;
    call_ = {};
  }

  // Runs the launches, by their plan if they have one. False after an error.
  bool run(Stretch& stretch) {
    const Row<std::byte>& key = stretch.key();
    for (Index at = entries_.count() - 1; at >= 0; --at) {
      if (entries_[at].key == key) return replay(entries_[at], stretch);
    }
    return record(key, stretch);
  }

  // For a launch that was not held.
  void count_launch() { ++call_.launches; }

  void finish_call() {
    if (!call_.has_recorded && !call_.has_replayed) return;
    ++(call_.has_recorded ? stats_.recordings : stats_.replays);
    recordings_in_a_row_ = call_.has_recorded ? recordings_in_a_row_ + 1 : 0;
    stats_.launches = call_.launches;
    stats_.planned_bytes = call_.block_bytes + call_.kept_bytes;
    stats_.live_bytes = call_.live_bytes + call_.kept_bytes;
    if (call_.has_recorded) make_room();
  }

  CaptureStats stats() const {
    CaptureStats all = stats_;
    all.plans = last_calls().count();
    return all;
  }

  void clear() {
    entries_.clear();
    blocks_.clear();
    recordings_in_a_row_ = 0;
  }

 private:
  // Past this, the function is likely to do something new in every call, so a stretch is planned only when it returns.
  static constexpr Index most_eager_recordings = 4;

  struct Entry {
    Row<std::byte> key;
    DeviceRef device;
    Index last_call;
    Row<std::size_t> scratch_bytes{};  // of each launch
    Row<const std::byte*> fixed{};     // for each buffer, where the replay takes it to lie, or null if it may move
    Boxed replay{};
  };

  struct Call {
    bool has_recorded = false;
    bool has_replayed = false;
    Index launches = 0;
    std::size_t block_bytes = 0;
    std::size_t kept_bytes = 0;
    std::size_t live_bytes = 0;
  };

  WEFT_COLD bool record(const Row<std::byte>& key, const Stretch& stretch) {
    call_.has_recorded = true;
    Graph graph = stretch.graph();
    if (!OneByOne(graph).run()) return false;
    Entry& entry = entries_.emplace_back(Entry{key, DeviceRef(graph.device), clock_});
    for (const Launch& launch : graph.launches) entry.scratch_bytes.push_back(launch.scratch_bytes);
    // A queued replay copies what moves, so there a tensor from outside is taken to stay until it is seen elsewhere.
    const bool is_queued = graph.device->queues_work();
    for (const Buffer& buffer : graph.buffers)
      entry.fixed.push_back(buffer.steady || (is_queued && buffer.home == Home::external) ? buffer.memory : nullptr);
    if (recordings_in_a_row_ >= most_eager_recordings) return true;
    Replay& replay = plan(entry, stretch, graph);
    replay.try_reserve(blocks_.on(graph.device));
    describe(replay);
    return true;
  }

  WEFT_COLD static Replay& plan(Entry& entry, const Stretch& stretch, Graph& graph) {
    for (Index at = 0; at < graph.launches.count(); ++at) graph.launches[at].scratch_bytes = entry.scratch_bytes[at];
    Row<Transfer> moving;
    for (Index at = 0; at < graph.buffers.count(); ++at) {
      const Stretch::Use& use = stretch.uses()[at];
      if (entry.fixed[at] != use.memory) entry.fixed[at] = nullptr;
      if (entry.fixed[at] == nullptr && use.home() != Home::temporary)
        moving.push_back({at, at, !use.is_new, use.is_written});
    }
    entry.replay = Boxed(new Replay(graph, std::move(moving)));
    return *entry.replay.get<Replay>();
  }

  bool replay(Entry& entry, const Stretch& stretch) {
    const Row<Stretch::Use>& uses = stretch.uses();
    entry.last_call = clock_;
    Replay* replay = entry.replay.get<Replay>();
    for (Index at = 0; at < uses.count(); ++at) {
      if (entry.fixed[at] != nullptr && entry.fixed[at] != uses[at].memory) replay = nullptr;
    }
    if (replay == nullptr) {
      Graph graph = stretch.graph();
      replay = &plan(entry, stretch, graph);
    }
    Block& block = blocks_.on(stretch.device());
    if (!replay->try_reserve(block)) {
      Graph graph = stretch.graph();
      return OneByOne(graph).run();
    }
    call_.has_replayed = true;
    describe(*replay);
    for (Transfer& transfer : replay->transfers) transfer.memory = uses[transfer.buffer].memory;
    return replay->refresh_constants([&](Index buffer) { return uses[buffer].version; }) && replay->run(block);
  }

  void describe(const Replay& replay) {
    call_.launches += replay.launch_count();
    call_.block_bytes = larger(call_.block_bytes, replay.block_bytes);
    call_.live_bytes = larger(call_.live_bytes, replay.live_bytes);
    call_.kept_bytes += replay.kept_bytes;
  }

  // The stretches that one call was the last to use count as one plan. The latest comes first.
  Row<Index> last_calls() const {
    Row<Index> all;
    for (const Entry& entry : entries_) all.push_back(entry.last_call);
    sort_row(all, [](Index a, Index b) { return a > b; });
    Row<Index> distinct;
    for (const Index call : all) {
      if (distinct.empty() || distinct.back() != call) distinct.push_back(call);
    }
    return distinct;
  }

  WEFT_COLD void make_room() {
    const Row<Index> calls = last_calls();
    if (calls.count() <= most_calls_) return;
    Row<Entry> kept;
    for (Entry& entry : entries_) {
      if (entry.last_call > calls[most_calls_]) kept.push_back(std::move(entry));
    }
    entries_ = std::move(kept);
    blocks_.keep_only([&](const DeviceState* device) {
      bool is_used = false;
      for (const Entry& entry : entries_) is_used = is_used || entry.device.get() == device;
      return is_used;
    });
  }

  Index most_calls_;
  SharedBlocks blocks_;
  Row<Entry> entries_;
  Index clock_ = 0;
  Index recordings_in_a_row_ = 0;
  Call call_;
  CaptureStats stats_;
};

}}  // namespace weft::detail::capturing::WEFT_CONFIG
