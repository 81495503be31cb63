// Turns a file's bytes into UTF-8.
#include <algorithm>

#include "datasets/support.hpp"
#include "weft/io/utf8.hpp"

#ifdef WEFT_HAS_ICONV
#include <iconv.h>
#endif

namespace weft::detail::loading { inline namespace WEFT_RELEASE {
namespace {

using namespace std::string_view_literals;

// Each byte-order mark stands before those that are its prefixes.
constexpr std::pair<std::string_view, const char*> marks[] = {{"\xEF\xBB\xBF", "UTF-8"},
                                                              {"\xFF\xFE\0\0"sv, "UTF-32LE"},
                                                              {"\0\0\xFE\xFF"sv, "UTF-32BE"},
                                                              {"\xFF\xFE", "UTF-16LE"},
                                                              {"\xFE\xFF", "UTF-16BE"}};

std::string_view view(const Block& block) { return {block.data<char>(), block.size()}; }

// Converts as much as is valid, and says whether that was all.
bool convert_to_utf8(const char* path, [[maybe_unused]] const char* encoding, [[maybe_unused]] Block& text) {
#ifdef WEFT_HAS_ICONV
  Block result(4 * text.size());
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<std::intptr_t>(converter) == -1) {
    reject(ErrorCode::invalid_argument, path, ": iconv knows no encoding \"", encoding, "\"");
  }
  char* from = text.data<char>();
  char* to = result.data<char>();
  std::size_t unread = text.size();
  std::size_t room = result.size();
  iconv(converter, &from, &unread, &to, &room);
  iconv(converter, nullptr, nullptr, &to, &room);
  iconv_close(converter);
  result.resize(result.size() - room);
  text = std::move(result);
  return unread == 0;
#else
  reject_without(path, "text that is not UTF-8", "iconv", "libc6-dev");
#endif
}

// Also drops a byte-order mark. Windows programs that translate twice write \r\r\n.
void unify_line_ends(Block& text) {
  const std::string_view all = view(text);
  char* to = text.data<char>();
  for (std::size_t at = all.starts_with(marks[0].first) ? 3 : 0; at < all.size(); ++at) {
    if (all[at] != '\r') {
      *to++ = all[at];
    } else if (!all.substr(at + 1).starts_with('\n') && !all.substr(at + 1).starts_with("\r\n")) {
      *to++ = '\n';
    }
  }
  text.resize(static_cast<std::size_t>(to - text.data<char>()));
}

}  // namespace

Block read_utf8(const char* path, const char* encoding) {
  Block text = Input(path).read_rest();
  if (view(text).starts_with("PK\3\4") || view(text).starts_with("\xD0\xCF\x11\xE0")) {
    reject_file(path, "it is a workbook, a document or an archive, and not text: export it as CSV or plain text");
  }
  const auto* mark = std::find_if(std::begin(marks), std::end(marks),
                                  [&](auto& known) { return view(text).starts_with(known.first); });
  if (mark != std::end(marks)) encoding = mark->second;
  const bool whole = encoding == "UTF-8"sv || convert_to_utf8(path, encoding, text);
  unify_line_ends(text);
  if (text.size() > most_file_bytes) reject_file(path, "it is too large: the limit is 2 GiB, as UTF-8");

  const std::string_view all = view(text);
  const std::size_t good = smaller(files::valid_prefix(all), all.find('\0'));
  if (whole && good == all.size()) return text;
  const auto line = std::count(all.begin(), all.begin() + good, '\n') + 1;
  if (all.substr(good).starts_with('\0')) {
    reject_file(path, "line ", line, ": it has a zero byte: it is damaged, or needs an encoding such as \"UTF-16LE\"");
  }
  reject_file(path, "line ", line, ": it is not ", encoding,
              " text: save it as UTF-8, or give its encoding, such as \"windows-1252\"");
}

void read_text_file(const char* path, const char* encoding, Reply& reply) noexcept {
  answer(reply, [&] {
    Block text = read_utf8(path, encoding);
    text.resize(text.size() + 1);
    text.data()[text.size() - 1] = 0;
    reply.word_bytes = text.size();
    reply.words = static_cast<char*>(text.release());
  });
}

}}  // namespace weft::detail::loading::WEFT_RELEASE
