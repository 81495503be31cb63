// Layer and RMS norm on the CPU. A row is read from memory once; its later passes come from the cache.
#pragma once

#include "weft/kernels/cpu/norm_loops.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

namespace norm {

inline constexpr int strip_rows = 4;

// Sums along a row. `add(at, count, parts)` adds one vector's terms to each of the N parts.
template <std::size_t Count, class T, class Add>
WEFT_INLINE void sum_along(Index width, T (&sums)[Count], Add add) {
  constexpr int parts_count = Count;
  constexpr Index run = 256 * lanes<T>;
  WEFT_UNROLL
  for (int i = 0; i < parts_count; ++i) sums[i] = 0;
  for (Index first = 0; first < width; first += run) {
    Pack<T> parts[Count];
    WEFT_UNROLL
    for (int i = 0; i < parts_count; ++i) parts[i] = 0;
    for_each_vector<T>(smaller(run, width - first),
                       [&](Index at, auto count) WEFT_INLINE_LAMBDA { add(first + at, count, parts); });
    WEFT_UNROLL
    for (int i = 0; i < parts_count; ++i) sums[i] += sum_lanes(parts[i]);
  }
}

// The numbers less `center`, with 0 in the lanes past `count`.
template <class T, class Count>
WEFT_INLINE Pack<T> load_centered(const T* from, Count count, T center) {
  const Pack<T> centered = load(from, count) - center;
  if constexpr (std::is_integral_v<Count>) return where(Pack<T>::iota() < static_cast<T>(count), centered, Pack<T>(0));
  return centered;
}

template <class T, int Rows>
void normalize_rows(const RowNorm<T> kernel, Index first, Strip<Rows> /*strip*/) {
  const Index width = kernel.shape.width;
  const T* const input = kernel.input + first * width;
  const T size = static_cast<T>(width);
  T means[as_size(Rows)] = {};
  if (kernel.shape.centered) {
    sum_along(width, means, [&](Index at, auto count, Pack<T>* parts) WEFT_INLINE_LAMBDA {
      WEFT_UNROLL
      for (int r = 0; r < Rows; ++r) parts[r] += load(input + r * width + at, count);
    });
    WEFT_UNROLL
    for (int r = 0; r < Rows; ++r) means[r] /= size;
  }

  // The deviations' own sum corrects the rounding of the first pass.
  T sums[as_size(2 * Rows)];
  sum_along(width, sums, [&](Index at, auto count, Pack<T>* parts) WEFT_INLINE_LAMBDA {
    WEFT_UNROLL
    for (int r = 0; r < Rows; ++r) {
      const Pack<T> deviation = load_centered(input + r * width + at, count, means[r]);
      parts[r] += deviation;
      parts[Rows + r] = fma(deviation, deviation, parts[Rows + r]);
    }
  });
  T scales[as_size(Rows)];
  WEFT_UNROLL
  for (int r = 0; r < Rows; ++r) {
    const T residue = kernel.shape.centered ? sums[r] / size : 0;
    means[r] += residue;
    scales[r] = inverse_deviation(Scalar<T>(sums[Rows + r] / size) - Scalar<T>(residue) * residue, kernel.eps);
    kernel.statistics[first + r] = means[r];
    kernel.statistics[kernel.shape.rows + first + r] = scales[r];
  }

  T* const output = kernel.output + first * width;
  for_each_vector<T>(width, [&](Index at, auto count) WEFT_INLINE_LAMBDA {
    const Pack<T> weight = load_or<T>(kernel.weight, at, count, 1);
    const Pack<T> bias = load_or<T>(kernel.bias, at, count, 0);
    WEFT_UNROLL
    for (int r = 0; r < Rows; ++r) {
      prefetch_ahead(input + r * width + at);
      prefetch_ahead(output + r * width + at);
      const Pack<T> normal = (load(input + r * width + at, count) - means[r]) * scales[r];
      store(output + r * width + at, fma(normal, weight, bias), count);
    }
  });
}

// Adds the rows' terms of the weight's gradient to `partials`, and the bias's to the padded row after it.
template <class T, int Rows>
void differentiate_rows(const RowNormBackward<T> kernel, T* partials, Index first, Strip<Rows> /*strip*/) {
  const Index width = kernel.shape.width;
  const T* const input = kernel.input + first * width;
  const T* const gradient = kernel.gradient + first * width;
  T means[as_size(Rows)];
  T scales[as_size(Rows)];
  WEFT_UNROLL
  for (int r = 0; r < Rows; ++r) {
    means[r] = kernel.statistics[first + r];
    scales[r] = kernel.statistics[kernel.shape.rows + first + r];
  }

  T sums[as_size(2 * Rows)];
  sum_along(width, sums, [&](Index at, auto count, Pack<T>* parts) WEFT_INLINE_LAMBDA {
    const Pack<T> weight = load_or<T>(kernel.weight, at, count, 1);
    Pack<T> for_weight(0);
    Pack<T> for_bias(0);
    WEFT_UNROLL
    for (int r = 0; r < Rows; ++r) {
      const Pack<T> g = load(gradient + r * width + at, count);
      const Pack<T> product = g * (load_centered(input + r * width + at, count, means[r]) * scales[r]);
      parts[r] = fma(g, weight, parts[r]);
      parts[Rows + r] = fma(product, weight, parts[Rows + r]);
      for_weight += product;
      for_bias += g;
    }
    if (partials == nullptr) return;
    T* const second = partials + padded<T>(width);
    (Pack<T>::load(partials + at) + for_weight).store(partials + at);
    (Pack<T>::load(second + at) + for_bias).store(second + at);
  });
  if (kernel.input_gradient == nullptr) return;

  T shifts[as_size(Rows)];
  T slopes[as_size(Rows)];
  WEFT_UNROLL
  for (int r = 0; r < Rows; ++r) {
    shifts[r] = kernel.shape.centered ? -sums[r] / static_cast<T>(width) : 0;
    slopes[r] = -sums[Rows + r] / static_cast<T>(width) * scales[r];
  }
  T* const result = kernel.input_gradient + first * width;
  for_each_vector<T>(width, [&](Index at, auto count) WEFT_INLINE_LAMBDA {
    const Pack<T> weight = load_or<T>(kernel.weight, at, count, 1);
    WEFT_UNROLL
    for (int r = 0; r < Rows; ++r) {
      prefetch_ahead(input + r * width + at);
      prefetch_ahead(gradient + r * width + at);
      const Pack<T> direct = fma(load(gradient + r * width + at, count), weight, shifts[r]);
      const Pack<T> deviation = load(input + r * width + at, count) - means[r];
      store(result + r * width + at, fma(deviation, slopes[r], direct) * scales[r], count);
    }
  });
}

}  // namespace norm

