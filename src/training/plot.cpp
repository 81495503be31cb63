// Curves as SVG: a panel for each name up to its last slash, so that loss/train and loss/validation share one.
#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <vector>

#include "text.hpp"
#include "weft/training/curves.hpp"

namespace weft::detail { inline namespace WEFT_RELEASE {
namespace {

using training::Point;

constexpr double panel_width = 440, panel_height = 280, title_height = 32;
constexpr double left = 62, right = panel_width - 20, top = 32, bottom = panel_height - 44;
constexpr std::size_t most_columns = 2, most_dots = 40;
constexpr double largest_drawn = 1e300;  // so that the difference of two values is finite

// Okabe and Ito's colours, which stay apart for colour-blind readers.
constexpr const char* colours[] = {"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"};

std::string number(double value) { return fixed_digits(value, 1); }

bool is_drawn(const Point& point) { return std::abs(point.value) <= largest_drawn; }

std::string label(double x, double y, std::string_view attributes, std::string_view words) {
  std::string text = "<text x='" + number(x) + "' y='" + number(y) + "' " + std::string(attributes) + ">";
  for (const char letter : printable(words)) {
    switch (letter) {
      case '&': text += "&amp;"; break;
      case '<': text += "&lt;"; break;
      case '>': text += "&gt;"; break;
      default: text += letter;
    }
  }
  return text + "</text>\n";
}

class Axis {
 public:
  Axis(double start, double end) : start_(start), end_(end) {}

  void include(double value) {
    low_ = std::min(low_, value);
    high_ = std::max(high_, value);
  }

  // A curve that falls a hundredfold, as a loss does, shows nothing of its end on a linear axis.
  void settle_values() {
    logarithmic_ = low_ > 0 && high_ > 100 * low_;
    if (logarithmic_) low_ = std::log10(low_), high_ = std::log10(high_);
    settle(logarithmic_ ? 1 : 0);
    const double margin = (high_ - low_) / 25;
    low_ -= margin;
    high_ += margin;
  }

  // Picks the distance between ticks: 1, 2 or 5 times a power of ten, and at least `finest`.
  void settle(double finest) {
    if (low_ > high_) low_ = high_ = 0;
    const double size = std::max(std::abs(low_), std::abs(high_));
    if (high_ - low_ <= size * 1e-9 + 1e-300) {
      const double margin = std::max(size < 1e-290 ? 1 : size / 10, finest);
      low_ -= margin;
      high_ += margin;
    }
    const double rough = (high_ - low_) / 6;
    const double power = std::pow(10, std::floor(std::log10(rough)));
    tick_ = std::max(finest, power * (rough <= power ? 1 : rough <= 2 * power ? 2 : rough <= 5 * power ? 5 : 10));
  }

  double place(double value) const { return place_scaled(logarithmic_ ? std::log10(value) : value); }

  // Calls `draw(place, words)`.
  void for_each_tick(const auto& draw) const {
    const auto last = static_cast<std::int64_t>(std::floor(high_ / tick_));
    for (auto count = static_cast<std::int64_t>(std::ceil(low_ / tick_)); count <= last; ++count) {
      const double value = static_cast<double>(count) * tick_;
      char digits[32];
      const double shown = logarithmic_ ? std::pow(10, value) : value;
      char* end = std::to_chars(digits, std::end(digits), shown, std::chars_format::general, 10).ptr;
      draw(place_scaled(value), std::string_view(digits, end));
    }
  }

 private:
  double place_scaled(double value) const { return start_ + (value - low_) / (high_ - low_) * (end_ - start_); }

