// The options of `save` and `load`, and how they turn a program's key into a file's.
#pragma once

#include "weft/io/slot.hpp"
#include "weft/nn/key_patterns.hpp"

namespace weft::io { inline namespace WEFT_CONFIG {

/// Keys that start with the pattern `model` start with `file` in the file. Wildcards carry over in their order.
struct Rename {
  detail::OptionText file;
  detail::OptionText model;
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
  bool strict = true;                               ///< false allows missing and unexpected keys, but no wrong shape
  detail::OptionText prefix{};                      ///< the segments before each key; other keys are ignored
  detail::Several<Rename> rename{};                 ///< the first that matches applies
  detail::Several<detail::OptionText> transpose{};  ///< the file has the last two axes swapped, if there are two
  detail::Several<detail::OptionText> skip{};       ///< neither loaded nor missed
  bool convert_dtype = false;  ///< allows another element type, but for floating point into an integer
#ifndef WEFT_FREESTANDING
  LoadReport* report = nullptr;
#endif
};

/// The first four are those of `LoadOptions`, so that weights can go back as they came.
struct SaveOptions {
  detail::OptionText prefix{};
  detail::Several<Rename> rename{};
  detail::Several<detail::OptionText> transpose{};
  detail::Several<detail::OptionText> skip{};
  detail::Several<std::pair<detail::OptionText, detail::OptionText>> metadata{};  ///< safetensors only
  std::int64_t max_shard_size = 5'000'000'000;  ///< in bytes, for a path that ends in .index.json
};

}}  // namespace weft::io::WEFT_CONFIG

namespace weft::detail::files { inline namespace WEFT_CONFIG {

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

struct KeyRules {
  enum class Way { plain, transposed, skipped };

  std::string_view prefix;
  const Several<io::Rename>& rename;
  const Several<OptionText>& transpose;
  const Several<OptionText>& skip;

  WEFT_COLD bool check() const {
    for (const io::Rename& rule : rename) {
      if (count_wildcards(rule.file) == count_wildcards(rule.model)) continue;
      return fail(ErrorCode::invalid_argument, "rename: ", in_quotes(rule.file), " and ", in_quotes(rule.model),
                  " must have as many wildcards");
    }
    for (const OptionText& pattern : transpose) count_wildcards(pattern);
    for (const OptionText& pattern : skip) count_wildcards(pattern);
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
    const auto is_in = [&](const Several<OptionText>& patterns) {
      return matches_any(patterns, key) || any_stored(patterns, stored);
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
  bool any_stored(const Several<OptionText>& patterns, std::string_view stored) const {
    return matches_any(patterns, stored) ||
           (!prefix.empty() && take_segments(stored, prefix) && matches_any(patterns, stored));
  }
};

// A quantized weight's blocks stand under a last segment that says what they hold: "weight.q8_512x256".
inline Text blocks_segment(const kernels::BlockShape& shape) {
  Text name;
  append(name, {"q", shape.bits, "_", shape.rows, "x", shape.depth});
  return name;
}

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
