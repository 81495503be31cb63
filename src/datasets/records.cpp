// Splits text into records, by libcsv.
#include "datasets/records.hpp"

#include <algorithm>
#include <exception>

#ifdef WEFT_HAS_CSV
#include <csv.h>
#endif

namespace weft::detail::loading { inline namespace WEFT_RELEASE {

std::string_view trimmed(std::string_view text) {
  const auto blank = [](char letter) { return letter == ' ' || letter == '\t' || letter == '\n'; };
  constexpr std::string_view no_break = "\xC2\xA0";
  while (!text.empty() && (blank(text.front()) || text.starts_with(no_break))) {
    text.remove_prefix(blank(text.front()) ? 1 : 2);
  }
  while (!text.empty() && (blank(text.back()) || text.ends_with(no_break))) {
    text.remove_suffix(blank(text.back()) ? 1 : 2);
  }
  return text;
}

std::string shown(std::string_view text) {
  std::size_t length = smaller<std::size_t>(text.size(), 60);
  while (length < text.size() && (text[length] & 0xC0) == 0x80) ++length;
  std::string result = "\"";
  for (const char letter : text.substr(0, length)) result += static_cast<unsigned char>(letter) < ' ' ? ' ' : letter;
  return result += length < text.size() ? "...\"" : "\"";
}

void Records::take_back(const std::vector<Record>& rows) {
  const auto first = records_.insert(records_.end(), rows.begin(), rows.end());
  std::inplace_merge(records_.begin(), first, records_.end(),
                     [](const Record& a, const Record& b) { return a.line < b.line; });
  empty_rows_ = {};
}

void Records::drop_last() {
  records_.pop_back();
  while (!records_.empty() && records_.back().used == 0 && !records_.back().quoted) records_.pop_back();
}

#ifdef WEFT_HAS_CSV

class Splitter {
 public:
  Splitter(Records& records, std::uint32_t first_line, char separator)
      : out_(records), line_(first_line), merges_(separator == ' ') {
    csv_init(&parser_, strict);
    csv_set_delim(&parser_, static_cast<unsigned char>(separator));
    csv_set_blk_size(&parser_, 1 << 16);  // its buffer grows by this step, which is 128 bytes unless told
    begin_record(first_line, false);
  }
  Splitter(const Splitter&) = delete;
  Splitter& operator=(const Splitter&) = delete;
  ~Splitter() { csv_free(&parser_); }

  void split(std::string_view text, std::size_t most) {
    std::string spaced;
    for (; !text.empty() && out_.size() < most && out_.problem_.empty(); ++line_) {
      std::string_view line = text.substr(0, smaller(text.find('\n'), text.size() - 1) + 1);
      text.remove_prefix(line.size());
      if (merges_) {
        spaced = line;
        for (char& letter : spaced) letter = letter == '\t' ? ' ' : letter;
        line = spaced;
      }
      feed(line);
    }
    if (text.empty() && out_.problem_.empty() && csv_fini(&parser_, on_cell, on_record, this) != 0) {
      complain("a quote is opened and never closed");
    }
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  static constexpr unsigned char strict = CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL | CSV_EMPTY_IS_NULL;
  static constexpr std::size_t most_cell_bytes = 1 << 24;
  static constexpr std::uint32_t most_columns = 1 << 20;

  void feed(std::string_view rest) {
    while (!rest.empty() && out_.problem_.empty()) {
      const std::size_t offered = smaller(rest.size(), most_cell_bytes);
      const std::size_t taken = csv_parse(&parser_, rest.data(), offered, on_cell, on_record, this);
      rest.remove_prefix(taken);
      if (parser_.entry_pos > most_cell_bytes) return complain("a cell is longer than 16 MiB: is a quote left open?");
      if (taken == offered) continue;
      if (csv_error(&parser_) != CSV_EPARSE) throw std::bad_alloc();
      if (parser_.quoted != 0)
        return complain("a quoted cell goes on after its quote: write a quote inside it as \"\"");
      // A quote in the middle of a plain cell, as in 5" disk, can only be a letter.
      csv_set_opts(&parser_, 0);
      rest.remove_prefix(csv_parse(&parser_, rest.data(), 1, on_cell, on_record, this));
      csv_set_opts(&parser_, strict);
    }
  }

  void complain(const char* cause) {
    if (out_.problem_.empty()) append(out_.problem_, {"line ", record_.line, ": ", cause});
  }

  void begin_record(std::uint32_t line, bool after_gap) {
    record_ = {static_cast<std::uint32_t>(out_.bounds_.size() - 1), 0, 0, line, after_gap, false};
  }

  // The letters are null for a cell with nothing in it, not even quotes.
  void add_cell(const char* letters, std::size_t size) {
    if (letters == nullptr && merges_) return;
    const std::string_view cell = trimmed({letters, size});
    record_.quoted = record_.quoted || (letters != nullptr && size == 0);
    if (++record_.written > most_columns) return complain("a row has more than 1048576 cells");
    if (cell.size() > most_cell_bytes) return complain("a cell is longer than 16 MiB");
    if (cell.empty()) return;
    const auto end = static_cast<std::uint32_t>(out_.letters_.size());
    for (; record_.used + 1 < record_.written; ++record_.used) out_.bounds_.push_back(end);
    out_.letters_.append(cell);
    out_.bounds_.push_back(static_cast<std::uint32_t>(out_.letters_.size()));
    ++record_.used;
  }

  void end_record() {
    (record_.used > 0 ? out_.records_ : out_.empty_rows_).push_back(record_);
    begin_record(line_ + 1, record_.used == 0);
  }

  // An exception must not pass through the library.
  template <class Action>
  static void guarded(void* state, Action action) noexcept {
    auto& self = *static_cast<Splitter*>(state);
    try {
      if (!self.failure_ && self.out_.problem_.empty()) action(self);
    } catch (...) {
      self.failure_ = std::current_exception();
    }
  }

  static void on_cell(void* letters, std::size_t size, void* state) {
    guarded(state, [&](Splitter& self) { self.add_cell(static_cast<const char*>(letters), size); });
  }

  static void on_record(int /*line_end*/, void* state) {
    guarded(state, [](Splitter& self) { self.end_record(); });
  }

  Records& out_;
  csv_parser parser_{};
  Records::Record record_{};
  std::uint32_t line_;
  bool merges_;
  std::exception_ptr failure_;
};

Records::Records(const char* /*path*/, std::string_view text, std::uint32_t first_line, char separator,
                 std::size_t most) {
  Splitter(*this, first_line, separator).split(text, most);
}

#else

Records::Records(const char* path, std::string_view /*text*/, std::uint32_t /*first_line*/, char /*separator*/,
                 std::size_t /*most*/) {
  reject_without(path, "a CSV file", "libcsv", "libcsv-dev");
}

#endif

}}  // namespace weft::detail::loading::WEFT_RELEASE
