// A target of n classes has 2 n + 1 states, with a blank around each class. Each step's logs are kept less their
// largest, so that a long input loses no digits.
#pragma once

#include "weft/kernels/cpu/math.hpp"
#include "weft/kernels/cpu/scratch.hpp"
#include "weft/kernels/ctc.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

template <class T>
class CtcSample {
 public:
  using V = Pack<T>;

  // Each row of states has two of no chance before it, and at least two after.
  WEFT_INLINE static Index pitch(Index length) { return round_up(2 * length + 1, lanes<T>) + 4; }
  WEFT_INLINE static Index room(Index steps, Index length) { return (steps + 5) * pitch(length); }

  CtcSample(const Ctc<T>& kernel, Index sample, const std::int64_t* target, T* memory)
      : kernel_(kernel),
        sample_(sample),
        target_(target),
        steps_(static_cast<Index>(kernel.input_lengths[sample])),
        states_(2 * smaller(static_cast<Index>(kernel.target_lengths[sample]), steps_ + 1) + 1),
        pitch_(pitch(states_ / 2)),
        memory_(memory + 2) {
    for (Index i = 0; i < (steps_ + 5) * pitch_; ++i) memory[i] = -infinity<T>;
    for (Index s = 3; s < states_; s += 2) row(skips)[s] = label(s) != label(s - 2) ? 0 : -infinity<T>;
  }

  void run() const {
    row(forward)[0] = 0;
    T total = 0;
    for (Index t = 0; t < steps_; ++t) total += advance(t, row(forward + t), row(forward + t + 1), -1);
    const T* const last = row(forward + steps_) + states_;
    total += joined(last[-1], last[-2], -infinity<T>)[0];
    const bool is_hopeless = total == -infinity<T>;
    kernel_.losses[sample_] = is_hopeless && kernel_.zeroes_infinity ? 0 : -total;
    if (kernel_.slopes == nullptr) return;
    for (Index t = 0; t < kernel_.steps; ++t) {
      const T first = is_hopeless && !kernel_.zeroes_infinity && t < steps_ ? total - total : 0;
      for (Index c = 0; c < kernel_.classes; ++c) kernel_.slopes[offset(t) + c] = first;
    }
    row(backward + steps_ % 2)[states_ - 1] = 0;
    for (Index t = steps_ - 1; t >= 0 && !is_hopeless; --t) {
      advance(t, row(backward + (t + 1) % 2), row(backward + t % 2), 1);
      share_out(t);
    }
  }

 private:
  enum Row { skips, emitted, backward, forward = backward + 2 };

  WEFT_INLINE T* row(Index number) const { return memory_ + number * pitch_; }
  WEFT_INLINE Index offset(Index t) const { return (t * kernel_.batch + sample_) * kernel_.classes; }
  WEFT_INLINE Index label(Index s) const { return s % 2 == 0 ? kernel_.blank : static_cast<Index>(target_[s / 2]); }

  WEFT_INLINE static V joined(V a, V b, V c) {
    const V most = maximum(maximum(a, b), c), base = where(most == -infinity<T>, 0, most);
    return log(exp_flushed(a - base) + exp_flushed(b - base) + exp_flushed(c - base)) + base;
  }

  // Gives what it took off.
  WEFT_INLINE T level(T* logs, V most) const {
    const T largest = fold_lanes(most, [](auto a, auto b) { return maximum(a, b); });
    for (Index s = 0; s < states_ && largest != -infinity<T>; s += lanes<T>)
      (V::load(logs + s) - largest).store(logs + s);
    return largest;
  }

  // A state is reached from itself, and from the next one or two on `side`.
  WEFT_NOINLINE T advance(Index t, const T* from, T* to, Index side) const {
    for (Index s = 0; s < states_; ++s) row(emitted)[s] = kernel_.log_probabilities[offset(t) + label(s)];
    V most = -infinity<T>;
    for (Index s = 0; s < states_; s += lanes<T>) {
      const V far = V::load(from + s + 2 * side) + V::load(row(skips) + s + 1 + side);
      const V logs = joined(V::load(from + s), V::load(from + s + side), far) + V::load(row(emitted) + s);
      logs.store(to + s), most = maximum(most, logs);
    }
    return level(to, most);
  }

  // Each class's slope is minus the chance that a way has it at this step.
  WEFT_INLINE void share_out(Index t) const {
    T* const chances = row(forward + t + 1);
    V most = -infinity<T>, sum = 0;
    for (Index s = 0; s < states_; s += lanes<T>) {
      const V own = V::load(row(emitted) + s);
      const V logs = V::load(chances + s) + V::load(row(backward + t % 2) + s) - where(own == -infinity<T>, 0, own);
      logs.store(chances + s), most = maximum(most, logs);
    }
    level(chances, most);
    for (Index s = 0; s < states_; s += lanes<T>) {
      const V chance = exp_flushed(V::load(chances + s));
      chance.store(chances + s), sum += chance;
    }
    const T share = 1 / sum_lanes(sum);
    for (Index s = 0; s < states_; ++s) kernel_.slopes[offset(t) + label(s)] -= chances[s] * share;
  }

  const Ctc<T>& kernel_;
  Index sample_;
  const std::int64_t* target_;
  Index steps_, states_, pitch_;
  T* memory_;
};

template <class T>
void run(const Ctc<T>& kernel, Context& context) {
  const Scratch<Index> starts(context, kernel.batch);
  if (!starts) return;
  for (Index sample = 0, end = 0; sample < kernel.batch; ++sample) {
    const std::int64_t length = kernel.target_lengths[sample], steps = kernel.input_lengths[sample];
    const Index start = starts.data()[sample] = kernel.is_packed ? end : sample * kernel.width;
    bool holds =
        steps >= 0 && steps <= kernel.steps && length >= 0 && length <= kernel.width - (kernel.is_packed ? start : 0);
    for (end = start; holds && end < start + length; ++end)
      holds = kernel.targets[end] >= 0 && kernel.targets[end] < kernel.classes && kernel.targets[end] != kernel.blank;
    if (!holds) return static_cast<void>(context.fault = {ErrorCode::invalid_argument, sample, 0});
  }
  // A plan needs the same room for any values. A target that is longer than its input has no way.
  const Index longest = smaller(kernel.width, kernel.steps + 1);
  const Team team = team_for(context, Gate::scan, kernel.steps * kernel.batch * longest);
  const Scratch<T> room(context, CtcSample<T>::room(kernel.steps, longest), team.workers);
  if (!room) return;
  for_each_range(context, team, Cap::scan_rows, kernel.batch, 1, [&](Index begin, Index end, int worker) {
    for (Index sample = begin; sample < end; ++sample)
      CtcSample<T>(kernel, sample, kernel.targets + starts.data()[sample], room.data(worker)).run();
  });
}

}}  // namespace weft::detail::kernels::WEFT_ISA
