// A merge sort of integer keys. One task owns each line.
#pragma once

#include "weft/kernels/cpu/parallel.hpp"
#include "weft/kernels/cpu/scratch.hpp"
#include "weft/kernels/cpu/walk.hpp"
#include "weft/kernels/sort.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

template <class Key>
struct Keyed {
  Key key;
  Index place;
};

// Sorts `items`, with `spare` as room for as many again. Returns whichever of the two holds the result.
template <class Key>
Keyed<Key>* merge_sort(Keyed<Key>* items, Keyed<Key>* spare, Index count) {
  for (Index width = 1; width < count; width *= 2) {
    for (Index first = 0; first < count; first += 2 * width) {
      const Index middle = smaller(first + width, count);
      const Index end = smaller(middle + width, count);
      Index left = first;
      Index right = middle;
      Index out = first;
      while (left < middle && right < end) {  // with no branch on the keys, which nothing could predict
        const Index takes_right = items[right].key < items[left].key;
        spare[out++] = items[left + ((right - left) & -takes_right)];
        right += takes_right;
        left += 1 - takes_right;
      }
      while (left < middle) spare[out++] = items[left++];
      while (right < end) spare[out++] = items[right++];
    }
    Keyed<Key>* const merged = spare;
    spare = items;
    items = merged;
  }
  return items;
}

// `memory` holds twice `room` items. Whenever the room is full, all but the best `kept` are dropped, and from then
// on only an element that beats the last of those enters. That makes n log k for the first k of n.
template <class T>
void sort_line(const Sort<T>& kernel, const T* x, std::int64_t* places, Keyed<SortKey<T>>* memory, Index room) {
  using Key = SortKey<T>;
  const Key flip = kernel.descending ? ~Key{0} : 0;
  Keyed<Key>* items = memory;
  Index count = 0;
  const auto settle = [&] {
    items = merge_sort(items, items == memory ? memory + room : memory, count);
    count = kernel.kept;
  };
  Index at = 0;
  for (; at < room; ++at) items[count++] = {static_cast<Key>(sort_key(x[at * kernel.x_step]) ^ flip), at};
  settle();
  while (at < kernel.size) {
    const Key limit = items[kernel.kept - 1].key;
    for (; at < kernel.size && count < room; ++at) {
      const Key key = sort_key(x[at * kernel.x_step]) ^ flip;
      if (key < limit) items[count++] = {key, at};
    }
    settle();
  }
  for (Index i = 0; i < kernel.kept; ++i) places[i * kernel.places_step] = items[i].place;
}

template <class T>
void run(const Sort<T>& kernel, Context& context) {
  const Index lines = product(kernel.lines.extents);
  if (lines == 0 || kernel.kept == 0) return;
  constexpr Index passes = 4;  // an element costs at least this many times what it costs to gather
  Team team = team_for(context, Gate::indexing, smaller(lines * kernel.size, highest<Index> / passes) * passes);
  team.workers = static_cast<int>(smaller<Index>(team.workers, lines));
  const Index room = smaller(kernel.size, 2 * kernel.kept + 4);
  const Scratch<Keyed<SortKey<T>>> scratch(context, 2 * room, team.workers);
  if (!scratch) return;
  for_each_range(context, team, Cap::indexing_rows, lines, 1, [&](Index begin, Index end, int worker) {
    for_each_run(kernel.lines, begin, end, [&](const Index* offsets, Index length) {
      for (Index i = 0; i < length; ++i) {
        sort_line(kernel, kernel.x + offsets[0] + i * kernel.lines.strides[0].back(),
                  kernel.places + offsets[1] + i * kernel.lines.strides[1].back(), scratch.data(worker), room);
      }
    });
  });
}

}}  // namespace weft::detail::kernels::WEFT_ISA