  double start_, end_;
  double low_ = std::numeric_limits<double>::infinity(), high_ = -low_;
  double tick_ = 1;
  bool logarithmic_ = false;
};

// Keeps the lowest and the highest point of each column of pixels, so that a long run gives a small file and no
// spike is lost. A value that is not finite leaves a gap.
std::string path_of(std::span<const Point> points, const Axis& x, const Axis& y) {
  const auto across = [&](const Point& point) { return x.place(static_cast<double>(point.step)); };
  std::string path;
  bool joined = false;
  for (auto first = points.begin(); first != points.end();) {
    const auto last = std::find_if(first + 1, points.end(), [&](const Point& point) {
      return is_drawn(point) != is_drawn(*first) || std::floor(across(point)) != std::floor(across(*first));
    });
    if (is_drawn(*first)) {
      const auto [low, high] = std::minmax_element(first, last, [](auto& a, auto& b) { return a.value < b.value; });
      const auto add = [&](const Point& point) {
        path += std::string(joined ? "L" : "M") + number(across(point)) + " " + number(y.place(point.value));
        if (!joined) path += "h0";  // a lone point then shows as a dot
        joined = true;
      };
      add(*std::min(low, high));
      if (low != high) add(*std::max(low, high));
    } else {
      joined = false;
    }
    first = last;
  }
  return path;
}

struct Panel {
  std::string_view title;
  std::vector<Curve> curves;  // each named by what follows the title
};

std::string draw(const Panel& panel) {
  Axis x(left, right);
  Axis y(bottom, top);
  for (const Curve& curve : panel.curves) {
    for (const Point& point : curve.points) {
      x.include(static_cast<double>(point.step));
      if (is_drawn(point)) y.include(point.value);
    }
  }
  x.settle(1);
  y.settle_values();

  std::string svg = label(left, top - 12, "font-size='14' font-weight='bold'", panel.title);
  std::string grid;
  x.for_each_tick([&](double place, std::string_view words) {
    grid += std::string("M") + number(place) + " " + number(top) + "V" + number(bottom);
    svg += label(place, bottom + 16, "text-anchor='middle'", words);
  });
  y.for_each_tick([&](double place, std::string_view words) {
    grid += std::string("M") + number(left) + " " + number(place) + "H" + number(right);
    svg += label(left - 6, place + 4, "text-anchor='end'", words);
  });
  svg += label((left + right) / 2, bottom + 33, "text-anchor='middle'", "step");
  svg += "<path d='" + grid + "' stroke='#e4e4e4'/>\n";
  svg += "<path d='M" + number(left) + " " + number(top) + "V" + number(bottom) + "H" + number(right) +
         "' fill='none' stroke='#888'/>\n";

  std::string legend;
  for (std::size_t i = 0; i < panel.curves.size(); ++i) {
    const Curve& curve = panel.curves[i];
    const std::string colour = colours[i % std::size(colours)];
    svg += "<path d='" + path_of(curve.points, x, y) + "' fill='none' stroke='" + colour + "' stroke-width='1.5'/>\n";
    for (const Point& point : curve.points.first(curve.points.size() <= most_dots ? curve.points.size() : 0)) {
      if (!is_drawn(point)) continue;
      svg += "<circle cx='" + number(x.place(static_cast<double>(point.step))) + "' cy='" +
             number(y.place(point.value)) + "' r='2.5' fill='" + colour + "'/>\n";
    }
    if (curve.name.empty()) continue;
    // Two names fit above the panel, and more go on down its right side.
    legend +=
        label(right, top - 20 + 14 * static_cast<double>(i), "text-anchor='end' fill='" + colour + "'", curve.name);
  }
  return svg + legend;
}

std::vector<Panel> panels_of(std::span<const Curve> curves) {
  std::vector<Panel> panels;
  std::map<std::string_view, std::size_t> places;
  for (const Curve& curve : curves) {
    const std::string_view title = curve.name.substr(0, curve.name.rfind('/'));
    const auto [place, added] = places.try_emplace(title, panels.size());
    if (added) panels.push_back({title, {}});
    const std::string_view rest = curve.name.substr(std::min(title.size() + 1, curve.name.size()));
    panels[place->second].curves.push_back({rest, curve.points});
  }
  return panels;
}

}  // namespace

std::string curves_as_svg(std::span<const Curve> curves, std::string_view title) {
  const std::vector<Panel> panels = panels_of(curves);
  const std::size_t columns = std::clamp<std::size_t>(panels.size(), 1, most_columns);
  const std::size_t rows = std::max<std::size_t>((panels.size() + columns - 1) / columns, 1);
  const double header = title.empty() ? 4 : title_height;
  const std::string width = number(static_cast<double>(columns) * panel_width);
  const std::string height = number(header + static_cast<double>(rows) * panel_height);

  std::string svg = "<svg xmlns='http://www.w3.org/2000/svg' width='" + width + "' height='" + height +
                    "' viewBox='0 0 " + width + " " + height + "' font-family='sans-serif' font-size='12' " +
                    "stroke-linecap='round' stroke-linejoin='round' fill='#333'>\n" +
                    "<rect width='100%' height='100%' fill='white'/>\n";
  if (!title.empty()) svg += label(12, 22, "font-size='16' font-weight='bold'", title);
  for (std::size_t i = 0; i < panels.size(); ++i) {
    const std::size_t row = i / columns;
    svg += "<g transform='translate(" + number(static_cast<double>(i % columns) * panel_width) + " " +
           number(header + static_cast<double>(row) * panel_height) + ")'>\n" + draw(panels[i]) + "</g>\n";
  }
  return svg + "</svg>\n";
}

}}  // namespace weft::detail::WEFT_RELEASE
