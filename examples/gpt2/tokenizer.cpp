#include "tokenizer.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <memory>
#include <nlohmann/json.hpp>
#include <queue>
#include <sstream>
#include <stdexcept>

namespace gpt2 {
namespace {

constexpr std::string_view end_mark = "<|endoftext|>";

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

// The published rule for splitting text into words. PCRE2's \s also takes U+180E, which is not Unicode's white space.
const pcre2_code* word_pattern() {
  static const std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> code = [] {
    const std::string white = R"(\t-\r\x{85}\p{Z})";
    const std::string pattern = R"('(?:s|t|re|ve|m|ll|d)| ?\p{L}+| ?\p{N}+| ?[^\p{L}\p{N})" + white + "]+|[" + white +
                                "]+(?![^" + white + "])|[" + white + "]+";
    int error = 0;
    PCRE2_SIZE offset = 0;
    pcre2_code* compiled = pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.c_str()), PCRE2_ZERO_TERMINATED,
                                         PCRE2_UTF | PCRE2_ANCHORED, &error, &offset, nullptr);
    return std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)>(compiled, pcre2_code_free);
  }();
  return code.get();
}

}  // namespace

Tokenizer::Tokenizer(std::string_view vocabulary, std::string_view merges, const std::string& folder) {
  std::string place = folder + "/vocab.json";
  const auto refuse = [&](const std::string& cause) { return std::runtime_error(place + ": " + cause); };
  std::unordered_map<std::string, std::int64_t> ids;
  try {
    const auto entries = nlohmann::json::parse(vocabulary);
    for (const auto& [token, id] : entries.get_ref<const nlohmann::json::object_t&>()) {
      ids[token] = id.is_number_unsigned() ? id.get<std::int64_t>() : -1;
    }
  } catch (const nlohmann::json::exception& error) {
    throw refuse(error.what());
  }
  const auto id_of = [&](const std::string& token) {
    const auto found = ids.find(token);
    if (found == ids.end()) throw refuse("the vocabulary has no token \"" + token + "\"");
    return static_cast<int>(found->second);
  };

  std::unordered_map<std::string, char> spelled;
  for (const std::string& spelling : byte_spellings()) {
    spelled[spelling] = static_cast<char>(byte_ids_.size());
    byte_ids_.push_back(id_of(spelling));
  }
  end_of_text_ = id_of(std::string(end_mark));
  bytes_.resize(ids.size());
  for (const auto& [token, id] : ids) {
    if (id < 0 || id >= size() || token.empty() || !bytes_[id].empty()) {
      throw refuse("the token \"" + token + "\" is empty, or its id is not a free integer below the count of tokens");
    }
    for (std::size_t at = 0; at < token.size();) {
      const auto found = spelled.find(token.substr(at, static_cast<unsigned char>(token[at]) < 128 ? 1 : 2));
      if (found == spelled.end()) throw refuse("the token \"" + token + "\" is not spelled in GPT-2's bytes");
      bytes_[id] += found->second;
      at += found->first.size();
    }
  }

  std::istringstream lines{std::string(merges)};
  int number = 0;
  for (std::string line; std::getline(lines, line);) {
    place = folder + "/merges.txt:" + std::to_string(++number);
    std::string left, right, more;
    std::istringstream(line) >> left >> right >> more;
    if (left.empty() || (merges_.empty() && left.starts_with("#version"))) continue;
    if (right.empty() || !more.empty()) throw refuse("a line must have two tokens");
    merges_.try_emplace(pair_of(id_of(left), id_of(right)), Merge{number, id_of(left + right)});
  }

  // A file that was cut short would give other tokens in silence.
  std::vector<bool> reached(bytes_.size());
  for (const auto& [pair, merge] : merges_) reached[merge.id] = true;
  place = folder + "/merges.txt";
  for (std::size_t id = 0; id < bytes_.size(); ++id) {
    if (reached[id] || bytes_[id].size() == 1 || bytes_[id].starts_with("<|")) continue;
    throw refuse("no line makes the token with the id " + std::to_string(id) + ": the file may be truncated");
  }
}

std::vector<std::int64_t> Tokenizer::encode(std::string_view text) const {
  std::vector<std::int64_t> ids;
  for (std::size_t mark = 0; (mark = text.find(end_mark)) != std::string_view::npos;) {
    encode_plain(text.substr(0, mark), ids);
    ids.push_back(end_of_text_);
    text.remove_prefix(mark + end_mark.size());
  }
  encode_plain(text, ids);
  return ids;
}

void Tokenizer::encode_plain(std::string_view text, std::vector<std::int64_t>& ids) const {
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(pcre2_match_data_create(1, nullptr),
                                                                                  pcre2_match_data_free);
  for (std::size_t at = 0; at < text.size();) {
    // The first match checks the whole text's encoding.
    const int found = pcre2_match(word_pattern(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), at,
                                  at == 0 ? 0 : PCRE2_NO_UTF_CHECK, match.get(), nullptr);
    if (found < 0) {
      PCRE2_UCHAR cause[128];
      pcre2_get_error_message(found, cause, sizeof cause);
      throw std::runtime_error("the text cannot be split: " + std::string(reinterpret_cast<char*>(cause)));
    }
    const std::size_t end = pcre2_get_ovector_pointer(match.get())[1];
    encode_word(text.substr(at, end - at), ids);
    at = end;
  }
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

}  // namespace gpt2
