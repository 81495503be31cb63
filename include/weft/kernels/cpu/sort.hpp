// Stable sorts of integer keys. One task owns each line.
#pragma once

#include "weft/kernels/cpu/math/basic.hpp"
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

// The same by one byte of the key after another, which is quicker for many items.
template <class Key>
Keyed<Key>* radix_sort(Keyed<Key>* items, Keyed<Key>* spare, Index count) {
  for (unsigned shift = 0; shift < 8 * sizeof(Key); shift += 8) {
    Index starts[256]{};
    for (Index i = 0; i < count; ++i) ++starts[items[i].key >> shift & 255U];
    if (starts[items[0].key >> shift & 255U] == count) continue;
    for (Index total = 0; Index & start : starts) total += start, start = total - start;
    for (Index i = 0; i < count; ++i) spare[starts[items[i].key >> shift & 255U]++] = items[i];
    Keyed<Key>* const sorted = spare;
    spare = items;
    items = sorted;
  }
  return items;
}

// The same for a few items, each of which counts those that go before it.
template <class Key>
Keyed<Key>* rank_sort(const Keyed<Key>* items, Keyed<Key>* spare, Index count) {
  for (Index i = 0; i < count; ++i) {
    Index rank = 0;
    for (Index j = 0; j < count; ++j)
      rank += Index{items[j].key < items[i].key} | (Index{items[j].key == items[i].key} & Index{j < i});
    spare[rank] = items[i];
  }
  return spare;
}

// How many elements from `x` on surely come no earlier than `last`.
template <class T>
WEFT_INLINE Index count_beaten([[maybe_unused]] const T* x, [[maybe_unused]] Index count, [[maybe_unused]] T last,
                               [[maybe_unused]] bool descending) {
  Index at = 0;
  if constexpr (lanes<T> != 1) {
    while (at + lanes<T> <= count &&
           !any_lane(~(descending ? Pack<T>::load(x + at) <= last : Pack<T>::load(x + at) >= last)))
      at += lanes<T>;
  }
  return at;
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
    Keyed<Key>* const spare = items == memory ? memory + room : memory;
    items = !freestanding && count <= 8                         ? rank_sort(items, spare, count)
            : !freestanding && count >= 32 * Index{sizeof(Key)} ? radix_sort(items, spare, count)
                                                                : merge_sort(items, spare, count);
    count = kernel.kept;
  };
  Index at = 0;
  for (; at < room; ++at) items[count++] = {static_cast<Key>(sort_key(x[at * kernel.x_step]) ^ flip), at};
  settle();
  while (at < kernel.size) {
    const Key limit = items[kernel.kept - 1].key;
    const T last = x[items[kernel.kept - 1].place * kernel.x_step];
    while (at < kernel.size && count < room) {
      if (kernel.x_step == 1) at += count_beaten(x + at, kernel.size - at, last, kernel.descending);
      for (const Index end = smaller(kernel.size, at + 16); at < end && count < room; ++at) {
        const Key key = sort_key(x[at * kernel.x_step]) ^ flip;
        if (key < limit) items[count++] = {key, at};
      }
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
