// Averages gradients over ranks, in flat buckets that each leave as soon as they are full.
#pragma once

#include <vector>

#include "weft/autodiff/backward.hpp"
#include "weft/distributed/exchange.hpp"
#include "weft/ops/assign.hpp"
#include "weft/ops/pass.hpp"
#include "weft/ops/precision.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

struct NamedParameter {
  std::string key;
  Handle node;
  const Precision* precision;
};

class ObservedPass {
 public:
  ObservedPass(Recording& tape, PassObserver& observer) : tape_(tape) { tape.observer = &observer; }
  ObservedPass(const ObservedPass&) = delete;
  ObservedPass& operator=(const ObservedPass&) = delete;
  ~ObservedPass() { tape_.observer = nullptr; }

 private:
  Recording& tape_;
};

// A bucket has each gradient times this rank's weight, then that weight, then for each gradient a 1 if it is missing.
// So the sum over ranks brings its own divisor, and a captured step needs no number from the host.
template <class T, class D>
class Buckets final : public PassObserver {
  using Flat = Any<Wide<T>, D>;

 public:
  Buckets(distributed::ProcessGroup group, std::vector<NamedParameter> parameters, Index bucket_bytes)
      : group_(std::move(group)), parameters_(std::move(parameters)), bucket_bytes_(bucket_bytes) {}
  Buckets(Buckets&&) noexcept = default;
  Buckets& operator=(Buckets&&) = delete;
  ~Buckets() { abandon_exchanges(group_); }

  // False after an error.
  WEFT_NOINLINE bool begin(double weight) {
    if (!is_finite(weight) || weight < 0) {
      return fail(ErrorCode::invalid_argument, op, ": the weight is ", weight, ", and must be finite and at least 0");
    }
    if (std::exchange(is_under_way_, true)) abandon_exchanges(group_);
    weight_ = weight;
    next_ = 0;
    return holds_ = is_laid_out() || lay_out();
  }

  // Packs the gradients that no more of the pass can change.
  void reached(const Recording& tape, Index first_final) override {
    while (holds_ && next_ < places_.size()) {
      const Index slot = tape.followed.find(node_at(next_).id.get());
      if (slot >= 0 && slot < first_final) break;
      pack(slot >= 0 ? &tape.slots[slot].gradient : nullptr);
    }
    kernels::Channel* channel = channel_of(op, group_);
    if (!holds_ || channel->has_thread || next_ == 0 || next_ < buckets_[0].end) return;
    launch(buckets_[0].flat, op, kernels::Collective{channel, Phase::poll, {}});
  }

  // Packs the rest, waits, and puts the averages in place of this rank's gradients.
  WEFT_NOINLINE void end(GradientTable& table) {
    const NoGrad pause;
    holds_ = holds_ && !table.failed;
    while (holds_ && next_ < places_.size()) pack(table.find(&node_at(next_)));
    for (std::size_t number = 0; holds_ && number < buckets_.size(); ++number) holds_ = unpack(number, table);
    is_under_way_ = !holds_;
    table.failed = !holds_;
  }

 private:
  static constexpr const char* op = "DataParallel";
  static constexpr Index alignment = 32;  // elements, so that the optimizer's kernels take each view in whole vectors

  struct Place {
    std::size_t parameter;
    std::size_t bucket;
    Index offset;
    bool is_missing = false;  // in this step
  };

  struct Bucket {
    std::size_t begin, end;  // places
    Index weight_at = 0;
    Agreement agreement{op};
    Flat flat{};
  };

  Node& node_at(std::size_t place) const { return *parameters_[places_[place].parameter].node; }

  const Precision* precision_at(std::size_t place) const { return parameters_[places_[place].parameter].precision; }

  // In the parameter's own order, so that the optimizer need not copy it.
  Flat gradient_in(const Flat& flat, std::size_t place) const {
    const Layout& layout = node_at(place).layout;
    return raw_view(op, flat, {layout.extents, dense_strides(layout.extents, memory_order(layout))},
                    places_[place].offset);
  }

  static Flat part_of(const Flat& flat, Index offset, Index count) {
    return raw_view(op, flat, {Extents{count}, Extents{1}}, offset);
  }

  Flat missing_flag(const Bucket& bucket, std::size_t place) const {
    return part_of(bucket.flat, bucket.weight_at + 1 + static_cast<Index>(place - bucket.begin), 1);
  }

  bool is_laid_out() const {
    std::size_t place = places_.size();
    bool same = !buckets_.empty();
    for (std::size_t i = 0; i < parameters_.size(); ++i) {
      note_dependence(*parameters_[i].node);
      if (parameters_[i].node->trainable) same = same && place > 0 && places_[--place].parameter == i;
    }
    return same && place == 0;
  }

