// Normalization. A null weight stands for ones, and a null bias for zeros. A gradient that is null is not wanted.
#pragma once

#include "weft/kernels/context.hpp"

namespace weft::detail::kernels::inline WEFT_RELEASE {

// Layer and RMS norm: a dense [rows, width], with statistics for each row and a weight for each column.
struct NormRows {
  Index rows;
  Index width;
  bool centered;  // false for RMS norm, whose mean is taken as 0
};

template <class T>
struct RowNorm {
  static constexpr const char* name = "row_norm";
  static constexpr bool precompiled = is_real<T>;

  const T* input;
  const T* weight;
  const T* bias;
  T* output;
  Wide<T>* statistics;  // [2, rows]: the means, and the reciprocals of the deviations
  NormRows shape;
  Wide<T> eps;
};

template <class T>
struct RowNormBackward {
  static constexpr const char* name = "row_norm_backward";
  static constexpr bool precompiled = is_real<T>;

  const T* gradient;
  const T* input;
  const T* weight;
  const Wide<T>* statistics;
  T* input_gradient;
  T* weight_gradient;
  T* bias_gradient;
  NormRows shape;
};

// Batch, instance and group norm: a dense [sets, rows, channels], with a weight for each channel, and statistics over
// the rows of one set and `group` neighbouring channels. A set is a whole batch for batch norm, and else an image.
struct NormChannels {
  Index sets;
  Index rows;
  Index channels;
  Index group;
  bool measured;  // whether the statistics are the input's own, and not the running ones
};

template <class T>
struct ChannelNorm {
  static constexpr const char* name = "channel_norm";
  static constexpr bool precompiled = is_real<T>;
  static constexpr Wide<T> cumulative = -1;

  const T* input;
  const T* weight;
  const T* bias;
  T* output;
  Wide<T>* statistics;  // [2, sets, channels]: the means, and the reciprocals of the deviations

  // Where the statistics are measured, these move towards their average over the sets, and may be null.
  Wide<T>* running_mean;
  Wide<T>* running_variance;  // unbiased
  std::int64_t* batches;      // counts the measurements; may be null

  NormChannels shape;
  Wide<T> eps;
  Wide<T> momentum;  // or `cumulative`, for 1 / batches
};

template <class T>
struct ChannelNormBackward {
  static constexpr const char* name = "channel_norm_backward";
  static constexpr bool precompiled = is_real<T>;

  const T* gradient;
  const T* input;
  const T* weight;
  const Wide<T>* statistics;
  T* input_gradient;
  T* weight_gradient;
  T* bias_gradient;
  NormChannels shape;
};

}  // namespace weft::detail::kernels::inline WEFT_RELEASE
