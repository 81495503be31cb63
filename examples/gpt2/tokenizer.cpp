#include "tokenizer.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <memory>
#include <nlohmann/json.hpp>
#include <queue>
#include <stdexcept>

namespace byte_pairs {
namespace {

using Json = nlohmann::json;
using Pattern = std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)>;

// The files spell each byte as one visible character: itself where it is one in Latin-1, and else the next from U+0100.
std::vector<std::string> byte_spellings() {
  std::vector<std::string> spellings;
  for (int byte = 0, spare = 256; byte < 256; ++byte) {
    const int point = (byte > 32 && byte < 127) || (byte > 160 && byte != 173) ? byte : spare++;
    spellings.push_back(
        point < 128 ? std::string{static_cast<char>(point)}
                    : std::string{static_cast<char>(0xC0 | point >> 6), static_cast<char>(0x80 | (point & 0x3F))});
  }
  return spellings;
}

std::uint64_t pair_of(int left, int right) {
  return std::uint64_t{static_cast<std::uint32_t>(left)} << 32U | static_cast<std::uint32_t>(right);
}

Pattern compiled(const std::string& pattern) {
  int error = 0;
  PCRE2_SIZE offset = 0;
  return {pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.c_str()), PCRE2_ZERO_TERMINATED,
                        PCRE2_UTF | PCRE2_ANCHORED, &error, &offset, nullptr),
          pcre2_code_free};
}

// The published rule for splitting text into words. PCRE2's \s also takes U+180E, which is not Unicode's white space.
std::string word_rule() {
  const std::string white = R"(\t-\r\x{85}\p{Z})";
  return R"('(?:s|t|re|ve|m|ll|d)| ?\p{L}+| ?\p{N}+| ?[^\p{L}\p{N})" + white + "]+|[" + white + "]+(?![^" + white +
         "])|[" + white + "]+";
}

// The pattern must match at every character.
void for_each_piece(const Pattern& pattern, std::string_view text, const auto& use) {
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(pcre2_match_data_create(1, nullptr),
                                                                                  pcre2_match_data_free);
  for (std::size_t at = 0; at < text.size();) {
    // The first match checks the whole text's encoding.
    const int found = pcre2_match(pattern.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), at,
                                  at == 0 ? 0 : PCRE2_NO_UTF_CHECK, match.get(), nullptr);
    if (found < 0) {
      PCRE2_UCHAR cause[128];
      pcre2_get_error_message(found, cause, sizeof cause);
      throw std::runtime_error("the text cannot be split: " + std::string(reinterpret_cast<char*>(cause)));
    }
    const std::size_t end = pcre2_get_ovector_pointer(match.get())[1];
    use(text.substr(at, end - at));
    at = end;
  }
}

void require(bool holds, const std::string& otherwise) {
  if (!holds) throw std::runtime_error(otherwise);
}

// Any of these would give other tokens.
void require_off(const Json& part, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const auto given = part.find(name);
    require(given == part.end() || given->is_null() || *given == false || *given == "",
            std::string(name) + " is set, which this tokenizer does not support");
  }
}

// Checks that the file is of the supported kind, and says whether each digit is split off first.
bool splits_digits(const Json& file) {
  require(file.at("model").value("type", "BPE") == "BPE", "the model is not BPE");
  require_off(file, {"normalizer"});
  require_off(file.at("model"),
              {"dropout", "continuing_subword_prefix", "end_of_word_suffix", "byte_fallback", "ignore_merges"});
  const auto after = file.find("post_processor");
  require(after == file.end() || after->is_null() || after->at("type") == "ByteLevel",
          "the post_processor adds tokens, which this tokenizer does not support");
  const Json& before = file.at("pre_tokenizer");
  const bool has_two = before.at("type") == "Sequence" && before.at("pretokenizers").size() == 2;
  const Json& first = has_two ? before.at("pretokenizers").at(0) : before;
  const Json& last = has_two ? before.at("pretokenizers").at(1) : before;
  require(last.at("type") == "ByteLevel" && last.value("use_regex", true) &&
              (!has_two || (first.at("type") == "Digits" && first.value("individual_digits", false))),
          "the pre_tokenizer must be ByteLevel, with or without single Digits before it");
  require_off(last, {"add_prefix_space"});
  return has_two;
}

// A merge is two tokens in a list, or with a space between.
std::pair<std::string, std::string> halves_of(const Json& merge) {
  if (merge.is_array() && merge.size() == 2) return {merge[0].get<std::string>(), merge[1].get<std::string>()};
  const auto text = merge.get<std::string>();
  require(std::ranges::count(text, ' ') == 1, "the merge \"" + text + "\" must have two tokens");
  return {text.substr(0, text.find(' ')), text.substr(text.find(' ') + 1)};
}

}  // namespace

Tokenizer::Tokenizer(std::string_view json, const std::string& path) {
  try {
    read(json);
  } catch (const std::exception& error) {
    throw std::runtime_error(path + ": " + error.what());
  }
}

