// How a convolution's channels meet, and how they are shared out among tasks.
#pragma once

#include "weft/kernels/cpu/tile.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

// `multiply_block` for a depthwise convolution, in which column j of B meets only channel j of A:
// c[c_rows[i] + j] = start + the sum over d of a[a_rows[i] + a_depths[d] + j] * b(d, j). B's rows are contiguous.
template <class T>
WEFT_NOINLINE void multiply_depthwise(const Block<T> block) {
  constexpr int rows = lanes<T> == 1 ? 3 : 9;
  for (Index first = 0; first < block.rows; first += rows) {
    const Index last = smaller<Index>(rows, block.rows - first) - 1;
    Index a_rows[as_size(rows)];
    WEFT_UNROLL
    for (int i = 0; i < rows; ++i) a_rows[i] = block.a_rows[first + smaller<Index>(i, last)];
    for_each_vector<T>(block.columns, [&](Index j, auto count) {
      Pack<T> sums[as_size(rows)];
      WEFT_UNROLL
      for (Pack<T>& sum : sums) sum = T{0};
      const T* const b = block.b.from(0, j).first.data + j % panel_width<T>;
      for (Index d = 0; d < block.depth; ++d) {
        const T* const a = block.a + block.a_depths[d] + j;
        const Pack<T> right = load(b + d * block.b.first.row, count);
        WEFT_UNROLL
        for (int i = 0; i < rows; ++i) sums[i] = fma(load(a + a_rows[i], count), right, sums[i]);
      }
      WEFT_UNROLL
      for (int i = 0; i < rows; ++i) {
        if (i > last) continue;
        T* const to = block.c + block.c_rows[first + i];
        const T* const start = block.accumulate ? to : block.bias;
        store(to + j, start == nullptr ? sums[i] : sums[i] + load(start + j, count), count);
      }
    });
  }
}

// Up to this many columns would leave most of a tile's lanes idle.
inline constexpr int few_columns = 3;

// `multiply_block` for few columns, with the lanes across A's channels instead. Each step of the depth is one vector
// of A, and a row of B is the vector that it meets for each of few_columns columns.
template <class T>
WEFT_NOINLINE void multiply_across(const Block<T> block) {
  constexpr int rows = 4;
  for (Index first = 0; first < block.rows; first += rows) {
    const Index last = smaller<Index>(rows, block.rows - first) - 1;
    const T* a[rows];
    Pack<T> sums[rows][few_columns];
    WEFT_UNROLL
    for (int i = 0; i < rows; ++i) {
      a[i] = block.a + block.a_rows[first + smaller<Index>(i, last)];
      WEFT_UNROLL
      for (Pack<T>& sum : sums[i]) sum = T{0};
    }
    const T* b = block.b.first.data;
    for (Index d = 0; d < block.depth; ++d, b += few_columns * lanes<T>) {
      WEFT_UNROLL
      for (int i = 0; i < rows; ++i) {
        const Pack<T> left = Pack<T>::load(a[i] + block.a_depths[d]);
        WEFT_UNROLL
        for (int j = 0; j < few_columns; ++j) sums[i][j] = fma(left, Pack<T>::load(b + j * lanes<T>), sums[i][j]);
      }
    }
    WEFT_UNROLL
    for (int i = 0; i < rows; ++i) {
      if (i > last) continue;
      T* const to = block.c + block.c_rows[first + i];
      const T* const start = block.accumulate ? to : block.bias;
      WEFT_UNROLL
      for (int j = 0; j < few_columns; ++j) {
        if (j < block.columns) to[j] = sum_lanes(sums[i][j]) + (start == nullptr ? T{0} : start[j]);
      }
    }
  }
}

// How the channels meet. A depthwise convolution is one group, whose columns each have their own channel.
struct Channels {
  Index groups;
  Index inputs, columns;  // of one group
  bool depthwise;

  WEFT_INLINE Channels(Index group_count, Index input_count, Index column_count)
      : groups(group_count),
        inputs(input_count),
        columns(column_count),
        depthwise(groups > 1 && inputs == 1 && columns == 1) {
    if (!depthwise) return;
    columns = groups;
    groups = 1;
  }

  template <class T>
  WEFT_INLINE void multiply(const Block<T>& block, T* workspace) const {
    return depthwise ? multiply_depthwise(block) : multiply_block(block, workspace);
  }
};

// The size of the parts that cut `count` into at least `parts` of at most about `most`, in multiples of `unit`.
WEFT_INLINE Index part_size(Index count, Index parts, Index most, Index unit) {
  const Index size = divide_up(count, larger(parts, divide_up(count, round_up(larger(most, unit), unit))));
  return larger<Index>(smaller(count, round_up(size, unit)), 1);
}

// The most channels of a grouped or depthwise convolution that a task stages at once.
inline constexpr Index most_staged_channels = freestanding ? 8 : 128;

struct Range {
  Index first, count;
};

// Whole groups, or a part of one group's inputs and columns.
struct Slice {
  Range groups, inputs, columns;
  Range sources, results;  // the same, among all the channels of the two images
};

// Cuts the channels into slices of at most these sizes.
struct Slices {
  Channels channels;
  Index groups, inputs, columns;

  // Makes at least `parts` slices, if the groups and the columns allow.
  WEFT_INLINE Slices(const Channels& all, Index parts, Index column_unit)
      : channels(all),
        groups(part_size(all.groups, parts, most_staged_channels / larger<Index>(all.inputs, 1), 1)),
        inputs(larger<Index>(all.inputs, 1)),
        columns(part_size(all.columns, divide_up(parts, all.groups), all.depthwise ? most_staged_channels : all.columns,
                          column_unit)) {}

  WEFT_INLINE Index input_parts() const { return larger<Index>(divide_up(channels.inputs, inputs), 1); }
  WEFT_INLINE Index column_parts() const { return divide_up(channels.columns, columns); }
  WEFT_INLINE Index count() const { return divide_up(channels.groups, groups) * input_parts() * column_parts(); }

  // The first is the largest.
  WEFT_NOINLINE Slice operator[](Index number) const {
    const auto range = [](Index at, Index size, Index all) { return Range{at * size, smaller(size, all - at * size)}; };
    const Range g = range(number / column_parts() / input_parts(), groups, channels.groups);
    const Range i = range(number / column_parts() % input_parts(), inputs, channels.inputs);
    const Range j = range(number % column_parts(), columns, channels.columns);
    return {g,
            i,
            j,
            channels.depthwise ? j : Range{g.first * channels.inputs + i.first, g.count * i.count},
            {g.first * channels.columns + j.first, g.count * j.count}};
  }
};

}}  // namespace weft::detail::kernels::WEFT_ISA
