// Curves as CSV.
#include "rows.hpp"
#include "text.hpp"

namespace weft::detail { inline namespace WEFT_RELEASE {
namespace {

// A spreadsheet takes a cell that starts with a sign for a formula, even in quotes, unless an apostrophe comes first.
std::string text_cell(std::string_view name) {
  std::string text = printable(name);
  const std::size_t first = text.find_first_not_of(' ');
  if (first != std::string::npos && std::string_view("=+-@").find(text[first]) != std::string_view::npos) {
    text.insert(0, "'");
  }
  if (text.find_first_of("\",;") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char letter : text) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

}  // namespace

std::string curves_as_csv(std::span<const Curve> curves) {
  std::vector<std::string> names;
  for (const Curve& curve : curves) names.push_back(text_cell(curve.name));
  std::string table;
  for (const Row& row : rows_by_step(curves)) {
    table += std::to_string(row.point.step) + ',' + names[row.curve] + ',' + exact_digits(row.point.value) + '\n';
  }
  return table;
}

}}  // namespace weft::detail::WEFT_RELEASE
