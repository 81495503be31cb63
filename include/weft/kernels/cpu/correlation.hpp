// The job that a convolution and its input gradient both come down to, and the packing of its weights.
#pragma once

#include "weft/kernels/cpu/fusion.hpp"
#include "weft/kernels/cpu/patches.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

// The weights of each group as a matrix [patch, columns].
template <class T>
struct Filter {
  const T* data;
  Index group, column;
  Four steps;       // along the source's channels, then along the taps
  Index even_step;  // between rows where they are evenly spaced, else 0
};

// A convolution, or one phase of an input gradient.
template <class T>
struct Correlation {
  const T* source;
  ImageStrides strides;
  Sweep sweep;
  Channels channels;
  Filter<T> filter;
  const T* bias;
  T* result;
  Four result_steps;
  WEFT_NO_UNIQUE_ADDRESS Finisher finisher{};  // only for a dense result

  // The first weight of one of the result's channels.
  WEFT_INLINE const T* weights_of(Index channel) const {
    return filter.data + channel / channels.columns * filter.group + channel % channels.columns * filter.column;
  }

  // Whether all the weights of the tap at `offset` are 0. It then hides its inputs, even those that are not finite.
  WEFT_INLINE bool is_blank(Index offset) const {
    for (Index group = 0; group < channels.groups; ++group) {
      for (Index column = 0; column < channels.columns; ++column) {
        const Index first = offset + group * filter.group + column * filter.column;
        for (Index input = 0; input < channels.inputs; ++input) {
          if (filter.data[first + input * filter.steps[0]] != 0) return false;
        }
      }
    }
    return true;
  }

  // Some channels of `count` consecutive positions are final.
  WEFT_INLINE void finish(const Four& first, Index count, Range results) const {
    finisher({first.dot(result_steps) + results.first, results.count, count, channels.groups * channels.columns});
  }
};

// Packs one panel of a matrix whose rows start at `rows`.
template <class T>
WEFT_NOINLINE void gather_panel(const T* from, const Index* rows, Index depth, Index column_step, Index columns, T* to,
                                Index pitch) {
  for (Index first = 0; first < columns; first += lanes<T>, to += lanes<T>) {
    const T* lines[lanes<T>];
    WEFT_UNROLL
    for (int j = 0; j < lanes<T>; ++j) lines[j] = from + smaller(first + j, columns - 1) * column_step;
    for (Index d = 0; d < depth;) {
      const Index at = rows[d];
      if constexpr (lanes<T> != 1) {
        // An input gradient meets the taps last first, so runs of rows lie side by side, backwards.
        constexpr int run = piece_lanes<T>;
        if (d + run <= depth && rows[d + 1] == at - 1 && rows[d + run - 2] == at - run + 2 &&
            rows[d + run - 1] == at - run + 1) {
          Pack<T> values[as_size(run)];
          load_transposed(lines, at - run + 1, values);
          WEFT_UNROLL
          for (int i = 0; i < run; ++i) values[run - 1 - i].store(to + d++ * pitch);
          continue;
        }
      }
      WEFT_UNROLL
      for (int j = 0; j < lanes<T>; ++j) to[d * pitch + j] = lines[j][at];
      ++d;
    }
  }
}

// Writes where each row of the weights starts, unless they are evenly spaced.
template <class T>
WEFT_INLINE void fill_filter_rows(const Correlation<T>& job, Index* to) {
  const Four& taps = job.sweep.taps;
  if (job.filter.even_step == 0) fill_offsets(to, {{job.channels.inputs, taps[1], taps[2], taps[3]}}, job.filter.steps);
}

// Packs some rows of the panel of a group's weights that starts at `column`.
template <class T>
Panels<T> pack_filter(const Correlation<T>& job, const Index* filter_rows, Index group, Range rows, Index column,
                      T* to) {
  const Filter<T>& filter = job.filter;
  const Index columns = smaller(panel_width<T>, job.channels.columns - column);
  const Index pitch = panel_pitch<T>(job.channels.columns);
  const Matrix<T> weights{filter.data + group * filter.group, filter.even_step, filter.column};
  const Matrix<T> from = weights.from(rows.first, column);
  if (filter.even_step != 0) {
    copy_matrix(from, rows.count, columns, to, pitch, true);
  } else {
    gather_panel(from.data, filter_rows + rows.first, rows.count, from.column, columns, to, pitch);
  }
  return packed_panels<T>(to, rows.count, job.channels.columns);
}

}}  // namespace weft::detail::kernels::WEFT_ISA
