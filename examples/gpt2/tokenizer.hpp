// Byte-level byte-pair encoding, as GPT-2 and SmolLM2 have it. The llama example uses this too.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace byte_pairs {

// Bad files, other kinds of tokenizer, and text that is not UTF-8 throw std::runtime_error.
class Tokenizer {
 public:
  // The text of a tokenizer.json. `path` is for messages.
  explicit Tokenizer(std::string_view json, const std::string& path = "tokenizer.json");

  // A mark such as "<|endoftext|>" becomes its own token.
  std::vector<std::int64_t> encode(std::string_view text) const;

  // Adds the ids of a text in which marks are ordinary characters.
  void encode_plain(std::string_view text, std::vector<std::int64_t>& ids) const;

  std::int64_t mark(const std::string& text) const;

  // Bytes, which may be part of a character.
  const std::string& decode(std::int64_t id) const { return bytes_.at(static_cast<std::size_t>(id)); }

  std::int64_t size() const { return static_cast<std::int64_t>(bytes_.size()); }

 private:
  struct Merge {
    int rank, id;
  };

  void read(std::string_view json);
  void encode_words(std::string_view text, std::vector<std::int64_t>& ids) const;
  void encode_word(std::string_view word, std::vector<std::int64_t>& ids) const;

  std::vector<std::string> bytes_;  // of each token
  std::vector<int> byte_ids_;       // -1 for a byte that has no token
  std::vector<int> marks_;
  std::unordered_map<std::uint64_t, Merge> merges_;  // by the two ids that they join
  bool splits_digits_ = false;
};

}  // namespace byte_pairs
