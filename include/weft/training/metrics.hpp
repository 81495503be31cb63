// Figures that describe a batch, and their means over many.
#pragma once

#include <string_view>

#include "weft/ops/indexing.hpp"
#include "weft/ops/math.hpp"
#include "weft/ops/reduction.hpp"
#include "weft/ops/sort.hpp"

namespace weft::training { inline namespace WEFT_CONFIG {

/// A weighted mean. It can be a part of a checkpoint.
class Mean {
 public:
  /// A batch's mean takes the batch's size as its weight. A weight of 0 adds nothing, not even a NaN.
  void add(double value, double weight = 1) {
    if (weight == 0) return;
    total_ += value * weight;
    weight_ += weight;
  }

  /// NaN until something is added.
  double value() const { return total_ / weight_; }

  /// The sum of the weights so far.
  double weight() const { return weight_; }

  template <class Visitor>
  void visit_state(Visitor& visit) {
    visit("total", total_);
    visit("weight", weight_);
  }

 private:
  double total_ = 0;
  double weight_ = 0;
};

/// A figure that an objective gives beside its loss: a tensor of one element, which is the mean over the batch.
template <class X>
struct Metric {
  std::string_view name;
  X value;
};

template <class X>
Metric(std::string_view, X) -> Metric<X>;

struct AccuracyOptions {
  Index top_k = 1;  ///< a label counts if it is among this many of the best scores
};

/// The share of right answers, from 0 to 1: scores [N, C, ...] and labels [N, ...] give a float [].
template <class S, class T, class L, class D>
Tensor<Shape<>, float, D> accuracy(const Tensor<S, T, D>& scores, const Tensor<L, std::int64_t, D>& labels,
                                   const AccuracyOptions& options = {}) {
  if (!detail::usable("accuracy", scores, labels)) return {};
  const Extents& extents = detail::layout_of(scores).extents;
  if (extents.size() < 2 || !(detail::without(extents, 1) == detail::layout_of(labels).extents)) {
    return detail::fail(ErrorCode::shape_mismatch, "accuracy: scores ", extents, " and labels ", labels.shape(),
                        ": they must be [N, C, ...] and [N, ...]");
  }
  const NoGrad pause;
  const auto& all = detail::erased(scores);
  const auto best = options.top_k == 1 ? argmax(all, 1, true) : topk(all, options.top_k, 1).indices;
  return mean(sum(cast<float>(best == unsqueeze(detail::erased(labels), 1)), 1));
}

}}  // namespace weft::training::WEFT_CONFIG