template <class T>
void run(const RowNorm<T>& kernel, Context& context) {
  const Team team = team_for(context, Gate::normalization, kernel.shape.rows * kernel.shape.width);
  const Finisher finisher(context);
  const auto write = [&](Index begin, Index end) {
    norm::for_each_strip<norm::strip_rows>(begin, end,
                                           [&](Index row, auto strip) { norm::normalize_rows(kernel, row, strip); });
  };
  for_each_range(
      context, team, Cap::normalization_rows, kernel.shape.rows, norm::strip_rows,
      [&](Index begin, Index end, int /*worker*/) { finisher.in_blocks(begin, end, kernel.shape.width, write); });
}

template <class T>
void run(const RowNormBackward<T>& kernel, Context& context) {
  const Index rows = kernel.shape.rows;
  const Index width = kernel.shape.width;
  const Index block_rows = smaller<Index>(round_up(larger<Index>(divide_up(rows, 32), 8), norm::strip_rows), 256);
  const Index blocks = divide_up(rows, block_rows);
  const bool affine = kernel.weight_gradient != nullptr || kernel.bias_gradient != nullptr;
  const Index pitch = affine ? 2 * norm::padded<T>(width) : 0;
  const Scratch<T> partials(context, blocks * pitch);
  if (!partials || width == 0) return;

  const Team team = team_for(context, Gate::normalization, rows * width);
  const Finisher finisher = kernel.input_gradient != nullptr ? Finisher(context) : Finisher();
  for_each_range(context, team, Cap::normalization_rows, blocks, 1, [&](Index begin, Index end, int /*worker*/) {
    for (Index block = begin; block < end; ++block) {
      T* const own = affine ? partials.data() + block * pitch : nullptr;
      for (Index at = 0; at < pitch; at += lanes<T>) Pack<T>(0).store(own + at);
      const Index first = block * block_rows;
      const Index last = smaller(rows, first + block_rows);
      norm::for_each_strip<norm::strip_rows>(
          first, last, [&](Index row, auto strip) { norm::differentiate_rows(kernel, own, row, strip); });
      finisher({first * width, (last - first) * width});
    }
  });
  norm::join_partials(kernel.weight_gradient, kernel.bias_gradient, width, partials.data(), blocks);
}

}}  // namespace weft::detail::kernels::WEFT_ISA
