// Initializers that rework their drawn values on the host. They are PyTorch's.
#pragma once

#include "weft/nn/init.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

inline double normal_cdf(double x) { return WEFT_LIBC(erfc)(-x * 0.7071067811865476) / 2; }

// Abramowitz and Stegun's estimate 26.2.23, then two of Halley's steps. `p` is inside (0, 1).
inline double normal_quantile(double p) {
  const double tail = smaller(p, 1 - p);
  const double t = WEFT_LIBC(sqrt)(-2 * WEFT_LIBC(log)(tail));
  double x = (2.515517 + t * (0.802853 + t * 0.010328)) / (1 + t * (1.432788 + t * (0.189269 + t * 0.001308))) - t;
  for (int step = 0; step < 2; ++step) {
    const double miss = (normal_cdf(x) - tail) * 2.5066282746310002 * WEFT_LIBC(exp)(x * x / 2);
    x -= miss / (1 + x * miss / 2);
  }
  return p < 0.5 ? x : -x;
}

// The values are uniform, and the options are the mean, the standard deviation and the two bounds.
inline const char* finish_trunc_normal(const Recipe& recipe, const Extents& extents, double* values) {
  const auto [mean, stddev, low, high] = recipe.options;
  if (!(stddev > 0 && low < high)) return "trunc_normal needs a positive standard deviation, and a below b";
  // Probabilities near 0 have more digits than those near 1, so an interval above the mean is mirrored.
  const double scale = low > mean ? -stddev : stddev;
  const double first = normal_cdf((low - mean) / scale);
  const double last = normal_cdf((high - mean) / scale);
  if (!(larger(first, last) > 1e-280)) return "trunc_normal's bounds are too far from its mean";
  for (double& value : std::span(values, static_cast<std::size_t>(product(extents)))) {
    // A float draws exactly 0 once in 2^24 times, which would land on a bound however many deviations away that is.
    const double p = first + (value > 0 ? value : 0x1p-25) * (last - first);
    value = larger(low, smaller(mean + scale * normal_quantile(smaller(p, 1 - 0x1p-53)), high));
  }
  return nullptr;
}

// Gram and Schmidt's method, which gives the Q of a QR factorization whose R has a positive diagonal.
inline void orthonormalize(double* rows, Index count, Index length) {
  const auto inner = [length](const double* a, const double* b) {
    double total = 0;
    for (Index i = 0; i < length; ++i) total += a[i] * b[i];
    return total;
  };
  for (double* row = rows; row != rows + count * length; row += length) {
    for (int pass = 0; pass < 2; ++pass) {  // the second removes what rounding left of the first
      for (const double* done = rows; done != row; done += length) {
        const double overlap = inner(row, done);
        for (Index i = 0; i < length; ++i) row[i] -= overlap * done[i];
      }
    }
    const double norm = WEFT_LIBC(sqrt)(inner(row, row));
    for (Index i = 0; i < length && norm > 0; ++i) row[i] /= norm;
  }
}

// Rotates each cycle of the permutation from its lowest place, so that it needs no memory.
inline void transpose_in_place(double* values, Index rows, Index columns) {
  const auto target = [&](Index place) { return place % columns * rows + place / columns; };
  for (Index start = 0; start < rows * columns; ++start) {
    Index place = target(start);
    while (place > start) place = target(place);
    if (place < start) continue;
    for (place = target(start); place != start; place = target(place)) std::swap(values[start], values[place]);
  }
}

inline const char* finish_orthogonal(const Recipe& recipe, const Extents& extents, double* values) {
  if (extents.size() < 2) return "orthogonal needs at least two axes";
  const Index rows = extents[0];
  const Index columns = product(extents, 1);
  orthonormalize(values, smaller(rows, columns), larger(rows, columns));
  if (rows > columns) transpose_in_place(values, columns, rows);
  for (Index i = 0; i < rows * columns; ++i) values[i] *= recipe.options[0];
  return nullptr;
}

