// The options of `save` and `load`, and how they turn a program's key into a file's.
#pragma once

#include "weft/io/slot.hpp"

#ifndef WEFT_FREESTANDING
#include <vector>
#endif

namespace weft::detail::files { inline namespace WEFT_CONFIG {

// Options own their text wherever there is a heap.
#ifdef WEFT_FREESTANDING
using Word = std::string_view;
template <class Item>
using Several = std::initializer_list<Item>;
#else
using Word = std::string;
template <class Item>
using Several = std::vector<Item>;
#endif

}}  // namespace weft::detail::files::WEFT_CONFIG

namespace weft::io { inline namespace WEFT_CONFIG {

// A pattern matches the first segments of a key, each one whole. `*` stands for one segment, and `**` for any number.

/// Keys that start with the pattern `model` start with `file` in the file. Wildcards carry over in their order.
struct Rename {
  detail::files::Word file;
  detail::files::Word model;
};

#ifndef WEFT_FREESTANDING
/// The keys that a load with `strict = false` passed over, as the file would name them.
struct LoadReport {
  std::vector<std::string> missing_keys;
  std::vector<std::string> unexpected_keys;
};
#endif

/// The patterns of `transpose` and `skip` may name a key as the model does, or as the file does, with or without the
/// prefix.
struct LoadOptions {
  bool strict = true;                       ///< false allows missing and unexpected keys, but no wrong shape
  detail::files::Word prefix{};             ///< the segments before each key; other keys are ignored
  detail::files::Several<Rename> rename{};  ///< the first that matches applies
  detail::files::Several<detail::files::Word>
      transpose{};                                     ///< the file has the last two axes swapped, if there are two
  detail::files::Several<detail::files::Word> skip{};  ///< neither loaded nor missed
  bool convert_dtype = false;  ///< allows another element type, but for floating point into an integer
#ifndef WEFT_FREESTANDING
  LoadReport* report = nullptr;
#endif
};

/// The first four are those of `LoadOptions`, so that weights can go back as they came.
struct SaveOptions {
  detail::files::Word prefix{};
  detail::files::Several<Rename> rename{};
  detail::files::Several<detail::files::Word> transpose{};
  detail::files::Several<detail::files::Word> skip{};
  detail::files::Several<std::pair<detail::files::Word, detail::files::Word>> metadata{};  ///< safetensors only
  std::int64_t max_shard_size = 5'000'000'000;  ///< in bytes, for a path that ends in .index.json
};

}}  // namespace weft::io::WEFT_CONFIG

namespace weft::detail::files { inline namespace WEFT_CONFIG {

inline std::string_view take_segment(std::string_view& key) {
  const std::string_view segment(key.data(), smaller(key.find('.'), key.size()));
  key.remove_prefix(smaller(segment.size() + 1, key.size()));
  return segment;
}

inline void add_segments(Text& key, std::string_view segments) {
  if (segments.ends_with('.')) segments.remove_suffix(1);
  if (key.size() > 0 && !segments.empty()) key.append(".", 1);
  key.append(segments.data(), segments.size());
}

// Adds segments to the key while it lives.
class KeyScope {
 public:
  WEFT_NOINLINE KeyScope(Text& key, std::string_view name) : key_(key), size_(key.size()) {
    if (size_ > 0) key.append(".", 1);
    key.append(name.data(), name.size());
  }
  WEFT_NOINLINE KeyScope(Text& key, std::size_t number) : KeyScope(key, std::string_view("")) { append(key, {number}); }
  KeyScope(const KeyScope&) = delete;
  KeyScope& operator=(const KeyScope&) = delete;
  WEFT_NOINLINE ~KeyScope() { key_.resize(size_); }

