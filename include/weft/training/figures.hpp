// The loss and the metrics, on their way from an objective to their means.
#pragma once

#include <array>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "weft/training/metrics.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// The weighted means of the loss and the metrics.
class Figures {
 public:
  template <class = void>
  void add(std::span<const double> values, double weight) {
    if (weight == 0) return;
    if (sums_.size() != values.size() + 1) sums_.assign(values.size() + 1, 0);
    for (std::size_t i = 0; i < values.size(); ++i) sums_[i] += values[i] * weight;
    sums_.back() += weight;
  }

  // Those of `count` figures, and then the weight.
  template <class = void>
  std::span<double> sums(std::size_t count) {
    sums_.resize(count + 1);
    return sums_;
  }

  std::size_t size() const { return sums_.empty() ? 0 : sums_.size() - 1; }
  double operator[](std::size_t figure) const { return sums_[figure] / sums_.back(); }

  template <class Visitor>
  void visit_state(Visitor& visit) {
    visit("sums", sums_);
  }

 private:
  std::vector<double> sums_;  // then the weight
};

// The loss and the metrics of a batch, as a tuple of tensors. The first call adds the metrics' names to the loss's.
auto measure(auto& objective, std::vector<std::string>& names, const auto&... batch) {
  auto result = objective(batch...);
  if constexpr (IsTensor<decltype(result)>) {
    return std::tuple(std::move(result));
  } else {
    const auto split = [&]<class Loss, class... X>(const Loss& loss, const training::Metric<X>&... metrics) {
      static_assert(IsTensor<Loss>, "fit: the objective must return a loss, or a tuple of a loss and Metric values");
      if (names.size() == 1) (names.emplace_back(metrics.name), ...);
      return std::tuple(loss, metrics.value...);
    };
    return std::apply(split, result);
  }
}

template <IsTensor X>
bool check_figure(const X& figure) {
  return !figure.valid() || figure.numel() == 1 ||
         fail(ErrorCode::shape_mismatch, "fit: a loss or a metric has the shape ", figure.shape(),
              ", and must have one element");
}

template <IsTensor... X>
std::array<double, sizeof...(X)> read_figures(const std::tuple<X...>& figures) {
  const auto read = [](const auto& figure) {
    return check_figure(figure) ? static_cast<double>(erased(figure).item()) : 0;
  };
  return std::apply([&](const auto&... figure) { return std::array{read(figure)...}; }, figures);
}

// The results of batches, kept until they are needed so that a GPU is not waited for at each.
template <class Result, Device D>
class Unread {
 public:
  // Whether it is time to `drain`.
  bool add(Result result, Index samples) {
    batches_.emplace_back(std::move(result), samples);
    return !queues_work<D> || batches_.size() >= most;
  }

  // Calls `use(result, samples)` for each batch.
  void drain(const auto& use) {
    for (const auto& [result, samples] : batches_) use(result, samples);
    batches_.clear();
  }

 private:
  static constexpr std::size_t most = 64;
  std::vector<std::pair<Result, Index>> batches_;
};

}}  // namespace weft::detail::WEFT_CONFIG
