// Places a graph's temporaries and scratch space in one block, so that those which are never alive together share
// bytes.
#pragma once

#include "weft/capture/graph.hpp"

namespace weft::detail::capturing { inline namespace WEFT_CONFIG {

// Bytes that are needed from one launch to another, both included.
struct Lifetime {
  Index first, last;
  std::size_t bytes;
  std::size_t* offset;  // where the answer goes

  std::size_t end() const { return *offset + bytes; }
  bool spans(Index moment) const { return first <= moment && moment <= last; }
};

inline std::size_t end_of(const Row<Lifetime>& lives) {
  std::size_t end = 0;
  for (const Lifetime& life : lives) end = larger(end, life.end());
  return end;
}

// Those that are alive at the launch `moment` first, and otherwise the largest first. Each goes in the tightest gap
// among those that it meets in time. It takes quadratic time, and gives the bytes that all need.
inline std::size_t place_by_size(Row<Lifetime>& lives, Index moment) {
  sort_row(lives, [&](const Lifetime& a, const Lifetime& b) {
    if (a.spans(moment) != b.spans(moment)) return a.spans(moment);
    return a.bytes != b.bytes ? a.bytes > b.bytes : a.first < b.first;
  });
  Row<const Lifetime*> placed;  // by offset
  for (const Lifetime& life : lives) {
    std::size_t free_from = 0;
    std::size_t tightest = highest<std::size_t>;
    for (const Lifetime* other : placed) {
      if (other->last < life.first || life.last < other->first) continue;
      if (*other->offset >= free_from + life.bytes && *other->offset - free_from < tightest) {
        tightest = *other->offset - free_from;
        *life.offset = free_from;
      }
      free_from = larger(free_from, other->end());
    }
    if (tightest == highest<std::size_t>) *life.offset = free_from;
    Index at = placed.count();
    while (at > 0 && *placed[at - 1]->offset > *life.offset) --at;
    placed.insert(placed.begin() + at, &life);
  }
  return end_of(lives);
}

// As an allocator would: in the order of the launches, each in the tightest hole. It is for graphs too long to search.
inline void place_in_order(Row<Lifetime>& lives) {
  struct Hole {
    std::size_t first, end;
  };
  sort_row(lives, [](const Lifetime& a, const Lifetime& b) {
    return a.first != b.first ? a.first < b.first : a.bytes > b.bytes;
  });
  Row<const Lifetime*> ending;
  for (const Lifetime& life : lives) ending.push_back(&life);
  sort_row(ending, [](const Lifetime* a, const Lifetime* b) { return a->last < b->last; });
  Row<Hole> holes(1, {0, highest<std::size_t>});  // by offset
  for (Index ended = 0; const Lifetime& life : lives) {
    for (; ending[ended]->last < life.first; ++ended) {
      const Hole freed{*ending[ended]->offset, ending[ended]->end()};
      Index at = holes.count() - 1;
      while (at > 0 && holes[at - 1].first > freed.first) --at;
      if (holes[at].first != freed.end) holes.insert(holes.begin() + at, freed);
      holes[at].first = freed.first;
      if (at == 0 || holes[at - 1].end != freed.first) continue;
      holes[at - 1].end = holes[at].end;
      holes.erase(holes.begin() + at);
    }
    const auto room = [&](Index at) { return holes[at].end - holes[at].first; };
    Index best = holes.count() - 1;
    for (Index at = best - 1; at >= 0 && room(best) != life.bytes; --at) {
      if (room(at) >= life.bytes && room(at) < room(best)) best = at;
    }
    *life.offset = std::exchange(holes[best].first, holes[best].first + life.bytes);
    if (room(best) == 0) holes.erase(holes.begin() + best);
  }
}

struct MemoryPlan {
  // A region is memory whose address a replay is given: these two, and then one for each of `outside`.
  static constexpr Index block = 0;  // its bytes mean nothing between steps
  static constexpr Index kept = 1;   // what the launches that run once have written
  static constexpr Index first_outside = 2;

  struct Place {
    Index region = -1;  // for a buffer that no launch touches
    std::size_t offset = 0;
  };

  Row<Place> places;         // for each buffer
  Row<std::size_t> scratch;  // for each launch, an offset in the block
  Row<Index> outside;        // the buffers that are used and not temporary
  std::size_t block_bytes = 0;
  std::size_t kept_bytes = 0;
  std::size_t live_bytes = 0;  // the most of the block that is needed at once, which no plan can beat

  MemoryPlan() = default;

  explicit MemoryPlan(const Graph& graph, std::size_t alignment = 64)
      : places(graph.buffers.count()), scratch(graph.launches.count()) {
    Row<Lifetime> lives = find_lifetimes(graph, alignment);
    Row<std::size_t> changes(graph.launches.count() + 1);
    for (const Lifetime& life : lives) {
      changes[life.first] += life.bytes;
      changes[life.last + 1] -= life.bytes;
    }
    Index fullest = 0;
    std::size_t alive = 0;
    for (Index at = 0; at < changes.count(); ++at) {
      alive += changes[at];
      if (alive > live_bytes) live_bytes = alive, fullest = at;
    }

    // Where size alone leaves gaps, packing the fullest moment first often leaves none.
    constexpr Index most_for_search = 8192, never = -1;
    if (lives.count() > most_for_search) {
      place_in_order(lives);
    } else if (const std::size_t first_try = place_by_size(lives, never);
               first_try > live_bytes && place_by_size(lives, fullest) > first_try) {
      place_by_size(lives, never);
    }
    block_bytes = end_of(lives);
  }

 private:
  Row<Lifetime> find_lifetimes(const Graph& graph, std::size_t alignment) {
    Row<Lifetime> lives;
    Row<Index> life_of(graph.buffers.count());
    for (Index at = 0; at < graph.launches.count(); ++at) {
      const Launch& launch = graph.launches[at];
      if (!launch.once && launch.scratch_bytes != 0) {
        lives.push_back({at, at, aligned(launch.scratch_bytes, alignment), &scratch[at]});
      }
      for (const Operand& operand : launch.operands) {
        const Buffer& buffer = graph.buffers[operand.buffer];
        const std::size_t bytes = aligned(larger<std::size_t>(buffer.bytes, 1), alignment);
        Place& place = places[operand.buffer];
        if (place.region < 0 && buffer.home != Home::temporary) {
          place.region = first_outside + outside.count();
          outside.push_back(operand.buffer);
        } else if (place.region < 0 && launch.once) {
          place = {kept, std::exchange(kept_bytes, kept_bytes + bytes)};
        } else if (place.region < 0) {
          place.region = block;
          life_of[operand.buffer] = lives.count();
          lives.push_back({at, at, bytes, &place.offset});
        }
        if (place.region != block) continue;
        Lifetime& life = lives[life_of[operand.buffer]];
        if (!launch.is<Port>()) {
          life.last = larger(life.last, at);
        } else if (operand.writes) {
          life.first = 0;
        } else {
          life.last = graph.launches.count() - 1;
        }
      }
    }
    return lives;
  }
};

}}  // namespace weft::detail::capturing::WEFT_CONFIG