 private:
  Text& key_;
  std::size_t size_;
};

// Whether `key` starts with these very segments, which it then loses.
inline bool take_segments(std::string_view& key, std::string_view segments) {
  std::string_view rest = key;
  while (!segments.empty()) {
    if (rest.empty() || take_segment(rest) != take_segment(segments)) return false;
  }
  key = rest;
  return true;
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

struct KeyRules {
  enum class Way { plain, transposed, skipped };

  std::string_view prefix;
  const Several<io::Rename>& rename;
  const Several<Word>& transpose;
  const Several<Word>& skip;

  WEFT_COLD bool check() const {
    for (const io::Rename& rule : rename) {
      if (count_wildcards(rule.file) == count_wildcards(rule.model)) continue;
      return fail(ErrorCode::invalid_argument, "rename: ", in_quotes(rule.file), " and ", in_quotes(rule.model),
                  " must have as many wildcards");
    }
    for (const Word& pattern : transpose) count_wildcards(pattern);
    for (const Word& pattern : skip) count_wildcards(pattern);
    return !failing();
  }

  // Makes the program's `key` the file's.
  WEFT_NOINLINE Way operator()(Text& key) const {
    Text stored;
    add_segments(stored, prefix);
    Match found{.rest = key};
    for (const io::Rename& rule : rename) {
      if (!match(rule.model, key, found)) continue;
      int used = 0;
      for (std::string_view pattern = rule.file; !pattern.empty();) {
        const std::string_view segment = take_segment(pattern);
        add_segments(stored, segment == "*" || segment == "**" ? found.wildcards[used++] : segment);
      }
      break;
    }
    if (stored.size() > 0 && !found.rest.empty()) stored.append(".", 1);
    stored.append(found.rest.data(), found.rest.size());
    const auto is_in = [&](const Several<Word>& patterns) {
      return any(patterns, key) || any_stored(patterns, stored);
    };
    const Way way = is_in(skip) ? Way::skipped : is_in(transpose) ? Way::transposed : Way::plain;
    key = std::move(stored);
    return way;
  }

  // Whether a key of the file must find a place in the program.
  bool claims(std::string_view stored) const {
    std::string_view rest = stored;
    return take_segments(rest, prefix) && !any_stored(skip, stored);
  }

 private:
  static bool any(const Several<Word>& patterns, std::string_view key) {
    Match found;
    for (const Word& pattern : patterns) {
      if (match(pattern, key, found)) return true;
    }
    return false;
  }

  bool any_stored(const Several<Word>& patterns, std::string_view stored) const {
    return any(patterns, stored) || (!prefix.empty() && take_segments(stored, prefix) && any(patterns, stored));
  }

  static int count_wildcards(std::string_view pattern) {
    int count = 0;
    bool whole = true;
    for (std::string_view rest = pattern; !rest.empty();) {
      const std::string_view segment = take_segment(rest);
      const bool is_wildcard = segment == "*" || segment == "**";
      count += is_wildcard ? 1 : 0;
      whole = whole && (is_wildcard || segment.find('*') == std::string_view::npos);
    }
    if (whole && count <= Match::most) return count;
    return fail(ErrorCode::invalid_argument, "the pattern ", in_quotes(pattern),
                " may have 8 wildcards, each a whole segment");
  }
};

// The key that a walk over a program's state has reached, and the file's key for it.
struct Keys {
  Text key{};
  Text stored{};
  Callback<KeyRules::Way(Text&)> rules{};
  bool transposed = false;

  // Sets `stored` and `transposed`. False for a key that is skipped, and after an error.
  WEFT_NOINLINE bool translate() {
    stored = key;
    const KeyRules::Way way = rules ? rules(stored) : KeyRules::Way::plain;
    if (is_full(key) || is_full(stored)) return fail(ErrorCode::unsupported, "a key is too long for this build: ", key);
    transposed = way == KeyRules::Way::transposed;
    return way != KeyRules::Way::skipped && !failing();
  }

  // Between the program's axes and the file's, either way.
  void orient(Layout& layout) const {
    if (transposed && layout.rank() >= 2) swap_axes(layout, layout.rank() - 2, layout.rank() - 1);
  }
};

}}  // namespace weft::detail::files::WEFT_CONFIG
