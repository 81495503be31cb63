// The header of a .npy file: a mark, a version, a length, and a Python dictionary with three keys.
#include <charconv>
#include <cstring>
#include <optional>
#include <utility>

#include "io/outcome.hpp"

namespace weft::detail::files {
namespace {

constexpr std::string_view mark = "\x93NUMPY";

// Version 1 gives the length in two bytes, and later ones in four.
Index dictionary_offset(const std::byte* preamble) { return preamble[6] == std::byte{1} ? 10 : 12; }

// Python's literals, as far as NumPy writes them. Each read gives nothing if something else comes next.
class Literals {
 public:
  explicit Literals(std::string_view text) : rest_(text) {}

  bool accept(std::string_view token) {
    if (at_end() || !rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  bool at_end() {
    rest_.remove_prefix(smaller(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    return rest_.empty();
  }

  std::optional<std::string_view> string() {
    const char quote = accept("'") ? '\'' : accept("\"") ? '"' : '\0';
    const std::size_t size = rest_.find(quote);
    if (quote == '\0' || size == std::string_view::npos) return {};
    return std::exchange(rest_, rest_.substr(size + 1)).substr(0, size);
  }

  // Passes over the rest of a list that has been opened, whatever it holds.
  bool skip_list() {
    char quote = '\0';
    for (std::size_t at = 0, depth = 1; at < rest_.size(); ++at) {
      const char letter = rest_[at];
      if (quote != '\0') {
        if (letter == '\\') ++at;
        if (letter == quote) quote = '\0';
      } else if (letter == '\'' || letter == '"') {
        quote = letter;
      } else if (letter == '[') {
        ++depth;
      } else if (letter == ']' && --depth == 0) {
        rest_.remove_prefix(at + 1);
        return true;
      }
    }
    return false;
  }

  std::optional<bool> truth() {
    if (accept("True")) return true;
    return accept("False") ? std::optional(false) : std::nullopt;
  }

  std::optional<Extents> tuple() {
    if (!accept("(")) return {};
    Extents extents;
    while (!accept(")")) {
      Index extent = 0;
      const auto [last, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), extent);
      if (error != std::errc{} || extent < 0) return {};
      rest_.remove_prefix(static_cast<std::size_t>(last - rest_.data()));
      extents.push_back(extent);
      accept("L");  // Python 2
      if (!accept(",")) return accept(")") ? std::optional(extents) : std::nullopt;
    }
    return extents;
  }

 private:
  std::string_view rest_;
};

Outcome read_type(std::string_view description, NpyHeader& header) {
  std::string_view type = description;
  header.big_endian = type.starts_with('>');
  if (type.find_first_of("<>|=") == 0) type.remove_prefix(1);
  for (const std::string_view known : {"f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "b1"}) {
    if (type != known) continue;
    header.kind = type[0];
    header.element_bytes = type[1] - '0';
    return {};
  }
  header.other_kind = type.empty() || type[0] == '\0' ? '?' : type[0];
  if (type == "V")
    return refusal(ErrorCode::unsupported, "the array has named fields: save each as an array of its own");
  return refusal(ErrorCode::unsupported, "a tensor cannot hold the dtype '", description.substr(0, 40), "'",
                 type.starts_with('O') ? ", which is pickled objects" : "", ": save array.astype(\"float32\")");
}

Outcome read_dictionary(Literals text, NpyHeader& header) {
  std::optional<std::string_view> type;
  std::optional<bool> column_major;
  std::optional<Extents> shape;
  bool good = text.accept("{");
  for (bool more = good; more && !text.accept("}");) {
    const auto key = text.string();
    good = text.accept(":");
    if (key == "descr" && text.accept("[")) {
      good = good && !type && text.skip_list();
      type = "V";
    } else {
      good = good && (key == "descr"           ? !type && (type = text.string())
                      : key == "fortran_order" ? !column_major && (column_major = text.truth())
                                               : key == "shape" && !shape && (shape = text.tuple()));
    }
    more = good && text.accept(",");
    good = good && (more || text.accept("}"));
  }
  if (!good || !type || !column_major || !shape || !text.at_end()) {
    return refusal(ErrorCode::bad_format, "the .npy header is not a dictionary of descr, fortran_order and shape");
  }
  header.column_major = *column_major;
  header.shape = *shape;
  return read_type(*type, header);
}

}  // namespace

inline namespace WEFT_RELEASE {

Outcome read_npy_preamble(const std::byte* preamble, Index& header_bytes) noexcept {
  return without_throwing([&]() -> Outcome {
    if (std::memcmp(preamble, mark.data(), mark.size()) != 0) return refusal(ErrorCode::bad_format, "not a .npy file");
    const auto version = static_cast<int>(preamble[6]);
    if (version < 1 || version > 3) {
      return refusal(ErrorCode::unsupported, "it is .npy version ", version, ", and Weft reads 1 to 3");
    }
    std::uint32_t length = 0;
    std::memcpy(&length, preamble + 8, static_cast<std::size_t>(dictionary_offset(preamble) - 8));
    if (length < 2 || length > npy_header_limit) {
      return refusal(ErrorCode::bad_format, "the header claims ", length, " bytes, and must have 2 to ",
                     npy_header_limit);
    }
    header_bytes = dictionary_offset(preamble) + static_cast<Index>(length);
    return {};
  });
}

Outcome read_npy_header(const std::byte* bytes, Index size, NpyHeader& header) noexcept {
  const std::string_view text(reinterpret_cast<const char*>(bytes), static_cast<std::size_t>(size));
  const auto offset = static_cast<std::size_t>(dictionary_offset(bytes));
  return without_throwing([&] { return read_dictionary(Literals(text.substr(offset)), header); });
}

Index write_npy_header(const NpyHeader& header, char (&text)[320]) noexcept {
  char* next = text;
  const auto put = [&](std::string_view words) { next += words.copy(next, words.size()); };
  const char type[] = {header.element_bytes == 1 ? '|' : '<', header.kind,
                       static_cast<char>('0' + header.element_bytes)};
  put(mark);
  put({"\1\0\0\0", 4});
  put("{'descr': '");
  put({type, sizeof type});
  put("', 'fortran_order': False, 'shape': (");
  for (const Index& extent : header.shape) {
    if (&extent != header.shape.begin()) put(", ");
    next = std::to_chars(next, text + sizeof text, extent).ptr;
  }
  put(header.shape.size() == 1 ? ",), }" : "), }");
  while ((next - text) % 64 != 63) put(" ");
  put("\n");
  const auto length = static_cast<std::uint16_t>(next - text - 10);
  std::memcpy(text + 8, &length, sizeof length);
  return next - text;
}

}  // namespace WEFT_RELEASE
}  // namespace weft::detail::files
