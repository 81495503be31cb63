#include "datasets/numbers.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#ifdef WEFT_HAS_FAST_FLOAT
#include <fast_float/fast_float.h>
#endif

namespace weft::detail::loading { inline namespace WEFT_RELEASE {
namespace {

bool take(std::string_view& rest, std::string_view start) {
  if (!rest.starts_with(start)) return false;
  rest.remove_prefix(start.size());
  return true;
}

// Moves the digits at the front of `rest` to `plain`, and gives their number.
std::size_t take_digits(std::string_view& rest, std::string& plain) {
  std::size_t count = 0;
  while (count < rest.size() && rest[count] >= '0' && rest[count] <= '9') ++count;
  plain.append(rest.data(), count);
  rest.remove_prefix(count);
  return count;
}

void take_sign(std::string_view& rest, std::string& plain) {
  if (take(rest, "-") || take(rest, "\u2212")) {
    plain += '-';
  } else {
    take(rest, "+");
  }
}

// Takes the groups of three that may follow the first digits, all with one mark. In India all but the last have two.
bool take_groups(std::string_view& rest, char decimal, std::string& plain) {
  for (const std::string_view mark : {decimal == '.' ? "," : ".", " ", "'", "\u00A0", "\u202F", "\u2009", "\u2019"}) {
    if (!rest.starts_with(mark)) continue;
    std::size_t digits = 0;
    while (take(rest, mark)) {
      digits = take_digits(rest, plain);
      if (digits != 3 && !(digits == 2 && mark == ",")) return false;
    }
    return digits == 3;
  }
  return true;
}

template <class T>
bool parse_real([[maybe_unused]] std::string_view path, [[maybe_unused]] const std::string& plain,
                [[maybe_unused]] T& value) {
#ifdef WEFT_HAS_FAST_FLOAT
  value = 0;
  fast_float::from_chars(plain.data(), plain.data() + plain.size(), value);
  return std::isfinite(value) || plain.ends_with("inf");
#else
  reject_without(path, "reading numbers", "fast_float", "libfast-float-dev");
#endif
}

}  // namespace

bool spell_plainly(std::string_view cell, char decimal, std::string& plain) {
  plain.clear();
  std::string_view rest = cell;
  take_sign(rest, plain);
  const bool leading_zero = rest.starts_with('0');
  std::size_t digits = take_digits(rest, plain);
  const bool may_group = digits >= 1 && digits <= 3 && !leading_zero && !rest.empty() && rest.front() != decimal;
  if (may_group && !take_groups(rest, decimal, plain)) return false;
  if (take(rest, {&decimal, 1})) digits += take_digits(rest, plain += '.');
  if (digits == 0) {
    const std::string word = rest.size() <= 8 && !plain.ends_with('.') ? lowercase(rest) : "";
    const bool infinite = word == "inf" || word == "infinity";
    plain.append(infinite ? "inf" : word == "true" ? "1" : "0");
    return infinite || (rest.size() == cell.size() && (word == "true" || word == "false"));
  }
  if (take(rest, "e") || take(rest, "E")) {
    take_sign(rest, plain += 'e');
    if (take_digits(rest, plain) == 0) return false;
  }
  return rest.empty();
}

bool is_number(std::string_view cell) {
  std::string plain;
  return spell_plainly(cell, '.', plain) || spell_plainly(cell, ',', plain);
}

bool is_missing(std::string_view cell) {
  constexpr std::string_view words[] = {"",     "na",   "n/a", "#n/a", "<na>",   "nan",   "-nan",
                                        "null", "none", "?",   "-",    "\u2013", "\u2014"};
  return cell.size() <= 4 && std::find(std::begin(words), std::end(words), lowercase(cell)) != std::end(words);
}

bool parse_number(std::string_view path, const std::string& plain, float& value) {
  return parse_real(path, plain, value);
}

bool parse_number(std::string_view path, const std::string& plain, double& value) {
  return parse_real(path, plain, value);
}

bool parse_number(std::string_view path, const std::string& plain, std::int64_t& value) {
  const auto [end, error] = std::from_chars(plain.data(), plain.data() + plain.size(), value);
  if (end == plain.data() + plain.size()) return error == std::errc{};
  double real = 0;  // 3.0 and 1e3 are whole too
  if (!parse_real(path, plain, real) || real != std::trunc(real) || std::abs(real) >= 0x1p53) return false;
  value = static_cast<std::int64_t>(real);
  return true;
}

}}  // namespace weft::detail::loading::WEFT_RELEASE
