// The passes over a recorded graph, and their order. None changes a bit of any result.
#pragma once

#include "weft/capture/fusion.hpp"

namespace weft::detail::capturing { inline namespace WEFT_CONFIG {

// Keeps the launches that can fail, and those whose writes reach anything but a temporary.
inline void drop_dead_work(Graph& graph) {
  Row<char> needed;
  for (const Buffer& buffer : graph.buffers) needed.push_back(buffer.home != Home::temporary ? 1 : 0);
  Index first_kept = graph.launches.count();
  for (Index at = graph.launches.count() - 1; at >= 0; --at) {
    Launch& launch = graph.launches[at];
    bool live = launch.type->checks;
    for (const Operand& operand : launch.operands) live = live || (operand.writes && needed[operand.buffer] != 0);
    if (!live) continue;
    for (const Operand& operand : launch.operands) needed[operand.buffer] = 1;
    if (--first_kept != at) graph.launches[first_kept] = std::move(launch);
  }
  graph.launches.erase(graph.launches.begin(), graph.launches.begin() + first_kept);
}

// Marks as `once` the launches that depend on nothing but weights which the step leaves alone. Their results stay
// in memory, so it takes only those that pack weights or write at most `small_bytes`, and what those depend on.
inline void hoist_constants(Graph& graph, std::size_t small_bytes) {
  const Row<Index> writers = graph.writer_counts();
  Row<char> constant;
  for (Index at = 0; at < graph.buffers.count(); ++at) constant.push_back(graph.buffers[at].steady && writers[at] == 0);
  for (Launch& launch : graph.launches) {
    launch.once = !launch.type->checks;
    for (const Operand& operand : launch.operands) {
      const bool is_own = graph.buffers[operand.buffer].home == Home::temporary && writers[operand.buffer] == 1;
      launch.once = launch.once && (operand.writes ? is_own : constant[operand.buffer] != 0);
    }
    for (const Operand& operand : launch.operands) constant[operand.buffer] |= launch.once ? 1 : 0;
  }

  Row<char> wanted(graph.buffers.count());
  for (Index at = graph.launches.count() - 1; at >= 0; --at) {
    Launch& launch = graph.launches[at];
    bool feeds = false;
    std::size_t bytes = 0;
    for (const Operand& operand : launch.operands) {
      if (!operand.writes) continue;
      feeds = feeds || wanted[operand.buffer] != 0;
      bytes += graph.buffers[operand.buffer].bytes;
    }
    launch.once = launch.once && (launch.packs || feeds || bytes <= small_bytes);
    for (const Operand& operand : launch.operands) wanted[operand.buffer] |= launch.once ? 1 : 0;
  }
}

inline constexpr std::size_t small_constant_bytes = 4096;

inline void optimize(Graph& graph, std::size_t small_bytes = small_constant_bytes) {
  drop_dead_work(graph);
  if (graph.tangled || graph.launches.empty()) return;
  fuse(graph);
  hoist_constants(graph, small_bytes);
}

}}  // namespace weft::detail::capturing::WEFT_CONFIG
