// What a writer has taken a graph to do at other extents, so that traces at those extents can check it.
#pragma once

#include "graph/fit.hpp"

namespace weft::detail::tracing {

// A number among an op's options.
struct Option {
  std::size_t op;
  std::size_t offset;
  DType type;
};

// Where two traces part ways, or a trace departs from a claim.
struct Difference {
  Place place;
  std::string cause;
};

// Whether both apply the same ops to the same constants, whatever their options and extents.
std::optional<Difference> compare_structure(const Graph& first, const Graph& other);

// An option that nobody asks about is claimed to be the same at all extents.
class Claims {
 public:
  // The traces must have one structure.
  explicit Claims(const std::vector<Graph>& traces) : traces_(traces), fitter_(traces) {}

  // Lets later formulas use the extents of a value.
  void offer(Index value) { fitter_.offer(value); }

  bool varies(const Option& option) const;

  // Whether the option is `size` in all the traces.
  bool is(const Option& option, const Size& size) const;

  // These are empty where no formula is found. With `exactly`, a real number may not be off by its last bits.
  std::optional<Size> follow_whole(const Option& option);
  std::optional<Quantity> follow(const Option& option, bool exactly);

  // The option may have any value.
  void release(const Option& option) { options_.push_back({option, {}, 0}); }

  // The extent of a value that has been offered: a constant if it can be, and otherwise the earliest that equals it.
  Size extent(Index value, int axis);

  // For a trace of the same structure.
  std::optional<Difference> check(const Graph& trace) const;

 private:
  struct OptionClaim {
    Option option;
    std::optional<Quantity> quantity;
    double tolerance;
  };

  Fitter::Wholes wholes_of(const Option& option) const;

  const std::vector<Graph>& traces_;
  Fitter fitter_;
  std::vector<OptionClaim> options_;  // in the order of their ops
  std::map<std::pair<Index, int>, Size> extents_;
};

}  // namespace weft::detail::tracing
