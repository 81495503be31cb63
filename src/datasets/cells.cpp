// Finds the table in a CSV file: its separator, its header, and the decimal mark of each column.
#include "datasets/cells.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "datasets/numbers.hpp"

namespace weft::detail::loading { inline namespace WEFT_RELEASE {
namespace {

using Record = Records::Record;

// The form of a file is judged by so many records at its top.
constexpr std::size_t sample_size = 200;

struct Vote {
  std::uint32_t width = 0;
  std::size_t records = 0;
};

// The commonest width that is `least` or more. The wider wins a tie.
Vote usual_width(const Records& records, std::uint32_t Record::* width, std::uint32_t least) {
  std::map<std::uint32_t, std::size_t> counts;
  for (std::size_t row = 0; row < smaller(records.size(), sample_size); ++row) ++counts[records[row].*width];
  Vote best;
  for (const auto& [cells, count] : counts) {
    if (cells >= least && count >= best.records) best = {cells, count};
  }
  return best;
}

// The separator that cuts the most records into one number of cells. A comma loses a tie, since it also marks
// decimals.
char find_separator(const char* path, std::string_view text) {
  char best = ',';
  std::size_t most = 0;
  for (const char separator : {';', '\t', '|', ','}) {
    const Records records(path, text, 1, separator, sample_size);
    std::size_t agreeing = usual_width(records, &Record::written, 2).records;
    // Padding after the cells of a file that has another separator cuts every record, and parts no values.
    if (usual_width(records, &Record::used, 2).records == 0 && separator == '\t') agreeing = 0;
    if (agreeing <= most) continue;
    best = separator;
    most = agreeing;
  }
  return best;
}

// The first cell that is a number, or an empty one.
std::string_view first_number(const Records& records, std::size_t row) {
  for (std::size_t column = 0; column < records[row].used; ++column) {
    if (is_number(records.cell(row, column))) return records.cell(row, column);
  }
  return {};
}

// Whether a row has words wherever the row under it has numbers.
bool names_numbers(const Records& records, std::size_t row) {
  if (row + 1 >= records.size() || !first_number(records, row).empty()) return false;
  bool any = false;
  for (std::size_t column = 1; column < records[row + 1].used; ++column) {
    if (!is_number(records.cell(row + 1, column))) continue;
    if (is_missing(records.cell(row, column))) return false;
    any = true;
  }
  const std::string_view first = records.cell(row, 0);  // empty above row numbers
  return any || (is_number(records.cell(row + 1, 0)) && (first.empty() || !is_missing(first)));
}

bool is_all_missing(const Records& records, std::size_t row) {
  for (std::size_t column = 0; column < records[row].used; ++column) {
    if (!is_missing(records.cell(row, column))) return false;
  }
  return true;
}

// The first record that is no title. A title is narrower than the table, or set apart from a header under it.
std::size_t find_top(const Records& records, Header header) {
  const std::uint32_t used = usual_width(records, &Record::used, 1).width;
  const std::uint32_t written = usual_width(records, &Record::written, 1).width;
  std::size_t top = 0;
  const auto is_data = [&] {
    if (!first_number(records, top).empty() || is_all_missing(records, top)) return true;
    // With no header, words that touch a column of words are its first cell.
    const Record& next = records[top + 1];
    return records[top].written == written && !next.after_gap && next.written == written &&
           !is_number(records.cell(top + 1, 0));
  };
  while (records[top].used < used && (header != Header::absent || !is_data())) ++top;
  if (header == Header::absent) return top;
  for (std::size_t row = top + 1; row < smaller(records.size(), sample_size); ++row) {
    if (records[row].used < used) continue;
    const bool apart = records[row].after_gap || records[row - 1].written != written || records[row - 1].used < used ||
                       records.cell(row - 1, 0).starts_with('#');
    if (apart && names_numbers(records, row) && !names_numbers(records, row - 1)) return row;
    if (!first_number(records, row).empty()) break;
  }
  return top;
}

}  // namespace

Cells::Cells(const char* file, Records records, char separator, const CsvDialect& dialect)
    : path(file),
      allow_missing(dialect.allow_missing),
      separator_(separator),
      spaced_digits_(dialect.spaced_digits),
      records_(std::move(records)) {
  if (!records_.problem().empty()) reject_file(path, records_.problem());
  if (records_.size() == 0) reject_file(path, "it is empty");
  name_columns(dialect.header);
  choose_decimals(dialect.decimal);
  if (ends_with_totals()) records_.drop_last();
  for (Column& column : columns) column.like_lists = is_like_lists(column);
}

void Cells::name_columns(Header header) {
  const std::size_t top = find_top(records_, header);
  const bool named = header != Header::absent;
  if (const std::string_view number = first_number(records_, top); named && !number.empty()) {
    if (top > 0 && !records_[top].after_gap && (header == Header::expected || records_[top - 1].used > 1)) {
      reject_file(path, "line ", records_[top].line, ": it has ", records_[top].used, " cells, and the line above has ",
                  records_[top - 1].used, ": if that is the header, it lacks a name, or a decimal comma was taken for ",
                  "a separator; if it is a title, set skip_lines and header");
    }
    if (header == Header::expected) {
      reject_file(path, "line ", records_[top].line, ": the number ", shown(number), " stands where a column's name ",
                  "should: set header to false if the file has no header, or to true if this is it");
    }
  }
  first_row_ = named ? top + 1 : top;
  header_line = named ? records_[top].line : 0;
  const Record model = records_[top];
  keep_missing_rows(top, named);
  if (rows() == 0) reject_file(path, "line ", header_line, ": the header has no rows under it");

  std::uint32_t width = model.used;
  for (std::size_t row = top; row < records_.size() && !named; ++row) {
    width = larger(width, smaller(records_[row].used, model.written));
  }
  std::vector<bool> filled(width);
  for (std::size_t row = first_row_; row < records_.size(); ++row) {
    const Record& record = records_[row];
    if (record.used > width || (record.written < width && !allow_missing)) {
      const bool wide = record.used > width;
      reject_file(path, "line ", record.line, ": it has ", wide ? record.used : record.written,
                  record.written == 1 ? " cell, and " : " cells, and ",
                  named ? "the header on line " : "the table from line ", model.line, " has ", width,
                  wide ? ": a cell that holds the separator needs quotes" : ": mend the row, or set allow_missing");
    }
    for (std::size_t place = 0; place < record.used; ++place) {
      if (!records_.cell(row, place).empty()) filled[place] = true;
    }
  }
  for (std::size_t place = 0; place < width; ++place) {
    std::string_view name = named ? records_.cell(top, place) : "";
    if (place == 0 && name.starts_with("# ")) name = trimmed(name.substr(2));  // NumPy's savetxt writes that
    if (name.empty() && !filled[place]) continue;
    const bool numbered = name.empty() && (!named || !columns.empty());
    columns.push_back({numbered ? std::to_string(columns.size()) : std::string(name), place});
  }
}

// Spreadsheets pad a table with rows of separators, so below the data only quotes make a row of empty cells.
// A blank line has no cells, unless the table has one column.
void Cells::keep_missing_rows(std::size_t top, bool named) {
  const std::uint32_t first_line = records_[top].line;
  const std::uint32_t last_line = records_[records_.size() - 1].line;
  const bool one_column = records_[top].written == 1;
  std::vector<Record> kept;
  for (const Record& row : records_.empty_rows()) {
    if (row.line < first_line && (named || top > 0)) continue;
    const bool among_data = row.line < last_line && (row.written > 0 || (one_column && row.line > first_line));
    if (allow_missing ? among_data || row.quoted : one_column && row.quoted) kept.push_back(row);
  }
  records_.take_back(kept);
}

// A spreadsheet's row of totals is no sample. It begins with a word that says so, and some column adds up to it.
bool Cells::ends_with_totals() const {
  constexpr std::string_view words[] = {"total", "totals", "grand total", "sum", "totale", "totaal", "summe", "gesamt"};
  const std::size_t last = rows() - 1;
  const auto filled = [&](const Column& column) { return !at(last, column).empty(); };
  const auto first = std::find_if(columns.begin(), columns.end(), filled);
  if (last < 2 || first == columns.end()) return false;
  std::string word = lowercase(at(last, *first));
  if (word.ends_with(':')) word.pop_back();
  if (std::find(std::begin(words), std::end(words), word) == std::end(words)) return false;
  for (std::size_t row = 0; row < last; ++row) {
    if (at(row, *first) == at(last, *first)) return false;  // then it is a class
  }
  std::string plain;
  return std::any_of(first + 1, columns.end(), [&](const Column& column) {
    const auto number = [&](std::size_t row) {
      double value = 0;
      const bool found = spell_plainly(at(row, column), column.decimal == ',' ? ',' : '.', plain);
      return found && parse_number(path, plain, value) ? value : 0;
    };
    double sum = 0;
    std::size_t terms = 0;
    for (std::size_t row = 0; row < last; ++row) {
      const double value = number(row);
      sum += value;
      terms += value != 0 ? 1 : 0;
    }
    return terms > 1 && std::abs(number(last) - sum) < 0.01 * std::abs(sum);  // cells are saved rounded
  });
}

// Lists are equally long and pad no number with zeros, while amounts vary in size or have a group such as 000.
bool Cells::is_like_lists(const Column& column) const {
  std::ptrdiff_t usual = 0;
  for (std::size_t row = 0; row < smaller(rows(), sample_size); ++row) {
    const std::string_view cell = at(row, column);
    if (is_missing(cell)) continue;
    const std::ptrdiff_t spaces = std::count(cell.begin(), cell.end(), ' ');
    if (spaces < 2 || (usual != 0 && spaces != usual)) return false;
    if (is_number(cell) && (cell.find(" 0") != cell.npos || cell.find(',') != cell.npos)) return false;
    usual = spaces;
  }
  return true;
}

bool Cells::may_be_list(std::string_view cell, const Column& column) const {
  const std::size_t space = cell.find(' ');
  if (space == cell.npos || spaced_digits_) return false;
  if (columns.size() == 1 && separator_ != ';') return true;
  if (cell.find(',') != cell.npos) return false;
  if (column.like_lists) return true;
  const bool begins_short = space - cell.find_first_of("0123456789") < 3;
  return !begins_short || (cell.find('.') == cell.npos && separator_ != ';' && column.decimal != ',');
}

void Cells::choose_decimals(char given) {
  std::string plain;
  for (std::size_t row = 0; row < rows() && given == 0; ++row) {
    for (Column& column : columns) {
      if (column.place >= records_[first_row_ + row].used) break;
      const std::string_view cell = at(row, column);
      const bool has_point = cell.find('.') != cell.npos;
      const bool has_comma = cell.find(',') != cell.npos;
      if (!has_comma && (!has_point || column.point_line != 0)) continue;
      const bool by_point = spell_plainly(cell, '.', plain);
      if (by_point == spell_plainly(cell, ',', plain)) continue;
      std::uint32_t& first = by_point ? column.point_line : column.comma_line;
      if (first == 0) first = line(row);
    }
  }
  bool points = false;
  bool commas = false;
  for (const Column& column : columns) {
    points = points || column.point_line != 0;
    commas = commas || column.comma_line != 0;
  }
  for (Column& column : columns) {
    const bool alone = column.point_line != 0 || column.comma_line != 0;
    const bool point = alone ? column.point_line != 0 : points;
    const bool comma = alone ? column.comma_line != 0 : commas;
    column.decimal = given != 0 ? given : point == comma ? '\0' : point ? '.' : ',';
    column.plain_points = !comma && (separator_ == ',' || separator_ == ' ');
  }
}

Cells* read_csv_file(const char* path, const CsvDialect& dialect, Reply& reply) noexcept {
  std::unique_ptr<Cells> cells;
  answer(reply, [&] {
    char separator = dialect.separator;
    if (separator == '"' || separator == '\n' || separator == '\r' || (separator & 0x80) != 0 ||
        (dialect.decimal != 0 && dialect.decimal != '.' && dialect.decimal != ',') || dialect.skip_lines < 0) {
      reject(ErrorCode::invalid_argument, path, ": the separator must be ASCII and no quote or line end, the decimal ",
             "mark '.' or ',', and skip_lines 0 or more");
    }
    const Block file = read_utf8(path, dialect.encoding);
    std::string_view text(file.data<char>(), file.size());
    std::uint32_t line = 1;
    const auto skip_line = [&] {
      text.remove_prefix(smaller(text.find('\n'), text.size() - 1) + 1);
      ++line;
    };
    while (line <= dialect.skip_lines && !text.empty()) skip_line();
    if (text.starts_with("sep=") && text.find('\n') == 5) {  // Excel's way to name the separator
      if (separator == 0) separator = text[4];
      skip_line();
    }
    if (separator == 0) separator = find_separator(path, text);

    auto found = std::make_unique<Cells>(path, Records(path, text, line, separator), separator, dialect);
    std::vector<std::string_view> names;
    for (const Cells::Column& column : found->columns) names.push_back(column.name);
    give_words(reply, names);
    reply.layout.extents = {found->rows(), names.size()};
    cells = std::move(found);
  });
  return cells.release();
}

void destroy_cells(Cells* cells) noexcept { delete cells; }

}}  // namespace weft::detail::loading::WEFT_RELEASE
