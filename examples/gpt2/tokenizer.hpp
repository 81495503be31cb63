// GPT-2's byte-level byte-pair encoding.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace gpt2 {

// Bad files and text that is not UTF-8 throw std::runtime_error.
class Tokenizer {
 public:
  // The texts of vocab.json and merges.txt. `folder` is for messages.
  Tokenizer(std::string_view vocabulary, std::string_view merges, const std::string& folder = ".");

  static Tokenizer from_folder(const std::string& folder);

  std::vector<std::int64_t> encode(std::string_view text) const;

  // Bytes, which may be part of a character.
  const std::string& decode(std::int64_t id) const { return bytes_.at(static_cast<std::size_t>(id)); }

  std::int64_t size() const { return static_cast<std::int64_t>(bytes_.size()); }
  std::int64_t end_of_text() const { return end_of_text_; }

 private:
  struct Merge {
    int rank, id;
  };

  void encode_plain(std::string_view text, std::vector<std::int64_t>& ids) const;
  void encode_word(std::string_view word, std::vector<std::int64_t>& ids) const;

  std::vector<std::string> bytes_;  // of each token
  std::vector<int> byte_ids_;
  std::unordered_map<std::uint64_t, Merge> merges_;  // by the two ids that they join
  int end_of_text_ = 0;
};

}  // namespace gpt2
