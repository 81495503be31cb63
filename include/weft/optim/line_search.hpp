// A search along a line for a step that meets the strong Wolfe conditions: Nocedal and Wright's algorithms 3.5 and 3.6.
#pragma once

#include "weft/core/dtype.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// The least of the cubic through two trials, within bounds. Where there is none, it is their middle.
inline double cubic_least(const auto& a, const auto& b, double low, double high) {
  const double bend = a.slope + b.slope - 3 * (a.loss - b.loss) / (a.step - b.step),
               square = bend * bend - a.slope * b.slope;
  if (!is_finite(square) || square < 0) return (low + high) / 2;
  const double root = b.step > a.step ? WEFT_LIBC(sqrt)(square) : -WEFT_LIBC(sqrt)(square);
  const double least = b.step - (b.step - a.step) * (b.slope + root - bend) / (b.slope - a.slope + 2 * root);
  return is_finite(least) ? smaller(larger(least, low), high) : (low + high) / 2;
}

// A trial has a `step`, a `loss` and a `slope`, and `evaluate(step)` gives one. The result is never worse than `start`,
// whose step is 0. It gives up after `tries`, and once the steps that are left lie within `resolution`.
template <class Trial>
Trial search_line(const Trial& start, double step, double resolution, Index tries, const auto& evaluate) {
  const auto is_worse = [&](const Trial& trial, const Trial& best) {
    return !is_finite(trial.loss) || !is_finite(trial.slope) ||
           trial.loss > start.loss + 1e-4 * trial.step * start.slope || (best.step != 0 && trial.loss >= best.loss);
  };
  Trial best = start, other = start;  // once it is bracketed, a good step lies between these
  for (bool is_bracketed = false; tries > 0; --tries) {
    const Trial trial = evaluate(step);
    if (is_worse(trial, best)) {
      other = trial, is_bracketed = true;
    } else if (larger(trial.slope, -trial.slope) <= -0.9 * start.slope) {
      return trial;
    } else {
      const bool turns = is_bracketed ? trial.slope * (other.step - best.step) >= 0 : trial.slope >= 0;
      if (turns || !is_bracketed) other = best;
      best = trial, is_bracketed = is_bracketed || turns;
    }
    const double low = smaller(best.step, other.step), high = larger(best.step, other.step), width = high - low;
    if (is_bracketed && width < resolution) break;
    step = is_bracketed ? cubic_least(best, other, low + 0.1 * width, high - 0.1 * width)
                        : cubic_least(other, best, high + 0.01 * width, 10 * high);
  }
  return best;
}

}}  // namespace weft::detail::WEFT_CONFIG
