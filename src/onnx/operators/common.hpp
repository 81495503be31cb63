// What the functions of the operators are written with.
#pragma once

#include <algorithm>
#include <cmath>

#include "onnx/reading/call.hpp"

namespace weft::detail::onnx::reading {

using dynamic::Along, dynamic::Function, dynamic::In, dynamic::Reducing;
using dynamic::along_axis, dynamic::attention, dynamic::batch_norm, dynamic::cat, dynamic::convolve, dynamic::expand,
    dynamic::gather, dynamic::group_norm, dynamic::index_select, dynamic::interpolate, dynamic::linear, dynamic::matmul,
    dynamic::permute, dynamic::pool, dynamic::recurrence, dynamic::reduce, dynamic::reshape, dynamic::row_norm,
    dynamic::scatter, dynamic::select, dynamic::slice_by;
using dynamic::axes_from, dynamic::broadcast, dynamic::count_up, dynamic::filled, dynamic::list_of, dynamic::map,
    dynamic::number, dynamic::table_of;

// For the operators that take any number of inputs or outputs.
inline constexpr int any_count = highest<int>;

// A list as extents or axes.
inline Extents extents_from(const Wholes& list) {
  require(list.size() <= max_rank, "a tensor has at most 8 axes, and there are ", list.size());
  return list;
}

inline Wholes list_from(const Extents& extents) { return {extents.begin(), extents.end()}; }

// Counts a negative index from the end.
inline Array wrapped(In index, Index extent) { return where(index < 0, index + static_cast<double>(extent), index); }

}  // namespace weft::detail::onnx::reading
