#pragma once

#include "weft/kernels/cpu/copy.hpp"
#include "weft/kernels/indexing.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

// False after reporting the first index that is out of range.
WEFT_NOINLINE inline bool check_lookup(const Lookup& lookup, Context& context) {
  const Index count = product(lookup.listed.extents);
  const Index step = lookup.listed.strides[0].back();
  const auto bound = static_cast<std::uint64_t>(lookup.bound);
  const std::int64_t* bad = nullptr;
  if (count == 0) return true;
  for_each_run(lookup.listed, 0, count, [&](const Index* offsets, Index length) {
    const std::int64_t* indices = lookup.indices + offsets[0];
    Index i = 0;
    for (constexpr Index block = 64; !freestanding && step == 1 && i + block <= length; i += block) {
      std::uint64_t signs = 0;  // an index and its distance from the last are both at least 0
      for (Index j = 0; j < block; ++j)
        signs |= static_cast<std::uint64_t>(indices[i + j]) | (bound - 1 - static_cast<std::uint64_t>(indices[i + j]));
      if (signs >> 63U != 0) break;
    }
    for (; i < length && bad == nullptr; ++i) {
      if (static_cast<std::uint64_t>(indices[i * step]) >= bound) bad = indices + i * step;
    }
  });
  if (bad != nullptr) report_bad_index(context, *bad, lookup.bound);
  return bad == nullptr;
}

// Calls `body(block, table, index, length)` with the offsets of each run.
template <class Body>
WEFT_INLINE void for_each_lookup(const Walk<3>& walk, Index begin, Index end, Body body) {
  const Index steps[] = {walk.row_stride(Lookup::block), walk.row_stride(Lookup::table),
                         walk.row_stride(Lookup::index)};
  for_each_panel(walk, begin, end, [&](const Index* offsets, Index rows, Index length) WEFT_INLINE_LAMBDA {
    Index block = offsets[Lookup::block], table = offsets[Lookup::table], index = offsets[Lookup::index];
    for (; rows > 0; --rows, block += steps[0], table += steps[1], index += steps[2]) body(block, table, index, length);
  });
}

template <class T>
void run(const Gather<T>& kernel, Context& context) {
  const Lookup& lookup = kernel.lookup;
  const Index count = product(lookup.walk.extents);
  if (!check_lookup(lookup, context) || count == 0) return;
  const Index row = lookup.walk.extents.back();
  const Index block_step = lookup.walk.strides[Lookup::block].back();
  const Index table_step = lookup.walk.strides[Lookup::table].back();
  const Index index_step = lookup.walk.strides[Lookup::index].back();
  const bool is_plain = lookup.is_plain();
  const auto read = [=, out = kernel.block, in = kernel.table, list = lookup.indices, step = lookup.step,
                     skipped = lookup.skipped](Index in_block, Index in_table, Index in_list,
                                               Index length) WEFT_INLINE_LAMBDA {
    T* block = out + in_block;
    const T* table = in + in_table;
    const std::int64_t* indices = list + in_list;
    if (index_step == 0 && length > 3 && *indices != skipped) {
      return copy_run(block, block_step, table + static_cast<Index>(*indices) * step, table_step, length);
    }
    Index i = 0;
    for (; !freestanding && is_plain && i + 4 <= length; i += 4) {
      WEFT_UNROLL
      for (Index j = 0; j < 4; ++j) block[i + j] = table[indices[i + j]];
    }
    for (; i < length; ++i) {
      const auto place = static_cast<Index>(indices[i * index_step]);
      block[i * block_step] = place == skipped ? T{} : table[i * table_step + place * step];
    }
  };
  const Index unit = count == row ? 1 : row;
  const Team team = team_for(context, lookup.gate, count);
  for_each_range(context, team, lookup.cap, count / unit, 1,
                 [&](Index begin, Index end, int) { for_each_lookup(lookup.walk, begin * unit, end * unit, read); });
}

template <class T>
WEFT_INLINE void deposit(T& target, T value, bool adds) {
  if constexpr (is_real<T>) {
    target = adds ? target + value : value;
  } else if constexpr (std::is_integral_v<T>) {  // unsigned, so that it wraps
    target = adds ? static_cast<T>(static_cast<std::uint64_t>(target) + static_cast<std::uint64_t>(value)) : value;
  } else {
    target = value;
  }
}

template <class T>
WEFT_INLINE void deposit_run(T* to, Index to_step, const T* from, Index from_step, Index length, bool adds) {
  Index at = 0;
  if constexpr (is_real<T>) {
    for (; adds && to_step == 1 && from_step == 1 && at + lanes<T> <= length; at += lanes<T>) {
      (Pack<T>::load(to + at) + Pack<T>::load(from + at)).store(to + at);
    }
  }
  for (; at < length; ++at) deposit(to[at * to_step], from[at * from_step], adds);
}

