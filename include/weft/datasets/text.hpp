// Text for a language model: a file, its characters as tokens, and windows of tokens.
#pragma once

#include "weft/datasets/answer.hpp"
#include "weft/datasets/dataset.hpp"
#include "weft/io/utf8.hpp"

namespace weft::datasets { inline namespace WEFT_CONFIG {

/// A file, plain or gzipped, as UTF-8 with no byte-order mark and with "\n" for every kind of line end. `encoding` is
/// iconv's name for that of a file with no byte-order mark, such as "windows-1252".
inline Result<std::string> read_text(const std::string& path, const std::string& encoding = "UTF-8") {
  using namespace detail::loading;
  const Answer answer(path, [&](Reply& reply) { read_text_file(path.c_str(), encoding.c_str(), reply); });
  if (!answer.status.ok()) return answer.status;
  return std::string(answer.words, answer.word_bytes - 1);
}

/// Numbers the characters of a UTF-8 text in the order of their code points, as Python's `sorted(set(text))` does.
class Vocabulary {
 public:
  /// No characters.
  Vocabulary() = default;

  explicit Vocabulary(std::string_view text) {
    if (!check_utf8("Vocabulary", text)) return;
    for (std::size_t at = 0; at < text.size();) {
      const std::size_t first = at;
      const std::size_t point = next_point(text, at);
      if (point >= tokens_.size()) tokens_.resize(point + 1);
      tokens_[point] = first + 1;  // where it stands, until the tokens are known
    }
    for (std::size_t& token : tokens_) {
      if (token == 0) continue;
      std::size_t end = token - 1;
      next_point(text, end);
      characters_.append(text.substr(token - 1, end - (token - 1)));
      ends_.push_back(characters_.size());
      token = ends_.size();
    }
  }

  Index size() const { return static_cast<Index>(ends_.size()); }

  /// Each character once, in order. Keep it with a model: it makes the same vocabulary again.
  std::string characters() const { return characters_; }

  /// The tokens [characters] of a text, on the default device. A character that the vocabulary lacks is an error.
  Tensor<Shape<dyn>, std::int64_t> encode(std::string_view text) const {
    if (!check_utf8("encode", text)) return {};
    Index count = 0;
    for (const char byte : text) count += (byte & 0xC0) != 0x80 ? 1 : 0;
    auto tokens = detail::allocate_on<std::int64_t>("encode", default_device(), count);
    std::int64_t* next = detail::data_of(tokens);
    for (std::size_t at = 0; at < text.size() && next != nullptr;) {
      const std::size_t first = at;
      const std::size_t point = next_point(text, at);
      if (point >= tokens_.size() || tokens_[point] == 0) {
        return detail::fail(ErrorCode::out_of_range, "encode: the vocabulary lacks \"", text.substr(first, at - first),
                            "\" (code point ", point, "), at byte ", first);
      }
      *next++ = static_cast<std::int64_t>(tokens_[point] - 1);
    }
    return detail::shaped<Shape<dyn>>(std::move(tokens));
  }

  /// The text of some tokens.
  std::string decode(std::span<const std::int64_t> tokens) const {
    std::string text;
    for (const std::int64_t token : tokens) {
      if (token < 0 || token >= size()) {
        detail::fail(ErrorCode::out_of_range, "decode: there is no token ", token, " among ", size());
        return {};
      }
      const auto at = static_cast<std::size_t>(token);
      const std::size_t first = at > 0 ? ends_[at - 1] : 0;
      text.append(characters_, first, ends_[at] - first);
    }
    return text;
  }

  /// The text of a tensor of any shape, row-major.
  template <class S, class D>
  std::string decode(const Tensor<S, std::int64_t, D>& tokens) const {
    return decode(tokens.to_vector());
  }

 private:
  static bool check_utf8(const char* op, std::string_view text) {
    const std::size_t good = detail::files::valid_prefix(text);
    if (good == text.size()) return true;
    return detail::fail(ErrorCode::invalid_argument, op, ": the text is not UTF-8 at byte ", good);
  }

  static std::size_t next_point(std::string_view text, std::size_t& at) {
    return static_cast<std::size_t>(detail::files::next_point(text, at));
  }

  std::string characters_;
  std::vector<std::size_t> ends_;    // by token: where its character ends in `characters_`
  std::vector<std::size_t> tokens_;  // by code point: 1 more than the token, or 0
};

/// Windows of tokens [n] for a language model. A sample is [length] tokens, and the [length] that follow each of them.
/// Windows begin `stride` apart, and with 0 they lie end to end.
template <class S, class T, class D>
Dataset<Tensor<Shape<dyn>, T>, Tensor<Shape<dyn>, T>> from_tokens(const Tensor<S, T, D>& tokens, Index length,
                                                                  Index stride = 0) {
  using namespace detail;
  using Set = Dataset<Tensor<Shape<dyn>, T>, Tensor<Shape<dyn>, T>>;
  if (!usable("from_tokens", tokens)) return {};
  if (tokens.rank() != 1 || length < 1 || stride < 0 || tokens.numel() <= length) {
    fail(ErrorCode::invalid_argument, "from_tokens: ", tokens.shape(), " with length ", length, " and stride ", stride,
         ": it takes one axis of more tokens than the length, a length above 0, and a stride of 0 or more");
    return {};
  }
  const Index step = smaller(stride > 0 ? stride : length, tokens.numel());
  auto* rows = new loading::Rows((tokens.numel() - length - 1) / step + 1);
  const Set set = loading::dataset_of<Set>(rows);
  const auto add = [&](Index first) { return rows->add("from_tokens", erased(tokens), length, first, step); };
  return add(0) && add(1) ? set : Set();
}

}}  // namespace weft::datasets::WEFT_CONFIG
