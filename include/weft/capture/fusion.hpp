// Joins each elementwise launch to the launch that it waits for, so that it runs on each block of that one's result
// while the block is in the cache. Every kernel still does its own arithmetic and rounding, so no bit changes.
//
// The links of a chain take turns on a block, and blocks run in any order. So wherever one link writes a buffer that
// another touches, both must be in step: position p of their walks is element p from the same pointer.
#pragma once

#include "weft/capture/weight_packing.hpp"

namespace weft::detail::capturing { inline namespace WEFT_CONFIG {

// What a launch's kernel says of how it fuses, and the size of its result. It can be in no chain where that is 0.
struct LinkFacts : kernels::Fusing {
  std::uintptr_t address = 0;  // of the result
  Index count = 0;

  explicit LinkFacts(const Launch& launch) {
    if (launch.type->fusing == nullptr || launch.type->checks || launch.device != nullptr) return;
    Fusing::operator=(launch.type->fusing(launch.arguments.data()));
    if (result == nullptr || (address = word_at(result)) == 0) return;
    struct Finder final : kernels::BufferVisitor {
      const void* wanted = nullptr;
      Index found = 0;

      void visit(const void* each, Index bytes, bool /*writes*/) override { found = each == wanted ? bytes : found; }
    } finder;
    finder.wanted = result;
    launch.type->buffers(launch.arguments.data(), finder);
    count = finder.found / static_cast<Index>(element_size);
  }
};

class Fuser {
 public:
  explicit Fuser(Graph& graph) : graph_(graph), uses_(graph.buffers.count()) {
    for (Index at = 0; at < graph.launches.count(); ++at) {
      for (const Operand& operand : graph.launches[at].operands) uses_[operand.buffer].last_launch = at;
    }
  }

  void fuse() {
    WeightPacking packing(graph_);
    for (Index at = 0; at < graph_.launches.count(); ++at) {
      const std::byte* const packed = packing.packed_for(at, [&](Launch packer) {
        uses_.resize(graph_.buffers.count());
        start_group(std::move(packer), nullptr);
      });
      Launch& launch = graph_.launches[at];
      follow_moves(launch);
      if (!join_group(launch, at)) start_group(std::move(launch), packed);
    }
    graph_.launches.clear();
    for (Group& group : groups_) graph_.launches.push_back(launch_of(group));
  }

 private:
  // How far a launch may move up, since its result then lives longer.
  static constexpr Index reach = 8;

  struct Use {
    Index last_launch = -1;  // among the recorded ones
    Index written_by = -1;   // the last group so far
    Index touched_by = -1;
    Index moved_to = -1;  // the buffer that stands in for this one
  };

  struct Touch {
    Operand operand;
    bool in_step;
    bool fills;  // it writes the whole buffer
  };

  struct Group {
    LinkFacts first;
    const std::byte* packed;
    Row<Launch> links{};
    Row<Touch> touches{};
  };

  void follow_moves(Launch& launch) const {
    for (Operand& operand : launch.operands) {
      if (uses_[operand.buffer].moved_to < 0) continue;
      operand.buffer = uses_[operand.buffer].moved_to;
      set_word(launch.arguments.data() + operand.place, graph_.buffers[operand.buffer].address + operand.offset);
    }
  }

  Row<Touch> touches_of(const Launch& launch, const LinkFacts& facts) const {
    Row<Touch> touches;
    if (facts.count == 0) return touches;
    for (const Operand& operand : launch.operands) {
      const Buffer& buffer = graph_.buffers[operand.buffer];
      const bool is_result = buffer.address + operand.offset == facts.address;
      const bool is_whole = static_cast<std::size_t>(facts.count) * facts.element_size == buffer.bytes;
      const bool in_step = facts.elementwise ? (facts.in_step >> touches.size() & 1U) != 0 : is_result;
      touches.push_back({operand, in_step, operand.writes && is_result && is_whole});
    }
    return touches;
  }

  void add_link(Index number, Launch launch, const LinkFacts& facts) {
    Group& group = groups_[number];
    for (const Touch& touch : touches_of(launch, facts)) group.touches.push_back(touch);
    for (const Operand& operand : launch.operands) {
      Use& use = uses_[operand.buffer];
      use.touched_by = larger(use.touched_by, number);
      if (operand.writes) use.written_by = number;
    }
    if (launch.type->checks) last_check_ = number;
    group.links.push_back(std::move(launch));
  }

  void start_group(Launch launch, const std::byte* packed) {
    const LinkFacts facts(launch);
    groups_.push_back({facts, packed});
    add_link(groups_.count() - 1, std::move(launch), facts);
  }

  // The last group that the launch may not run before. A replay stops at a fault, so that goes for its effects too.
  Index awaited_group(const Launch& launch) const {
    Index last = -1;
    for (const Operand& operand : launch.operands) {
      const Use& use = uses_[operand.buffer];
      last = larger(last, operand.writes ? use.touched_by : use.written_by);
      if (operand.writes && graph_.buffers[operand.buffer].home != Home::temporary) last = larger(last, last_check_);
    }
    return last;
  }