// For whole rows that share an index. A task owns a range of the table's rows, and looks through all the indices
// for its own, which costs little beside the rows and needs no sort.
template <class T>
void scatter_rows(const Scatter<T>& kernel, Context& context, Team team) {
  const Lookup& lookup = kernel.lookup;
  Walk<3> rows;
  for (int axis = 0; axis + 1 < lookup.walk.extents.size(); ++axis) {
    rows.extents.push_back(lookup.walk.extents[axis]);
    for (int i = 0; i < 3; ++i) rows.strides[i].push_back(lookup.walk.strides[i][axis]);
  }
  const Index index_step = rows.strides[Lookup::index].back();
  for_each_range(context, team, lookup.cap, lookup.bound, 1, [&](Index begin, Index end, int) {
    for_each_run(rows, 0, product(rows.extents), [&](const Index* offsets, Index length) {
      const std::int64_t* indices = lookup.indices + offsets[Lookup::index];
      for (Index i = 0; i < length; ++i) {
        const auto place = static_cast<Index>(indices[i * index_step]);
        if (static_cast<std::size_t>(place - begin) >= static_cast<std::size_t>(end - begin)) continue;
        if (place == lookup.skipped) continue;
        T* to = kernel.table + offsets[Lookup::table] + i * rows.strides[Lookup::table].back() + place * lookup.step;
        const T* from = kernel.block + offsets[Lookup::block] + i * rows.strides[Lookup::block].back();
        deposit_run(to, lookup.walk.strides[Lookup::table].back(), from, lookup.walk.strides[Lookup::block].back(),
                    lookup.walk.extents.back(), kernel.adds);
      }
    });
  });
}

// A task owns a range along `split`, an axis that is not the indexed one. With -1 there is one task.
template <class T>
void scatter_elements(const Scatter<T>& kernel, Context& context, Team team, int split) {
  const Lookup& lookup = kernel.lookup;
  const Index block_step = lookup.walk.strides[Lookup::block].back();
  const Index table_step = lookup.walk.strides[Lookup::table].back();
  const Index index_step = lookup.walk.strides[Lookup::index].back();
  const bool adds_plainly = kernel.adds && lookup.is_plain();
  const Index count = split < 0 ? 1 : lookup.walk.extents[split];
  const Index unit = split + 1 == lookup.walk.extents.size() ? 16 : 1;  // tasks should not share cache lines
  for_each_range(context, team, lookup.cap, count, unit, [&](Index begin, Index end, int) {
    Walk<3> own = lookup.walk;
    if (split >= 0) own.extents[split] = end - begin;
    const auto start = [&](int operand) { return begin * own.strides[operand][larger(split, 0)]; };
    const T* const block = kernel.block + start(Lookup::block);
    T* const table = kernel.table + start(Lookup::table);
    const std::int64_t* const indices = lookup.indices + start(Lookup::index);
    for_each_lookup(own, 0, product(own.extents),
                    [=, step = lookup.step, skipped = lookup.skipped, adds = kernel.adds](
                        Index in_block, Index in_table, Index in_list, Index length) WEFT_INLINE_LAMBDA {
                      Index i = 0;
                      for (; !freestanding && adds_plainly && i + 4 <= length; i += 4) {
                        WEFT_UNROLL
                        for (Index j = 0; j < 4; ++j)
                          deposit(table[in_table + indices[in_list + i + j]], block[in_block + i + j], true);
                      }
                      for (; i < length; ++i) {
                        const auto place = static_cast<Index>(indices[in_list + i * index_step]);
                        if (place != skipped)
                          deposit(table[in_table + i * table_step + place * step], block[in_block + i * block_step],
                                  adds);
                      }
                    });
  });
}

template <class T>
void run(const Scatter<T>& kernel, Context& context) {
  const Walk<3>& walk = kernel.lookup.walk;
  const Index count = product(walk.extents);
  if (!check_lookup(kernel.lookup, context) || count == 0) return;
  const Team team = team_for(context, kernel.lookup.gate, count);
  if (walk.extents.size() > 1 && walk.strides[Lookup::index].back() == 0 && walk.extents.back() >= 8) {
    return scatter_rows(kernel, context, team);
  }
  int split = -1;  // the slowest axis that is long enough, or else the longest
  for (int axis = 0; axis < walk.extents.size() && (split < 0 || walk.extents[split] < 4 * team.workers); ++axis) {
    if (walk.strides[Lookup::table][axis] != 0 && (split < 0 || walk.extents[axis] > walk.extents[split])) split = axis;
  }
  scatter_elements(kernel, context, team, split);
}

}}  // namespace weft::detail::kernels::WEFT_ISA