  // The last parameters come first, as their gradients usually do.
  WEFT_COLD bool lay_out() {
    const Uncaptured once;
    abandon_exchanges(group_);
    places_.clear();
    std::vector<Bucket> buckets;
    buckets_.clear();
    constexpr auto element_size = static_cast<Index>(sizeof(Wide<T>));
    for (std::size_t i = parameters_.size(); i-- > 0;) {
      const Node& node = *parameters_[i].node;
      if (!node.trainable) continue;
      // A small first bucket gets the exchange going early.
      const Index room = (buckets.size() == 1 ? smaller<Index>(bucket_bytes_, 1 << 20) : bucket_bytes_) / element_size;
      if (buckets.empty() || buckets.back().weight_at + node.layout.count() > room) {
        buckets.push_back({places_.size(), places_.size()});
      }
      Bucket& bucket = buckets.back();
      places_.push_back({i, buckets.size() - 1, bucket.weight_at});
      bucket.weight_at += (node.layout.count() + alignment - 1) / alignment * alignment;
      bucket.agreement.add(parameters_[i].key);
      for (const Index axis : memory_order(node.layout)) bucket.agreement.add(axis);
      ++bucket.end;
    }
    if (buckets.empty()) return fail(ErrorCode::invalid_argument, op, ": no parameter is trainable");
    for (Bucket& bucket : buckets) {
      const Index count = bucket.weight_at + 1 + static_cast<Index>(bucket.end - bucket.begin);
      bucket.flat = filled<Wide<T>>(op, from_handle<T, D>(parameters_[0].node), {count}, 0);
      if (!bucket.flat.valid()) return false;
    }
    buckets_ = std::move(buckets);
    return true;
  }

  // A rank with no samples sends zeros, since the gradients of its mean are NaN.
  WEFT_NOINLINE void pack(const Gradient* gradient) {
    const NoGrad pause;
    const std::size_t place = next_++;
    const Bucket& bucket = buckets_[places_[place].bucket];
    const bool is_missing = places_[place].is_missing = gradient == nullptr || !gradient->value;
    const Flat target = gradient_in(bucket.flat, place);
    holds_ = is_missing || weight_ == 0
                 ? fill_elements(op, target, 0)
                 : copy_elements(op, target, as_working<Wide<T>, D>(precision_at(place), gradient->value));
    if (holds_ && next_ == bucket.end) holds_ = send(bucket);
  }

  bool send(const Bucket& bucket) {
    const ErrorWatch errors;
    if (weight_ != 1) part_of(bucket.flat, 0, bucket.weight_at) *= weight_;
    fill_elements(op, part_of(bucket.flat, bucket.weight_at + 1, static_cast<Index>(bucket.end - bucket.begin)), 0);
    fill_elements(op, part_of(bucket.flat, bucket.weight_at, 1), static_cast<Wide<T>>(weight_));
    for (std::size_t place = bucket.begin; place < bucket.end; ++place) {
      if (places_[place].is_missing) fill_elements(op, missing_flag(bucket, place), 1);
    }
    return !errors.failed() && launch_exchange(op, group_, Phase::start, bucket.flat, Operation::sum, bucket.agreement);
  }

  bool unpack(std::size_t number, GradientTable& table) {
    const Bucket& bucket = buckets_[number];
    if (!launch_exchange(op, group_, Phase::finish, bucket.flat, Operation::sum, bucket.agreement)) return false;
    // Where no rank has a sample, this gives zeros.
    const Flat total = clamp_min(part_of(bucket.flat, bucket.weight_at, 1), std::numeric_limits<Wide<T>>::min());
    const Flat averages = part_of(bucket.flat, 0, bucket.weight_at) / total;
    for (std::size_t place = bucket.begin; place < bucket.end; ++place) {
      if (places_[place].is_missing) {
        if (is_capturing()) return refuse_missing(place);
        if (missing_flag(bucket, place).item() == static_cast<Wide<T>>(group_.size())) continue;
      }
      const Precision* precision = precision_at(place);
      Gradient average{as_own(precision, gradient_in(averages, place)),
                       precision != nullptr ? &precision->rules() : &gradient_rules<Wide<T>, D>()};
      if (!average.value) return false;
      // The views do not overlap, so they need not have the copy that `put` would make of each.
      if (Gradient* own = table.find(&node_at(place))) {
        *own = std::move(average);
      } else if (!table.put(op, identify(node_at(place)), std::move(average), false)) {
        return false;
      }
    }
    return true;
  }

  bool refuse_missing(std::size_t place) const {
    return fail(ErrorCode::autodiff, op, ": the parameter \"", parameters_[places_[place].parameter].key,
                "\" has no gradient on this rank, and capture_unchanging cannot ask the others: freeze it");
  }

  distributed::ProcessGroup group_;
  std::vector<NamedParameter> parameters_;
  Index bucket_bytes_;
  std::vector<Place> places_;  // of the trainable parameters
  std::vector<Bucket> buckets_;

  double weight_ = 1;
  std::size_t next_ = 0;  // the first place that is not packed
  bool holds_ = false;
  bool is_under_way_ = false;  // a step has begun and not ended, so a bucket may be in use
};

}}  // namespace weft::detail::WEFT_CONFIG