  static bool fits(const Group& group, const LinkFacts& facts, const Row<Touch>& touches) {
    if (group.first.count != facts.count || group.links.count() == Chain::most_links) return false;
    for (const Touch& own : touches) {
      for (const Touch& other : group.touches) {
        if (own.operand.buffer != other.operand.buffer || !(own.operand.writes || other.operand.writes)) continue;
        if (!own.in_step || !other.in_step || own.operand.offset != other.operand.offset) return false;
      }
    }
    return true;
  }

  bool join_group(Launch& launch, Index at) {
    const LinkFacts facts(launch);
    if (facts.count == 0 || !facts.elementwise || groups_.empty()) return false;
    const Row<Touch> touches = touches_of(launch, facts);
    const Index last = groups_.count() - 1;
    Index number = awaited_group(launch);
    if (number < larger<Index>(last - reach, 0) || !fits(groups_[number], facts, touches)) {
      // In a * b + c * d, the second product waits for nothing, and the sum can follow both only if it joins the first.
      const bool is_large = facts.count >= kernels::followed_block;
      if (!is_large || !groups_[last].first.elementwise || !fits(groups_[last], facts, touches)) return false;
      number = last;
    }
    reuse_spent_buffer(number, launch, touches.back(), at);
    const LinkFacts moved(launch);
    add_link(number, std::move(launch), moved);
    return true;
  }

  // Writes a new result over one of the chain's own that nothing reads any more, so that only one goes to memory.
  void reuse_spent_buffer(Index number, Launch& launch, const Touch& result, Index at) {
    const Buffer& wanted = graph_.buffers[result.operand.buffer];
    Use& use = uses_[result.operand.buffer];
    if (!result.fills || wanted.home != Home::temporary || use.touched_by >= 0) return;
    for (const Touch& touch : groups_[number].touches) {
      const Buffer& buffer = graph_.buffers[touch.operand.buffer];
      Use& spent = uses_[touch.operand.buffer];
      if (!touch.fills || buffer.home != Home::temporary || buffer.bytes != wanted.bytes) continue;
      if (spent.last_launch > at || spent.touched_by != number) continue;
      spent.last_launch = use.last_launch;
      use.moved_to = touch.operand.buffer;
      return follow_moves(launch);
    }
  }

  // The place of an input that the chain reads in step and has not made, or 0. It is likely to be in no cache.
  std::size_t cold_input(const Group& group, const Chain& chain) const {
    const Touch* touch = group.touches.data() + group.links[0].operands.size();
    for (Index link = 1; link < chain.count; ++link) {
      for (const Operand& operand : group.links[link].operands) {
        bool is_cold = touch++->in_step && graph_.buffers[operand.buffer].bytes >=
                                               static_cast<std::size_t>(group.first.count) * group.first.element_size;
        for (const Touch* before = group.touches.data(); before != touch; ++before)
          is_cold = is_cold && !(before->operand.writes && before->operand.buffer == operand.buffer);
        if (is_cold) return chain.links[link].start + operand.place;
      }
    }
    return 0;
  }

  // A norm, bounds, or a norm and then bounds, each written over the first link's result.
  static void find_ending(const Group& group, Chain& chain) {
    using Part = kernels::Fusing::Part;
    Part last = Part::none;
    for (Index link = 1; link < chain.count; ++link) {
      const LinkFacts facts(group.links[link]);
      if (facts.part == Part::norm) chain.norms |= 1U << link;
      if (link != chain.ending_links + 1 || facts.part <= last) continue;
      if (!facts.in_place || facts.address != group.first.address) continue;
      chain.ending_links = link;
      last = facts.part;
      if (last == Part::bounds) chain.low = facts.low, chain.high = facts.high;
    }
  }

  Launch launch_of(Group& group) const {
    Launch& first = group.links[0];
    if (group.links.count() == 1 && group.packed == nullptr) return std::move(first);
    Launch launch{&kernel_type<Chain>, Chain::run, first.op, Row<std::byte>(sizeof(Chain))};
    Chain chain{group.packed, 0, 0, {}};
    for (const Launch& link : group.links) chain.links[chain.count++] = append_link(launch.arguments, link);
    find_ending(group, chain);
    chain.fetched_place = cold_input(group, chain);
    WEFT_LIBC(memcpy)(launch.arguments.data(), &chain, sizeof chain);
    for (const Launch& link : group.links) launch.scratch_bytes = larger(launch.scratch_bytes, link.scratch_bytes);
    launch.module = first.module;
    graph_.find_operands(launch);
    return launch;
  }

  Graph& graph_;
  Row<Use> uses_;  // for each buffer
  Row<Group> groups_;
  Index last_check_ = -1;
};

// For a graph that runs on the CPU.
inline void fuse(Graph& graph) { Fuser(graph).fuse(); }

}}  // namespace weft::detail::capturing::WEFT_CONFIG
