// Marsaglia and Tsang's method, in double. A shape below 1 is drawn as one more, and then shrunk.
#pragma once

#include "weft/core/philox.hpp"
#include "weft/kernels/cpu/parallel.hpp"
#include "weft/kernels/gamma.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

// From the series of the distribution function, whose terms and their slopes by the shape are summed together.
WEFT_INLINE double gamma_slope(double shape, double x, double log_x) {
  double shifted = shape + 1, digamma = 0;
  for (; shifted < 8; ++shifted) digamma -= 1 / shifted;
  const double u = 1 / (shifted * shifted);
  digamma += WEFT_LIBC(log)(shifted) - 0.5 / shifted - u * (1.0 / 12 - u * (1.0 / 120 - u * (1.0 / 252 - u / 240)));
  double term = 1, rate = log_x - digamma, sum = rate;
  for (int k = 1; term > 1e-10; ++k) {
    const double inverse = 1 / (shape + k);
    term *= x * inverse, rate -= inverse, sum += term * rate;
  }
  return -sum / shape;
}

template <class T>
void draw_gamma(const DrawGamma<T>& kernel, Index at) {
  const double given = kernel.shapes[at], shape = given < 1 ? given + 1 : given;
  const double d = shape - 1.0 / 3, c = 1 / WEFT_LIBC(sqrt)(9 * d);
  const auto place = static_cast<std::uint64_t>(at);

  for (std::uint32_t attempt = 0;; ++attempt) {
    std::uint32_t words[4][1] = {
        {static_cast<std::uint32_t>(place)}, {static_cast<std::uint32_t>(place >> 32U)}, {attempt}, {0}};
    philox(static_cast<std::uint64_t>(*kernel.seed), words);
    const auto uniform = [&](int i) { return (words[i][0] + 0.5) * 0x1p-32; };
    const double z = WEFT_LIBC(sqrt)(-2 * WEFT_LIBC(log)(uniform(0))) * WEFT_LIBC(cos)(6.283185307179586 * uniform(1));
    const double root = 1 + c * z, v = root * root * root;
    if (root <= 0 || (uniform(2) > 1 - 0.0331 * z * z * z * z &&
                      WEFT_LIBC(log)(uniform(2)) > z * z / 2 + d * (1 - v + WEFT_LIBC(log)(v))))
      continue;
    const double log_x = WEFT_LIBC(log)(d * v), shrinking = given < 1 ? WEFT_LIBC(log)(uniform(3)) / given : 0;
    kernel.logs[at] = static_cast<T>(log_x + shrinking);
    if (kernel.slopes != nullptr)
      kernel.slopes[at] = static_cast<T>(
          (shape < 500 ? gamma_slope(shape, d * v, log_x) : (1 - 1.5 * c * z / root) / d) - shrinking / given);
    return;
  }
}

template <class T>
void run(const DrawGamma<T>& kernel, Context& context) {
  for_each_range(context, team_for(context, Gate::random, 4 * kernel.count), Cap::random_elements, kernel.count, 1,
                 [&](Index begin, Index end, int) {
                   for (Index at = begin; at < end; ++at) draw_gamma(kernel, at);
                 });
}

}}  // namespace weft::detail::kernels::WEFT_ISA
