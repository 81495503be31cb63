// Tells when a figure has stopped getting better.
#pragma once

#include "weft/core/dtype.hpp"

namespace weft::training { inline namespace WEFT_CONFIG {

struct EarlyStoppingOptions {
  Index patience = 0;     ///< this many values in a row with no improvement end the run; 0 never does
  double min_delta = 0;   ///< an improvement must be larger than this
  bool maximize = false;  ///< whether higher is better
};

/// Keeps the best value so far. It can be a part of a checkpoint.
class EarlyStopping {
 public:
  static constexpr const char* part_name = "early_stopping";

  explicit EarlyStopping(const EarlyStoppingOptions& options = {})
      : options_(options), best_(-sign() * detail::infinity<double>) {}

  /// Whether `value` is the new best. NaN never is.
  bool update(double value) {
    const bool improved = sign() * (value - best_) > options_.min_delta;
    if (improved) best_ = value;
    waited_ = improved ? 0 : waited_ + 1;
    return improved;
  }

  /// Whether the patience has run out.
  bool should_stop() const { return options_.patience > 0 && waited_ >= options_.patience; }

  /// Infinite until there is one.
  double best() const { return best_; }

  template <class Visitor>
  void visit_state(Visitor& visit) {
    visit.expect("maximize", options_.maximize);
    visit("best", best_);
    visit("waited", waited_);
  }

 private:
  double sign() const { return options_.maximize ? 1 : -1; }

  EarlyStoppingOptions options_;
  double best_;
  std::int64_t waited_ = 0;
};

}}  // namespace weft::training::WEFT_CONFIG
