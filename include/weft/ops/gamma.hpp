// The gamma function, and draws from gamma distributions.
#pragma once

#include "weft/kernels/gamma.hpp"
#include "weft/ops/math.hpp"
#include "weft/tensor/random.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// Stirling's series holds from 8 up, so a smaller argument takes eight steps of the recurrence.
template <class T, class D>
WEFT_NOINLINE Any<T, D> log_gamma(const Any<T, D>& x) {
  const auto is_small = x < 8;
  const Any<T, D> small = where(is_small, x, 1), z = where(is_small, x + 8, x), u = 1 / square(z),
                  pair = small * (small + 7);
  const Any<T, D> series = (1.0 / 12 - u * (1.0 / 360 - u * (1.0 / 1260 - u * (1.0 / 1680 - u * (1.0 / 1188))))) / z;
  return (z - 0.5) * log(z) - z + 0.9189385332046728 + series -
         where(is_small, log(pair * (pair + 6) * (pair + 10) * (pair + 12)), 0);
}

template <class T, class D>
WEFT_NOINLINE Any<T, D> log_gamma_slope(const Any<T, D>& x) {
  const Any<T, D> z = x + 8, u = 1 / square(z), pair = x * (x + 7);
  const Any<T, D> series = u * (1.0 / 12 - u * (1.0 / 120 - u * (1.0 / 252 - u * (1.0 / 240 - u * (1.0 / 132)))));
  return log(z) - 0.5 / z - series - (2 * x + 7) * (1 / pair + 1 / (pair + 6) + 1 / (pair + 10) + 1 / (pair + 12));
}

// The logs of draws with a scale of 1. Each shape must be positive and finite.
struct GammaDrawOp {
  static constexpr const char* name = "draw_gamma";

  template <class T, class D>
  Any<T, D> forward(Call& call, const Any<T, D>& shapes) const {
    const Any<T, D> dense = row_major(call.op, shapes),
                    slopes = will_record(shapes) ? call.allocate<T>(shapes) : absent<T, D>();
    const auto seed = randint_any<std::int64_t>(shapes.device(), {}, 0, highest<std::int64_t>);
    Any<T, D> y = call.allocate<T>(dense);
    const kernels::DrawGamma<T> kernel{data_of(dense), data_of(seed), data_of(y), data_of(slopes),
                                       product(call.extents)};
    return usable_or_absent(call.op, seed, slopes) && launch(y, call.op, kernel) ? saving(call, y, {slopes})
                                                                                 : Any<T, D>();
  }

  void backward(auto& pass) const { pass.give_raw(0, pass.gradient() * pass.saved(0)); }
};

}}  // namespace weft::detail::WEFT_CONFIG