void Tokenizer::read(std::string_view json) {
  const Json file = Json::parse(json);
  splits_digits_ = splits_digits(file);
  std::unordered_map<std::string, std::int64_t> ids;
  const auto number = [](const Json& id) { return id.is_number_unsigned() ? id.get<std::int64_t>() : -1; };
  for (const auto& [token, id] : file.at("model").at("vocab").get_ref<const Json::object_t&>()) ids[token] = number(id);
  std::vector<std::string> marks;
  for (const Json& added : file.at("added_tokens")) {
    require_off(added, {"single_word", "lstrip", "rstrip"});
    ids[marks.emplace_back(added.at("content").get<std::string>())] = number(added.at("id"));
  }
  std::ranges::sort(marks);
  const auto id_of = [&](const std::string& token) {
    const auto found = ids.find(token);
    require(found != ids.end(), "the vocabulary has no token \"" + token + "\"");
    return static_cast<int>(found->second);
  };

  std::unordered_map<std::string, char> spelled;
  for (const std::string& spelling : byte_spellings()) {
    spelled[spelling] = static_cast<char>(byte_ids_.size());
    byte_ids_.push_back(ids.contains(spelling) ? id_of(spelling) : -1);
  }
  bytes_.resize(ids.size());
  for (const auto& [token, id] : ids) {
    require(id >= 0 && id < size() && !token.empty() && bytes_[id].empty(),
            "the token \"" + token + "\" is empty, or its id is not a free integer below the count of tokens");
    if (std::ranges::binary_search(marks, token)) {
      bytes_[id] = token;
      marks_.push_back(static_cast<int>(id));
      continue;
    }
    for (std::size_t at = 0; at < token.size();) {
      const auto found = spelled.find(token.substr(at, static_cast<unsigned char>(token[at]) < 128 ? 1 : 2));
      require(found != spelled.end(), "the token \"" + token + "\" is not spelled in GPT-2's bytes");
      bytes_[id] += found->second;
      at += found->first.size();
    }
  }
  std::ranges::sort(marks_, std::greater{}, [&](int id) { return bytes_[id].size(); });

  for (int rank = 0; const Json& merge : file.at("model").at("merges")) {
    const auto [left, right] = halves_of(merge);
    merges_.try_emplace(pair_of(id_of(left), id_of(right)), Merge{rank++, id_of(left + right)});
  }
}

std::int64_t Tokenizer::mark(const std::string& text) const {
  const auto found = std::ranges::find(marks_, text, [&](int id) { return bytes_[id]; });
  require(found != marks_.end(), "the tokenizer has no mark " + text);
  return *found;
}

std::vector<std::int64_t> Tokenizer::encode(std::string_view text) const {
  std::vector<std::int64_t> ids;
  std::size_t done = 0;
  for (std::size_t at = 0; at < text.size();) {
    const auto longest = std::ranges::find_if(marks_, [&](int id) { return text.substr(at).starts_with(bytes_[id]); });
    if (longest == marks_.end()) {
      ++at;
      continue;
    }
    encode_plain(text.substr(done, at - done), ids);
    ids.push_back(*longest);
    done = at += bytes_[*longest].size();
  }
  encode_plain(text.substr(done), ids);
  return ids;
}

void Tokenizer::encode_plain(std::string_view text, std::vector<std::int64_t>& ids) const {
  static const Pattern digits = compiled(R"(\p{N}|\P{N}+)");
  if (!splits_digits_) return encode_words(text, ids);
  for_each_piece(digits, text, [&](std::string_view piece) { encode_words(piece, ids); });
}

void Tokenizer::encode_words(std::string_view text, std::vector<std::int64_t>& ids) const {
  static const Pattern words = compiled(word_rule());
  for_each_piece(words, text, [&](std::string_view word) { encode_word(word, ids); });
}

// Joins the neighbours whose merge comes first in the file, until none can be joined. The heap keeps a long word quick.
void Tokenizer::encode_word(std::string_view word, std::vector<std::int64_t>& ids) const {
  struct Piece {
    int id;  // -1 once it has joined the piece before it
    std::size_t before, after;
  };
  std::vector<Piece> pieces;
  for (std::size_t at = 0; at < word.size(); ++at) {
    pieces.push_back({byte_ids_[static_cast<unsigned char>(word[at])], at - 1, at + 1});
    if (pieces.back().id < 0)
      throw std::runtime_error("the vocabulary has no token for the byte " +
                               std::to_string(static_cast<unsigned char>(word[at])));
  }
  const auto merge_at = [&](std::size_t at) -> const Merge* {
    if (at >= pieces.size() || pieces[at].after >= pieces.size()) return nullptr;
    const auto found = merges_.find(pair_of(pieces[at].id, pieces[pieces[at].after].id));
    return found != merges_.end() ? &found->second : nullptr;
  };
  using Offer = std::pair<int, std::size_t>;  // a rank and a place
  std::priority_queue<Offer, std::vector<Offer>, std::greater<>> offers;
  const auto offer = [&](std::size_t at) {
    if (const Merge* merge = merge_at(at)) offers.emplace(merge->rank, at);
  };
  for (std::size_t at = 0; at < pieces.size(); ++at) offer(at);

  while (!offers.empty()) {
    const auto [rank, at] = offers.top();
    offers.pop();
    const Merge* merge = merge_at(at);
    if (merge == nullptr || merge->rank != rank) continue;
    Piece& gone = pieces[pieces[at].after];
    pieces[at].id = merge->id;
    pieces[at].after = gone.after;
    gone.id = -1;
    if (gone.after < pieces.size()) pieces[gone.after].before = at;
    offer(pieces[at].before);
    offer(at);
  }
  for (std::size_t at = 0; at < pieces.size(); at = pieces[at].after) ids.push_back(pieces[at].id);
}

}  // namespace byte_pairs
