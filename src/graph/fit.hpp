// Finds the formula behind a number that a program computed from extents, given its value in several traces.
#pragma once

#include <map>

#include "graph/size.hpp"

namespace weft::detail::tracing {

// A formula from here holds in the traces that it was fitted to. Whether it holds in others remains to be checked.
class Fitter {
 public:
  using Wholes = std::vector<std::int64_t>;  // one for each trace

  explicit Fitter(const std::vector<Graph>& traces) : traces_(traces) {}

  Wholes evaluate(const Size& size) const;

  // Lets later formulas use the extents of a value.
  void offer(Index value);

  // The simplest that it can find. Products of the neighbouring extents of the values in `near` are tried early.
  std::optional<Size> fit(const Wholes& wanted, const std::vector<Index>& near);

  // As `fit`, to within `tolerance` of each number's size.
  std::optional<Quantity> fit_real(const std::vector<double>& wanted, double tolerance, const std::vector<Index>& near);

 private:
  struct Term {
    Size size;
    Wholes values;
  };

  bool add(std::vector<Term>& terms, const Size& size) const;
  std::vector<Term> compound_terms(const std::vector<Index>& near) const;
  std::optional<Size> search(const Wholes& wanted, const std::vector<Index>& near) const;
  std::optional<Size> fit_steps(const Wholes& wanted, const std::vector<Term>& terms, std::int64_t most_divisor) const;

  const std::vector<Graph>& traces_;
  std::vector<Term> terms_;  // extents and earlier formulas, no two with the same values
  std::map<Wholes, Size> known_;
};

}  // namespace weft::detail::tracing
