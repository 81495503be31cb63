// The points of several curves in one list.
#pragma once

#include <algorithm>
#include <vector>

#include "weft/training/curves.hpp"

namespace weft::detail { inline namespace WEFT_RELEASE {

struct Row {
  std::size_t curve;
  training::Point point;
};

inline std::vector<Row> rows_by_step(std::span<const Curve> curves) {
  std::vector<Row> rows;
  for (std::size_t curve = 0; curve < curves.size(); ++curve) {
    for (const training::Point& point : curves[curve].points) rows.push_back({curve, point});
  }
  std::stable_sort(rows.begin(), rows.end(), [](const Row& a, const Row& b) { return a.point.step < b.point.step; });
  return rows;
}

}}  // namespace weft::detail::WEFT_RELEASE
