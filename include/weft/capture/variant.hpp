// One program for many lengths of input. Lengths that launch the same kernels on the same buffers differ only in some
// words of the arguments, so a length costs a few additions, and no plan or memory of its own.
#pragma once

#include "weft/capture/program.hpp"

namespace weft::detail::capturing { inline namespace WEFT_CONFIG {

// Lengths are given by their `drop` below that of the first graph, which is the longest.
class Variant {
 public:
  // `slots` says which tensor each buffer outside the plan is.
  Variant(Graph graph, MemoryPlan memory, Row<Index> given_slots, Index longest)
      : main(graph, memory, false),
        setup(graph, memory, true),
        slots(std::move(given_slots)),
        kept_bytes(memory.kept_bytes),
        block_bytes(memory.block_bytes),
        lengths(1, longest),
        graph_(std::move(graph)),
        memory_(std::move(memory)),
        length_(longest) {}

  // Serves a shorter length too, if its graph is alike. Nothing must have been bound yet.
  bool absorb(const Graph& graph, const Row<Index>& other_slots, Index length) {
    if (other_slots != slots || !is_alike(graph) || Program(graph, memory_, true).image() != setup.image())
      return false;
    const Program shorter(graph, memory_, false);
    const auto drop = static_cast<std::uintptr_t>(lengths[0] - length);
    const auto change_at = [&](std::size_t place) {
      return word_at(shorter.image().data() + place) - word_at(main.image().data() + place);
    };

    // A word that has kept to a straight line and now leaves it needs a table. A program of its own may be smaller.
    Row<Patch> merged;
    std::size_t new_tables = 0;
    Index known = 0;
    for (std::size_t place = 0; place < main.image().size(); place += sizeof(std::uintptr_t)) {
      const bool is_known = known < patches_.count() && patches_[known].place == place;
      if (is_known) {
        new_tables += patches_[known].table.empty() && patches_[known].slope * drop != change_at(place) ? 1U : 0U;
        ++known;
      } else if (change_at(place) != 0) {
        const bool sets_slope = drop == 1;
        merged.push_back({place, sets_slope ? change_at(place) : 0});
        new_tables += sets_slope ? 0 : 1;
      }
    }
    if (new_tables * drop * sizeof(std::uintptr_t) > main.image().size()) return false;

    for (Patch& patch : merged) patches_.push_back(std::move(patch));
    if (!merged.empty()) sort_row(patches_, [](const Patch& a, const Patch& b) { return a.place < b.place; });
    for (Patch& patch : patches_) {
      if (patch.table.empty() && patch.slope * drop == change_at(patch.place)) continue;
      while (patch.table.size() < drop) patch.table.push_back(patch.slope * patch.table.size());
      patch.table.push_back(change_at(patch.place));
    }
    lengths.push_back(length);
    return true;
  }

  // Frees what only `absorb` needs.
  void seal() {
    graph_ = {};
    memory_ = {};
  }

  // It must be one of `lengths`.
  void set_length(Index length) {
    if (length == length_) return;
    for (const Patch& patch : patches_)
      main.add(patch.place, patch.at(lengths[0] - length) - patch.at(lengths[0] - length_));
    length_ = length;
  }

  Program main;   // the reader's
  Program setup;  // the publisher's
  Row<Index> slots;
  std::size_t kept_bytes;
  std::size_t block_bytes;
  Row<Index> lengths;  // falling
  std::size_t kept_offset = 0;
  const std::byte* bank = nullptr;  // that `main` is bound to

 private:
  // How one word differs from the longest length's. Words wrap, so a change may be negative.
  struct Patch {
    std::size_t place;
    std::uintptr_t slope;
    Row<std::uintptr_t> table{};  // by drop, or empty where the slope says it all

    std::uintptr_t at(Index drop) const {
      return table.empty() ? slope * static_cast<std::uintptr_t>(drop) : table[drop];
    }
  };

  bool is_alike(const Graph& graph) const {
    if (graph.launches.size() != graph_.launches.size() || graph.buffers.size() != graph_.buffers.size()) return false;
    for (Index at = 0; at < graph.launches.count(); ++at) {
      const Launch& a = graph_.launches[at];
      const Launch& b = graph.launches[at];
      if (a.run != b.run || a.type != b.type || a.once != b.once || a.device != b.device ||
          a.arguments.size() != b.arguments.size() || a.operands.size() != b.operands.size()) {
        return false;
      }
      for (Index i = 0; i < a.operands.count(); ++i) {
        const Operand& x = a.operands[i];
        const Operand& y = b.operands[i];
        if (x.place != y.place || x.buffer != y.buffer || x.writes != y.writes) return false;
        const Buffer& room = graph_.buffers[x.buffer];
        if (graph.buffers[y.buffer].bytes > room.bytes || graph.buffers[y.buffer].home != room.home) return false;
      }
    }
    return true;
  }

  Graph graph_;
  MemoryPlan memory_;
  Row<Patch> patches_;  // by place
  Index length_;
};

}}  // namespace weft::detail::capturing::WEFT_CONFIG
