#include "graph/fit.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace weft::detail::tracing {
namespace {

using Wholes = Fitter::Wholes;

// Sums and differences of numbers up to this, and their products with a divisor, do not overflow.
constexpr std::int64_t largest_number = std::int64_t{1} << 48;
constexpr std::size_t most_paired_terms = 24;

bool is_constant(const Wholes& values) { return std::ranges::count(values, values[0]) == std::ssize(values); }

bool is_moderate(const Wholes& values) {
  return std::ranges::all_of(values,
                             [](std::int64_t value) { return -largest_number < value && value < largest_number; });
}

// The places of the smallest and the largest value.
std::pair<std::size_t, std::size_t> ends_of(const Wholes& values) {
  const auto [low, high] = std::ranges::minmax_element(values);
  return {low - values.begin(), high - values.begin()};
}

// `a * term + b`, by the first two traces that differ in the term, and in which the number is not `skipped`.
std::optional<Size> line_through(const Wholes& wanted, const Size& term, const Wholes& values,
                                 std::optional<std::int64_t> skipped = {}) {
  std::size_t first = 0;
  while (wanted[first] == skipped) ++first;
  for (std::size_t i = first + 1; i < wanted.size(); ++i) {
    if (values[i] == values[first] || wanted[i] == skipped) continue;
    const std::int64_t slope = (wanted[i] - wanted[first]) / (values[i] - values[first]);
    return term * slope + (Size(wanted[first]) - Size(values[first]) * slope);
  }
  return term + (wanted[first] - values[first]);
}

// A number as `kept * term + unit * stairs + start`, where the stairs rise with the term.
struct Stairs {
  const Size* term;
  const Wholes* values;
  std::int64_t kept, unit, start;
  Wholes heights;
  double slope;

  // The stairs as `(a * term + b) / divisor`.
  std::optional<Size> divided_by(std::int64_t divisor) const {
    const auto a = larger<std::int64_t>(std::llround(slope * static_cast<double>(divisor)), 1);
    if (a > 16 * divisor || a > 1 << 12) return {};
    std::int64_t low = lowest<std::int64_t>;
    std::int64_t high = highest<std::int64_t>;
    for (std::size_t i = 0; i < heights.size() && low <= high; ++i) {
      low = larger(low, divisor * heights[i] - a * (*values)[i]);
      high = smaller(high, divisor * heights[i] - a * (*values)[i] + divisor - 1);
    }
    if (low > high) return {};
    const auto rest = [&](std::int64_t b) { return (b % divisor + divisor) % divisor; };
    const std::int64_t b = high - rest(high) >= low ? high - rest(high) : high;  // programs round down, or else up
    return *term * kept + (*term * a + rest(b)) / divisor * unit + (start + (b - rest(b)) / divisor * unit);
  }
};

std::optional<Stairs> stairs_of(const Wholes& wanted, const Size& term, const Wholes& values, std::int64_t kept) {
  Stairs stairs{&term, &values, kept, 0, wanted[0] - kept * values[0], {}, 0};
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    stairs.unit = std::gcd(stairs.unit, stairs.heights.emplace_back(wanted[i] - kept * values[i] - stairs.start));
  }
  const auto [low, high] = ends_of(values);
  if (stairs.heights[low] == stairs.heights[high]) return {};
  if (stairs.heights[high] < stairs.heights[low]) stairs.unit = -stairs.unit;
  for (std::int64_t& height : stairs.heights) height /= stairs.unit;
  stairs.slope =
      static_cast<double>(stairs.heights[high] - stairs.heights[low]) / static_cast<double>(values[high] - values[low]);
  return stairs;
}

}  // namespace

double Quantity::along(Curve curve, double size) {
  switch (curve) {
    case Curve::inverse: return 1 / size;
    case Curve::root: return std::sqrt(size);
    case Curve::inverse_root: return 1 / std::sqrt(size);
    case Curve::logarithm: return std::log(size);
    default: return size;
  }
}

Wholes Fitter::evaluate(const Size& size) const {
  Wholes values;
  for (const Graph& trace : traces_) values.push_back(size.in(trace));
  return values;
}

bool Fitter::add(std::vector<Term>& terms, const Size& size) const {
  Wholes values = evaluate(size);
  if (is_constant(values) || !is_moderate(values) || known_.contains(values)) return false;
  terms.push_back({size, std::move(values)});
  return true;
}

void Fitter::offer(Index value) {
  for (int axis = 0; axis < traces_[0].value(value).extents.size(); ++axis) {
    if (add(terms_, Size::extent(value, axis))) known_.emplace(terms_.back().values, terms_.back().size);
  }
}

