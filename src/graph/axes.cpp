#include "graph/axes.hpp"

#include <algorithm>
#include <bit>

#include "weft/io/json.hpp"

namespace weft::detail::tracing {
namespace {

constexpr std::size_t most_ops = 1 << 20;
constexpr std::size_t most_traces = 128;
constexpr Index always_checked = 64;  // every extent up to this is
constexpr Index farthest_probe = 1 << 20;
constexpr int random_points = 256;
constexpr Index last_seed = 64;

// Extents other than `example` that a function may well take. 1 is not among them, since it may only broadcast.
std::vector<Index> neighbours_of(Index example) {
  std::vector<Index> extents{example + 1, 2 * example, example - 1, 3 * example, 4 * example, example / 2};
  for (Index step = 2; step <= 1024; step *= 2) extents.push_back(example + step);
  std::erase_if(extents, [&](Index extent) { return extent < 2 || extent == example; });
  return extents;
}

// A small step does not show that an axis is free. Two signals that must have as many frames can each grow alone, by
// less than a hop, and a file would then keep the example's count of frames. So these are at least twice or half the
// example's, unless an option sets a nearer bound.
std::vector<Index> near_to(const FreeAxis& axis) {
  std::vector<Index> extents = neighbours_of(axis.example);
  std::erase_if(extents, [&](Index extent) { return extent > axis.example / 2 && extent < 2 * axis.example; });
  const Index least = larger<Index>(axis.min, 1);
  if (axis.is_asked_for && least < axis.example && (least > 1 || axis.example < 4)) extents.push_back(least);
  return extents;
}

// A multiple of the example's, and one that leaves its remainders by powers of two.
std::vector<Index> far_from(Index example) {
  const auto step = static_cast<Index>(std::bit_ceil(static_cast<std::uint64_t>(larger<Index>(4096, 4 * example))));
  if (example == 0) return {step};
  return {example + step, step / example * example};
}

bool allows(const FreeAxis& axis, Index extent) {
  return extent >= axis.min && (axis.max == dyn || extent <= axis.max);
}

}  // namespace

FreeAxes::FreeAxes(const Subject& subject, const std::vector<io::OnnxAxis>& options,
                   const std::vector<std::string>& input_names)
    : subject_(subject) {
  list_axes(options, input_names);
  rehearse(subject);
  Graph graph;
  if (!takes(example(), graph)) fail(ErrorCode::unsupported, "the function fails when it is called again: ", refusal_);
  if (graph.ops.size() > most_ops) fail(ErrorCode::unsupported, "the function applies more than ", most_ops, " ops");
  traces_.push_back(std::move(graph));
  takes(example(), graph);
  auto difference = compare_structure(traces_[0], graph);
  if (difference || (difference = Claims(traces_).check(graph))) {
    fail(ErrorCode::unsupported, difference->place.describe(subject.names),
         ": it changes from one call to the next on the same inputs");
  }

  drop_fixed_axes();
  tie_broadcast_axes();
  if (traces_[0].selects) axes_.push_back({.name = "", .members = {}, .example = 0, .min = 0, .max = last_seed});
  traced_.push_back(example());
  for (std::size_t axis = 0; axis < axes_.size(); ++axis) probe(axis);
  if (traces_[0].selects) check_selections(axes_.back());
  for (int count = 0; axes_.size() > 1 && count < 8; ++count) {
    const Point point = random_point();
    if (!takes_alike(point, graph)) continue;
    traces_.push_back(std::move(graph));
    traced_.push_back(point);
  }
}

void FreeAxes::list_axes(const std::vector<io::OnnxAxis>& options, const std::vector<std::string>& input_names) {
  for (std::size_t input = 0; input < subject_.examples.size(); ++input) {
    const Example& given = subject_.examples[input];
    for (int axis = 0; axis < given.node->layout.rank(); ++axis) {
      if ((given.dyn_axes >> axis & 1U) == 0) continue;
      const Index extent = given.node->layout.extents[axis];
      axes_.push_back(
          {input_names[input] + "_axis_" + std::to_string(axis), {{input, axis}}, extent, smaller<Index>(extent, 1)});
    }
  }
  for (const io::OnnxAxis& option : options) follow_option(option, input_names);
  for (const FreeAxis& axis : axes_) {
    if (allows(axis, axis.example)) continue;
    fail(ErrorCode::invalid_argument, "the example's extent of ", files::in_quotes(axis.name), " is ", axis.example,
         ", which is outside its min and max");
  }
}

void FreeAxes::follow_option(const io::OnnxAxis& option, const std::vector<std::string>& input_names) {
  if (option.input < 0 || option.input >= std::ssize(subject_.examples)) {
    fail(ErrorCode::out_of_range, "axes: there is no input ", option.input, " among ", subject_.examples.size());
  }
  const auto input = static_cast<std::size_t>(option.input);
  const Extents& extents = subject_.examples[input].node->layout.extents;
  const std::pair member(input, wrap_axis(option.axis, extents.size()));
  const auto refuse = [&](const char* cause) {
    fail(ErrorCode::invalid_argument, "axes: axis ", option.axis, " of ", files::in_quotes(input_names[input]), ", ",
         extents, ", ", cause);
  };
  if (member.second < 0) refuse("does not exist");
  if (option.min < 0 || (option.max != dyn && option.max < option.min)) refuse("has a min and a max that are no range");
  const auto own =
      std::ranges::find_if(axes_, [&](const FreeAxis& axis) { return std::ranges::count(axis.members, member) != 0; });
  if (own == axes_.end())
    return option.fixed ? void() : refuse("is not dyn in the example's type, or is fixed by another option");
  if (option.fixed && own->is_asked_for) refuse("is both fixed and free");
  if (option.fixed) return void(axes_.erase(own));

  own->is_asked_for = true;
  own->min = option.min;
  own->max = option.max;
  if (option.name.empty()) return;
  const auto twin =
      std::ranges::find_if(axes_, [&](const FreeAxis& axis) { return axis.is_named && axis.name == option.name; });
  own->name = option.name;
  own->is_named = true;
  if (twin == axes_.end() || twin == own) return;
  if (twin->example != own->example) refuse("has another extent than the axis whose name it shares");
  tie(static_cast<std::size_t>(smaller(own, twin) - axes_.begin()),
      static_cast<std::size_t>(larger(own, twin) - axes_.begin()));
}

void FreeAxes::tie(std::size_t kept, std::size_t absorbed) {
  FreeAxis& axis = axes_[kept];
  const FreeAxis& other = axes_[absorbed];
  if (other.is_named) axis.name = other.name;
  axis.is_named = axis.is_named || other.is_named;
  axis.is_asked_for = axis.is_asked_for || other.is_asked_for;
  axis.min = larger(axis.min, other.min);
  if (other.max != dyn) axis.max = axis.max == dyn ? other.max : smaller(axis.max, other.max);
  axis.members.insert(axis.members.end(), other.members.begin(), other.members.end());
  axes_.erase(axes_.begin() + static_cast<Index>(absorbed));
}

// Whether the function takes an extent within that reach for all of these at once.
bool FreeAxes::can_move(const std::vector<std::size_t>& together, Reach reach) {
  if (std::ranges::count_if(together, [&](std::size_t axis) { return axes_[axis].is_named; }) > 1) return false;
  const FreeAxis& first = axes_[together[0]];
  std::vector<Index> extents = reach == Reach::far ? far_from(first.example) : near_to(first);
  for (const std::size_t axis : together) {
    if (axes_[axis].max > first.example) extents.push_back(axes_[axis].max);
  }
  Graph graph;
  return std::ranges::any_of(extents, [&](Index extent) {
    Point point = example();
    for (const std::size_t axis : together) point[axis] = extent;
    return std::ranges::all_of(together, [&](std::size_t axis) { return allows(axes_[axis], extent); }) &&
           takes(point, graph);
  });
}

// The fewest axes of the same extent with which it can move, itself first. None if it cannot move.
std::vector<std::size_t> FreeAxes::partners_of(std::size_t axis, Reach reach) {
  if (can_move({axis}, reach)) return {axis};
  std::vector<std::size_t> others;
  for (std::size_t other = 0; other < axes_.size(); ++other) {
    if (other == axis || axes_[other].example != axes_[axis].example) continue;
    if (reach == Reach::near || !can_move({other}, reach)) others.push_back(other);
  }
  std::vector<std::vector<std::size_t>> sets;
  const auto add_set = [&](const auto& is_in) {
    sets.push_back({axis});
    for (std::size_t i = 0; i < others.size(); ++i) {
      if (is_in(i)) sets.back().push_back(others[i]);
    }
  };
  if (others.size() <= 7) {
    for (unsigned mask = 1; mask < 1U << others.size(); ++mask)
      add_set([&](std::size_t i) { return (mask >> i & 1U) != 0; });
  } else {  // each alone, all but each, those in the same place, and all
    for (std::size_t one = 0; one < others.size(); ++one) {
      add_set([&](std::size_t i) { return i == one; });
      add_set([&](std::size_t i) { return i != one; });
    }
    add_set([&](std::size_t i) { return axes_[others[i]].members[0].second == axes_[axis].members[0].second; });
    add_set([](std::size_t /*i*/) { return true; });
  }
  std::ranges::stable_sort(sets, {}, &std::vector<std::size_t>::size);
  for (std::vector<std::size_t>& set : sets) {
    if (!can_move(set, reach)) continue;
    for (std::size_t i = set.size() - 1; i > 0 && others.size() > 7; --i) {
      std::vector<std::size_t> fewer = set;
      fewer.erase(fewer.begin() + static_cast<Index>(i));
      if (can_move(fewer, reach)) set = fewer;
    }
    return set;
  }
  return {};
}

void FreeAxes::drop_fixed_axes() {
  for (std::size_t axis = 0; axis < axes_.size();) {
    refusal_ = "its min and max leave no other extent";
    std::vector<std::size_t> set = partners_of(axis, Reach::far);
    if (set.empty()) set = partners_of(axis, Reach::near);
    if (set.empty()) {
      if (axes_[axis].is_asked_for)
        fail(ErrorCode::invalid_argument, "the axis ", files::in_quotes(axes_[axis].name),
             " cannot be free: ", refusal_);
      axes_.erase(axes_.begin() + static_cast<Index>(axis));
      continue;
    }
    std::ranges::sort(set);
    for (std::size_t i = set.size() - 1; i > 0; --i) tie(set[0], set[i]);
    axis =
        axis + 1 - static_cast<std::size_t>(std::ranges::count_if(set, [&](std::size_t each) { return each < axis; }));
  }
}

// Where the examples have an extent of 1, an axis can move alone only because the other broadcasts.
void FreeAxes::tie_broadcast_axes() {
  Graph graph;
  for (std::size_t a = 0; a < axes_.size(); ++a) {
    for (std::size_t b = axes_.size() - 1; b > a; --b) {
      if (axes_[a].example != 1 || axes_[b].example != 1) continue;
      const auto takes_pair = [&](Index first, Index second) {
        Point point = example_with(a, first);
        point[b] = second;
        return allows(axes_[a], first) && allows(axes_[b], second) && takes(point, graph);
      };
      if (!(axes_[a].is_named && axes_[b].is_named) && !takes_pair(2, 4) && !takes_pair(4, 2) && takes_pair(2, 2) &&
          takes_pair(4, 4))
        tie(a, b);
    }
  }
}

// Learns whether the function reads the axis, and keeps a few traces along it.
void FreeAxes::probe(std::size_t at) {
  FreeAxis& axis = axes_[at];
  axis.is_read = !axis.members.empty() && axis.max == dyn && !can_move({at}, Reach::far);
  std::vector<Index> extents = neighbours_of(axis.example);
  for (Index extent = 0; extent <= always_checked; ++extent) extents.push_back(extent);
  for (int count = 0; count < 32; ++count) {
    const auto extent = static_cast<Index>(random_() % static_cast<std::uint64_t>(axis.bound() + 1));
    extents.insert(extents.end(), {extent, extent / 64 * 64});
  }
  for (Index extent = 128; extent <= farthest_probe; extent *= 2) extents.insert(extents.end(), {extent - 1, extent});
  extents.insert(extents.end(), {axis.min, axis.bound()});
  std::ranges::sort(extents);
  extents.erase(std::unique(extents.begin(), extents.end()), extents.end());

  for (const Index extent : extents) {
    Graph graph;
    if (!allows(axis, extent) || !takes_alike(example_with(at, extent), graph)) continue;
    axis.is_read = axis.is_read || graph.extents_read != traces_[0].extents_read;
    axis.taken.push_back(extent);
    if (extent > axis.bound() || extent == axis.example || (axis.taken.size() > 3 && axis.taken.size() % 11 != 0))
      continue;
    traces_.push_back(std::move(graph));
    traced_.push_back(example_with(at, extent));
  }
  if (axis.taken.empty()) axis.taken.push_back(axis.example);
}

// Made-up sizes are too few to reveal what a program does with one, or which of them belong together.
void FreeAxes::check_selections(const FreeAxis& seeds) const {
  if (seeds.is_read)
    fail(ErrorCode::unsupported, "the function reads a size that depends on values, as that of nonzero's result does");
  if (2 * std::ssize(seeds.taken) < last_seed)
    fail(ErrorCode::unsupported, "the function needs a selection to have a certain size: ", refusal_);
}

FreeAxes::Point FreeAxes::example() const {
  Point point;
  for (const FreeAxis& axis : axes_) point.push_back(axis.example);
  return point;
}

FreeAxes::Point FreeAxes::example_with(std::size_t axis, Index extent) const {
  Point point = example();
  point[axis] = extent;
  return point;
}

// Each axis is at one of its ends half of the time.
FreeAxes::Point FreeAxes::random_point() {
  Point point;
  for (const FreeAxis& axis : axes_) {
    const auto count = larger<std::size_t>(
        static_cast<std::size_t>(std::ranges::upper_bound(axis.taken, axis.bound()) - axis.taken.begin()), 1);
    const std::uint64_t choice = random_() % 4;
    point.push_back(axis.taken[choice == 0 ? 0 : choice == 1 ? count - 1 : random_() % count]);
  }
  return point;
}

std::vector<FreeAxes::Point> FreeAxes::points_to_check() {
  std::vector<Point> points = traced_;
  Index longest_read = 0;
  for (std::size_t at = 0; at < axes_.size(); ++at) {
    const FreeAxis& axis = axes_[at];
    for (Index extent = axis.min; axis.is_read && extent <= axis.bound(); ++extent)
      points.push_back(example_with(at, extent));
    for (const Index extent : axis.taken) {
      if (!axis.is_read || extent > axis.bound()) points.push_back(example_with(at, extent));
    }
    if (axis.is_read) longest_read = larger(longest_read, axis.bound());
  }
  for (int count = 0; axes_.size() > 1 && count < random_points; ++count) points.push_back(random_point());
  // Random points seldom meet a function that wants its axes in proportion.
  for (Index factor = 2; axes_.size() > 1 && factor <= always_checked; ++factor) {
    Point& point = points.emplace_back();
    for (const FreeAxis& axis : axes_) point.push_back(smaller(factor * axis.example, axis.bound()));
  }
  const bool reads_several = std::ranges::count_if(axes_, &FreeAxis::is_read) > 1;
  for (Index extent = 1; reads_several && extent <= longest_read; ++extent) {
    Point& point = points.emplace_back(example());
    for (std::size_t at = 0; at < axes_.size(); ++at) {
      if (axes_[at].is_read) point[at] = std::clamp(extent, axes_[at].min, axes_[at].bound());
    }
  }
  return points;
}

void FreeAxes::settle(const std::function<void(const std::vector<Graph>&, Claims&)>& write) {
  const std::vector<Point> points = points_to_check();
  for (bool holds = false; !holds;) {
    holds = true;
    Claims claims(traces_);
    write(traces_, claims);
    Graph graph;
    for (const Point& point : points) {
      if (!takes_alike(point, graph)) continue;
      for (std::size_t at = 0; at < axes_.size(); ++at) {
        FreeAxis& axis = axes_[at];
        axis.least_taken = smaller(axis.least_taken, point[at]);
        axis.most_taken = larger(axis.most_taken, point[at] <= axis.bound() ? point[at] : 0);
      }
      const std::optional<Difference> difference = claims.check(graph);
      if (!difference) continue;
      if (std::ranges::count(traced_, point) != 0 || traced_.size() > most_traces + 16 * axes_.size())
        report(point, *difference);
      traces_.push_back(std::move(graph));
      traced_.push_back(point);
      holds = false;
      break;
    }
  }
}

bool FreeAxes::takes(const Point& point, Graph& graph) {
  std::vector<Extents> extents;
  for (const Example& given : subject_.examples) extents.push_back(given.node->layout.extents);
  for (std::size_t at = 0; at < axes_.size(); ++at) {
    for (const auto& [input, axis] : axes_[at].members) extents[input][axis] = point[at];
  }
  const Index seed = !axes_.empty() && axes_.back().members.empty() ? point.back() : 0;
  return trace(subject_, extents, seed, traces_.empty() ? most_ops : traces_[0].ops.size(), graph, refusal_);
}

// As `takes`, where it is an error if the function then does anything else than for the examples.
bool FreeAxes::takes_alike(const Point& point, Graph& graph) {
  if (!takes(point, graph)) return false;
  if (const auto difference = compare_structure(traces_[0], graph)) report(point, *difference);
  return true;
}

void FreeAxes::report(const Point& point, const Difference& difference) const {
  std::string where;
  for (std::size_t at = 0; at < axes_.size(); ++at) {
    if (point[at] != axes_[at].example && !axes_[at].members.empty())
      append(where, {where.empty() ? ", where " : " and ", files::in_quotes(axes_[at].name), " is ", point[at]});
  }
  fail(ErrorCode::unsupported, difference.place.describe(subject_.names), where, ": ", difference.cause,
       ". With the option `axes`, give the axis a min or a max, or fix it");
}

}  // namespace weft::detail::tracing