inline const char* finish_eye(const Recipe& /*recipe*/, const Extents& extents, double* values) {
  if (extents.size() != 2) return "eye needs two axes";
  for (Index i = 0; i < smaller(extents[0], extents[1]); ++i) values[i * extents[1] + i] = 1;
  return nullptr;
}

inline const char* finish_dirac(const Recipe& recipe, const Extents& extents, double* values) {
  const auto groups = convert<Index>(recipe.options[0]);
  if (extents.size() < 3 || extents.size() > 5) return "dirac needs three to five axes";
  if (groups <= 0 || extents[0] % groups != 0) return "dirac's groups must divide the first extent";
  if (product(extents) == 0) return nullptr;
  Index centre = 0;
  for (int axis = 2; axis < extents.size(); ++axis) centre = centre * extents[axis] + extents[axis] / 2;
  for (Index out = 0; out < extents[0]; ++out) {
    const Index in = out % (extents[0] / groups);
    if (in < extents[1]) values[(out * extents[1] + in) * product(extents, 2) + centre] = 1;
  }
  return nullptr;
}

inline const char* finish_sparse(const Recipe& recipe, const Extents& extents, double* values) {
  const double sparsity = recipe.options[0];
  if (extents.size() != 2) return "sparse needs two axes";
  if (!(sparsity >= 0 && sparsity <= 1)) return "the sparsity must be from 0 to 1";
  const Index rows = extents[0];
  std::uint64_t key = 0;  // the drawn values also seed the choice of the zeros
  for (Index i = 0; i < product(extents); ++i) key = (key << 7 | key >> 57) ^ WEFT_BIT_CAST(std::uint64_t, values[i]);
  for (Index column = 0; column < extents[1]; ++column) {
    auto left = static_cast<std::uint64_t>(WEFT_LIBC(ceil)(sparsity * static_cast<double>(rows)));
    for (Index row = 0; row < rows; ++row) {
      std::uint32_t words[4][1] = {{static_cast<std::uint32_t>(row)}, {static_cast<std::uint32_t>(column)}, {}, {}};
      philox(key, words);
      if ((std::uint64_t{words[0][0]} << 32 | words[1][0]) % static_cast<std::uint64_t>(rows - row) >= left) continue;
      values[row * extents[1] + column] = 0;
      --left;
    }
  }
  return nullptr;
}

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft::nn::init { inline namespace WEFT_CONFIG {

/// Normal, but only inside [a, b]. As in PyTorch, the bounds are values, and not counts of deviations.
constexpr Initializer trunc_normal(double mean = 0, double stddev = 1, double a = -2, double b = 2) {
  return Initializer({.source = detail::Recipe::Source::uniform,
                      .second = 1,
                      .finish = detail::finish_trunc_normal,
                      .options = {mean, stddev, a, b}});
}

/// Takes a weight as [out, the rest], and makes its rows or its columns, whichever are fewer, orthogonal and `gain`
/// long.
constexpr Initializer orthogonal(double gain = 1) {
  return Initializer(
      {.source = detail::Recipe::Source::normal, .second = 1, .finish = detail::finish_orthogonal, .options = {gain}});
}

/// The identity, for a weight [out, in].
constexpr Initializer eye() { return Initializer({.finish = detail::finish_eye}); }

/// The identity for a convolution's weight [out, in / groups, kernel...].
constexpr Initializer dirac(Index groups = 1) {
  return Initializer({.finish = detail::finish_dirac, .options = {static_cast<double>(groups)}});
}

/// Normal, for a weight [out, in], but with the fraction `sparsity` of each column set to 0.
constexpr Initializer sparse(double sparsity, double stddev = 0.01) {
  return Initializer({.source = detail::Recipe::Source::normal,
                      .second = stddev,
                      .finish = detail::finish_sparse,
                      .options = {sparsity}});
}

}}  // namespace weft::nn::init::WEFT_CONFIG