std::vector<Fitter::Term> Fitter::compound_terms(const std::vector<Index>& near) const {
  std::vector<Term> terms;
  for (const Index value : near) {
    const int rank = value >= 0 ? traces_[0].value(value).extents.size() : 0;
    for (int first = 0; first < rank; ++first) {
      Size product = Size::extent(value, first);
      for (int last = first + 1; last < rank; ++last) add(terms, product = product * Size::extent(value, last));
    }
  }

  // The inputs' extents come first among the terms, and the likeliest others last.
  Sizes chosen;
  for (std::size_t i = 0; i < terms_.size(); ++i) {
    if (i < most_paired_terms / 2 || i + most_paired_terms / 2 >= terms_.size()) chosen.push_back(terms_[i].size);
  }
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    for (std::size_t j = 0; j <= i; ++j) {
      const Size& a = chosen[i];
      const Size& b = chosen[j];
      for (const Size& each : {a * b, a + b, a - b, b - a, least(a, b), most(a, b), a / b, b / a}) add(terms, each);
      for (std::size_t k = 0; i < most_paired_terms / 4 && k <= j; ++k) add(terms, a * b * chosen[k]);
    }
  }
  return terms;
}

// Quotients, multiples of them, and remainders. The smallest divisor that fits is the likeliest.
std::optional<Size> Fitter::fit_steps(const Wholes& wanted, const std::vector<Term>& terms,
                                      std::int64_t most_divisor) const {
  std::vector<Stairs> all;
  for (const std::int64_t kept : {0, 1, -1}) {
    for (const Term& term : terms) {
      if (auto stairs = stairs_of(wanted, term.size, term.values, kept)) all.push_back(std::move(*stairs));
    }
  }
  for (std::int64_t divisor = 2; divisor <= most_divisor; ++divisor) {
    for (const Stairs& stairs : all) {
      if (auto size = stairs.divided_by(divisor); size && evaluate(*size) == wanted) return size;
    }
  }
  return {};
}

std::optional<Size> Fitter::search(const Wholes& wanted, const std::vector<Index>& near) const {
  const auto fit_lines = [&](const std::vector<Term>& terms) -> std::optional<Size> {
    for (const Term& term : terms) {
      if (auto line = line_through(wanted, term.size, term.values); evaluate(*line) == wanted) return line;
    }
    const auto [low, high] = std::ranges::minmax(wanted);
    for (const Term& term : terms) {
      for (const Size& size : {least(*line_through(wanted, term.size, term.values, high), high),
                               most(*line_through(wanted, term.size, term.values, low), low)}) {
        if (evaluate(size) == wanted) return size;
      }
    }
    return {};
  };
  if (auto size = fit_lines(terms_)) return size;
  if (auto size = fit_steps(wanted, terms_, 64)) return size;
  const std::vector<Term> compound = compound_terms(near);
  if (auto size = fit_lines(compound)) return size;
  if (auto size = fit_steps(wanted, compound, 64)) return size;
  return fit_steps(wanted, terms_, 1 << 12);
}

std::optional<Size> Fitter::fit(const Wholes& wanted, const std::vector<Index>& near) {
  if (is_constant(wanted)) return wanted[0];
  if (const auto found = known_.find(wanted); found != known_.end()) return found->second;
  const std::optional<Size> size = is_moderate(wanted) ? search(wanted, near) : std::nullopt;
  if (size && add(terms_, *size)) known_.emplace(wanted, *size);
  return size;
}

std::optional<Quantity> Fitter::fit_real(const std::vector<double>& wanted, double tolerance,
                                         const std::vector<Index>& near) {
  using Curve = Quantity::Curve;
  const auto is_whole = [](double number) { return std::abs(number) < largest_number && number == std::trunc(number); };
  if (std::ranges::all_of(wanted, is_whole)) {
    if (const auto size = fit({wanted.begin(), wanted.end()}, near)) return Quantity{*size};
  }
  const auto fits = [&](const Quantity& quantity) {
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      const double found = quantity.in(traces_[i]);
      if (found != wanted[i] && !(std::abs(found - wanted[i]) <= tolerance * std::abs(wanted[i]) && is_finite(found)))
        return false;
    }
    return true;
  };
  std::vector<Term> terms = terms_;
  for (const Term& term : terms_) add(terms, term.size - 1), add(terms, term.size + 1);
  for (Term& term : compound_terms(near)) terms.push_back(std::move(term));
  for (const bool has_offset : {false, true}) {
    for (const Term& term : terms) {
      for (const Curve curve : {Curve::line, Curve::inverse, Curve::root, Curve::inverse_root, Curve::logarithm}) {
        const auto at = [&](std::size_t i) { return Quantity::along(curve, static_cast<double>(term.values[i])); };
        auto [low, high] = ends_of(term.values);
        if (!is_finite(at(low))) low = 0;
        const double scale = has_offset ? (wanted[high] - wanted[low]) / (at(high) - at(low)) : wanted[high] / at(high);
        const std::size_t nearer = std::abs(at(low)) < std::abs(at(high)) ? low : high;
        const Quantity quantity{term.size, curve, scale, has_offset ? wanted[nearer] - scale * at(nearer) : 0};
        if (fits(quantity)) return quantity;
      }
    }
  }
  return {};
}

}  // namespace weft::detail::tracing
