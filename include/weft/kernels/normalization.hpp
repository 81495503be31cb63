// Normalization. A null weight stands for ones, and a null bias for zeros. A gradient that is null is not wanted.
#pragma once

#include "weft/kernels/context.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

// Layer and RMS norm: a dense [rows, width], with statistics for each row and a weight for each column.
struct NormRows {
  static constexpr const char* backward_name = "row_norm_backward";

  Index rows;
  Index width;
  bool centered;  // false for RMS norm, whose mean is taken as 0

  constexpr Index count() const { return rows * width; }
  constexpr Index weights() const { return width; }
  constexpr Index statistics() const { return 2 * rows; }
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

  constexpr Index operations() const { return 6 * shape.count(); }
  Fusing fusing() const { return output; }

  void buffers(BufferVisitor& visit) const {
    visit(input, shape.count());
    visit(output, shape.count());
    visit(weight, shape.width);
    visit(bias, shape.width);
    visit(statistics, shape.statistics());
  }
};

// Batch, instance and group norm: a dense [sets, rows, channels], with a weight for each channel, and statistics over
// the rows of one set and `group` neighbouring channels. A set is a whole batch for batch norm, and else an image.
struct NormChannels {
  static constexpr const char* backward_name = "channel_norm_backward";

  Index sets;
  Index rows;
  Index channels;
  Index group;
  bool measured;  // whether the statistics are the input's own, and not the running ones

  constexpr Index count() const { return sets * rows * channels; }
  constexpr Index weights() const { return channels; }
  constexpr Index statistics() const { return 2 * sets * channels; }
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

  constexpr Index operations() const { return (shape.measured ? 6 : 2) * shape.count(); }

  Fusing fusing() const {
    Fusing how = output;
    if (!std::is_same_v<T, float> || shape.measured || shape.sets != 1 || shape.channels % 8 != 0) return how;
    const int between = (weight != nullptr) + (bias != nullptr) + (batches != nullptr) + 3;
    how.elementwise = true;
    how.in_step = 1U | 2U << between;
    how.part = Fusing::Part::norm;
    how.in_place = input == output;
    return how;
  }

  void buffers(BufferVisitor& visit) const {
    visit(input, shape.count());
    visit(weight, shape.channels);
    visit(bias, shape.channels);
    visit(statistics, shape.statistics());
    visit.writes_if(shape.measured, running_mean, shape.channels);
    visit.writes_if(shape.measured, running_variance, shape.channels);
    visit.writes_if(shape.measured, batches, 1);
    visit(output, shape.count());
  }
};

// The gradients of either kind of norm. `Plan` is NormRows or NormChannels.
template <class T, class Plan>
struct NormBackward {
  static constexpr const char* name = Plan::backward_name;
  static constexpr bool precompiled = is_real<T>;

  const T* gradient;
  const T* input;
  const T* weight;
  const Wide<T>* statistics;
  T* input_gradient;
  T* weight_gradient;
  T* bias_gradient;
  Plan shape;

  constexpr Index operations() const { return 10 * shape.count(); }
  Fusing fusing() const { return input_gradient; }

  void buffers(BufferVisitor& visit) const {
    visit(gradient, shape.count());
    visit(input, shape.count());
    visit(input_gradient, shape.count());
    visit(weight, shape.weights());
    visit(weight_gradient, shape.weights());
    visit(bias_gradient, shape.weights());
    visit(statistics, shape.statistics());
  }
};

template <class T>
using RowNormBackward = NormBackward<T, NormRows>;

template <class T>
using ChannelNormBackward = NormBackward<T, NormChannels>;

}}  // namespace weft::detail::kernels::WEFT_RELEASE
