// The curves of a run.
#pragma once

#include <vector>

#include "weft/core/error.hpp"
#include "weft/training/curves.hpp"

namespace weft::training { inline namespace WEFT_CONFIG {

/// Named curves of values against steps. It can be a part of a checkpoint.
class History {
 public:
  static constexpr const char* part_name = "history";

  /// Names that differ only after their last slash, as `loss/train` and `loss/validation` do, are plotted together.
  template <class = void>
  void add(std::string_view name, std::int64_t step, double value) {
    const std::size_t place = find(name);
    if (place == names_.size()) {
      names_.emplace_back(name);
      points_.emplace_back();
    }
    points_[place].push_back({step, value});
  }

  /// In the order of their first points.
  const std::vector<std::string>& names() const { return names_; }

  /// Empty if there is no such curve. It is valid until the history changes.
  std::span<const Point> operator[](std::string_view name) const {
    const std::size_t place = find(name);
    if (place == names_.size()) return {};
    return {points_[place].data(), points_[place].size()};
  }

  template <class Visitor>
  void visit_state(Visitor& visit) {
    Columns columns = to_columns();
    visit("names", columns.names);
    visit("name_sizes", columns.name_sizes);
    visit("sizes", columns.sizes);
    visit("steps", columns.steps);
    visit("values", columns.values);
    if (visit.loaded()) from_columns(columns);
  }

 private:
  // The curves end to end.
  struct Columns {
    std::string names;
    std::vector<std::uint64_t> name_sizes, sizes;
    std::vector<std::int64_t> steps;
    std::vector<double> values;
  };

  std::size_t find(std::string_view name) const {
    std::size_t place = 0;
    while (place < names_.size() && names_[place] != name) ++place;
    return place;
  }

  template <class = void>
  Columns to_columns() const {
    Columns columns;
    for (std::size_t curve = 0; curve < names_.size(); ++curve) {
      columns.names += names_[curve];
      columns.name_sizes.push_back(names_[curve].size());
      columns.sizes.push_back(points_[curve].size());
      for (const Point& point : points_[curve]) {
        columns.steps.push_back(point.step);
        columns.values.push_back(point.value);
      }
    }
    return columns;
  }

  // No size that a file gives is trusted to stay inside its column.
  template <class = void>
  void from_columns(const Columns& columns) {
    *this = {};
    const std::size_t count = detail::smaller(columns.steps.size(), columns.values.size());
    std::string_view names = columns.names;
    for (std::size_t curve = 0, at = 0; curve < detail::smaller(columns.sizes.size(), columns.name_sizes.size());
         ++curve) {
      names.remove_prefix(names_.emplace_back(names.substr(0, columns.name_sizes[curve])).size());
      std::vector<Point>& points = points_.emplace_back();
      for (; points.size() < columns.sizes[curve] && at < count; ++at) {
        points.push_back({columns.steps[at], columns.values[at]});
      }
    }
  }

  std::vector<std::string> names_;
  std::vector<std::vector<Point>> points_;
};

}}  // namespace weft::training::WEFT_CONFIG

namespace weft::detail { inline namespace WEFT_CONFIG {

template <class = void>
std::vector<Curve> curves_of(const training::History& history) {
  std::vector<Curve> curves;
  for (const std::string& name : history.names()) curves.push_back({name, history[name]});
  return curves;
}

}}  // namespace weft::detail::WEFT_CONFIG
