// A pattern matches the first segments of a key, each one whole. `*` stands for one segment, and `**` for any number.
#pragma once

#include "weft/core/error.hpp"

#ifndef WEFT_FREESTANDING
#include <string>
#include <vector>
#endif

namespace weft::detail { inline namespace WEFT_CONFIG {

// Options own their text wherever there is a heap.
#ifdef WEFT_FREESTANDING
using OptionText = std::string_view;
template <class Item>
using Several = std::initializer_list<Item>;
#else
using OptionText = std::string;
template <class Item>
using Several = std::vector<Item>;
#endif

inline std::string_view take_segment(std::string_view& key) {
  const std::string_view segment(key.data(), smaller(key.find('.'), key.size()));
  key.remove_prefix(smaller(segment.size() + 1, key.size()));
  return segment;
}

// What the wildcards of a pattern stood for, and what follows the pattern.
struct Match {
  static constexpr int most = 8;
  std::string_view wildcards[most]{};
  std::string_view rest{};
};

// Only the last `**` ever takes back its choice, so the time is at most the product of the two lengths.
WEFT_NOINLINE inline bool match(std::string_view pattern, std::string_view key, Match& found) {
  std::string_view retry_pattern;
  std::string_view retry_key;
  int retry_count = 0;
  for (int count = 0; !pattern.empty();) {
    const std::string_view wanted = take_segment(pattern);
    if (wanted == "**") {
      found.wildcards[count++] = {key.data(), 0};
      retry_pattern = pattern, retry_key = key, retry_count = count;
      continue;
    }
    const bool has_segment = !key.empty();
    const std::string_view segment = take_segment(key);
    if (has_segment && (wanted == "*" || wanted == segment)) {
      if (wanted == "*") found.wildcards[count++] = segment;
      continue;
    }
    if (retry_key.empty()) return false;
    take_segment(retry_key);
    pattern = retry_pattern, key = retry_key, count = retry_count;
    std::string_view& taken = found.wildcards[count - 1];
    taken = {taken.data(), static_cast<std::size_t>(key.data() - taken.data())};
  }
  found.rest = key;
  return true;
}

inline bool matches_any(const Several<OptionText>& patterns, std::string_view key) {
  Match found;
  for (const OptionText& pattern : patterns) {
    if (match(pattern, key, found)) return true;
  }
  return false;
}

// A pattern that `match` cannot take is an error.
inline int count_wildcards(std::string_view pattern) {
  int count = 0;
  bool whole = true;
  for (std::string_view rest = pattern; !rest.empty();) {
    const std::string_view segment = take_segment(rest);
    const bool is_wildcard = segment == "*" || segment == "**";
    count += is_wildcard ? 1 : 0;
    whole = whole && (is_wildcard || segment.find('*') == std::string_view::npos);
  }
  if (whole && count <= Match::most) return count;
  return fail(ErrorCode::invalid_argument, "the pattern \"", pattern, "\" may have 8 wildcards, each a whole segment");
}

}}  // namespace weft::detail::WEFT_CONFIG
