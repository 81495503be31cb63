// Named curves as the bytes of a plot, a table and an event file. These are compiled, and touch no file.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "weft/core/config.hpp"

namespace weft::training { inline namespace WEFT_RELEASE {

/// One value of a curve.
struct Point {
  std::int64_t step = 0;
  double value = 0;
};

}}  // namespace weft::training::WEFT_RELEASE

namespace weft::detail { inline namespace WEFT_RELEASE {

struct Curve {
  std::string_view name;
  std::span<const training::Point> points;
};

std::string curves_as_svg(std::span<const Curve> curves, std::string_view title);

// Rows of `step,name,value` in the order of their steps, with no header.
std::string curves_as_csv(std::span<const Curve> curves);

// The start of an event file that replaces what earlier files say from `first_step` on.
std::string event_file_start(std::int64_t first_step);
std::string curves_as_events(std::span<const Curve> curves);

// A new name each time, which sorts after the earlier ones, since TensorBoard reads a folder in that order.
std::string event_file_name();

}}  // namespace weft::detail::WEFT_RELEASE
