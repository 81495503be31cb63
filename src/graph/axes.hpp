// Finds which axes of a function's inputs are free, and checks a writer's claims over their extents.
#pragma once

#include <functional>
#include <random>

#include "graph/claims.hpp"
#include "weft/onnx/save.hpp"

namespace weft::detail::tracing {

// Axes of the inputs that always have one extent. One with no members is the seed of the sizes that depend on values.
struct FreeAxis {
  std::string name;
  std::vector<std::pair<std::size_t, int>> members;  // an input, and its axis
  Index example;
  Index min = 1;
  Index max = dyn;
  bool is_named = false;
  bool is_asked_for = false;   // an option is about it
  bool is_read = false;        // by the program, which may do anything with it, or held below some extent
  std::vector<Index> taken{};  // some extents that the function takes, with the other axes as in the examples
  Index least_taken = example;
  Index most_taken = example;

  // Up to where it is checked.
  Index bound() const { return max != dyn ? max : larger<Index>(4096, 4 * example); }
};

class FreeAxes {
 public:
  FreeAxes(const Subject& subject, const std::vector<io::OnnxAxis>& options,
           const std::vector<std::string>& input_names);

  const std::vector<FreeAxis>& all() const { return axes_; }

  // Calls `write(traces, claims)`, whose first trace is the examples', until its claims hold at all the extents that
  // are checked. Each time that one does not, the trace that shows it joins the others.
  void settle(const std::function<void(const std::vector<Graph>&, Claims&)>& write);

 private:
  using Point = std::vector<Index>;  // an extent for each of `axes_`
  enum class Reach { near, far };

  void list_axes(const std::vector<io::OnnxAxis>& options, const std::vector<std::string>& input_names);
  void follow_option(const io::OnnxAxis& option, const std::vector<std::string>& input_names);
  void tie(std::size_t kept, std::size_t absorbed);
  bool can_move(const std::vector<std::size_t>& together, Reach reach);
  std::vector<std::size_t> partners_of(std::size_t axis, Reach reach);
  void drop_fixed_axes();
  void tie_broadcast_axes();
  void probe(std::size_t axis);
  void check_selections(const FreeAxis& seeds) const;

  Point example() const;
  Point example_with(std::size_t axis, Index extent) const;
  Point random_point();
  std::vector<Point> points_to_check();

  bool takes(const Point& point, Graph& graph);
  bool takes_alike(const Point& point, Graph& graph);
  void report(const Point& point, const Difference& difference) const;

  const Subject& subject_;
  std::vector<FreeAxis> axes_;
  std::vector<Graph> traces_;
  std::vector<Point> traced_;
  std::string refusal_;  // the function's last
  std::mt19937_64 random_;
};

}  // namespace weft::detail::tracing
