// Gives the columns of a CSV file as numbers, labels or strings.
#include <map>
#include <set>

#include "datasets/cells.hpp"
#include "datasets/numbers.hpp"

namespace weft::detail::loading { inline namespace WEFT_RELEASE {
namespace {

using Column = Cells::Column;
using Columns = std::vector<const Column*>;

const Cells& checked(const Cells* cells) {
  if (cells == nullptr) reject(ErrorCode::invalid_argument, "Table: it holds nothing: it is unset, or a failed result");
  return *cells;
}

[[noreturn]] void reject_name(const Cells& cells, std::string_view name, const char* problem) {
  constexpr std::size_t most_listed = 30;
  std::string list;
  for (std::size_t i = 0; i < smaller(cells.columns.size(), most_listed); ++i) {
    list.append(i > 0 ? ", " : "").append(shown(cells.columns[i].name));
  }
  reject_file(cells.path, "line ", cells.header_line != 0 ? cells.header_line : cells.line(0), ": ", problem,
              shown(name), ": the columns are ", list, cells.columns.size() > most_listed ? ", ..." : "");
}

Columns find_columns(const Cells& cells, Names names) {
  // A name that two columns share maps to null.
  std::map<std::string, const Column*, std::less<>> exact;
  std::map<std::string, const Column*, std::less<>> folded;
  const auto add = [](auto& map, std::string name, const Column& column) {
    if (const auto [entry, fresh] = map.emplace(std::move(name), &column); !fresh) entry->second = nullptr;
  };
  for (const Column& column : cells.columns) {
    add(exact, column.name, column);
    add(folded, lowercase(column.name), column);
  }
  Columns found;
  for (const std::string_view name : names) {
    auto entry = exact.find(name);
    if (entry == exact.end()) {
      entry = folded.find(lowercase(trimmed(name)));
      if (entry == folded.end()) reject_name(cells, name, "no column is named ");
    }
    if (entry->second == nullptr) reject_name(cells, name, "more than one column is named ");
    found.push_back(entry->second);
  }
  return found;
}

template <class... Pieces>
[[noreturn]] void reject_cell(const Cells& cells, std::size_t row, const Column& column, const Pieces&... pieces) {
  reject_file(cells.path, "line ", cells.line(row), ", column ", shown(column.name), ": ", shown(cells.at(row, column)),
              " ", pieces...);
}

// Whether a cell is a number, which `plain` then spells. One that could be two numbers is refused.
bool spell_cell(const Cells& cells, std::size_t row, const Column& column, std::string& plain) {
  const std::string_view cell = cells.at(row, column);
  if (column.decimal != 0) return spell_plainly(cell, column.decimal, plain);
  if (column.point_line != 0 && column.comma_line != 0) {
    reject_file(cells.path, "line ", larger(column.point_line, column.comma_line), ", column ", shown(column.name),
                ": line ", column.point_line, " has a decimal point and line ", column.comma_line,
                " has a decimal comma");
  }
  if (!spell_plainly(cell, '.', plain)) return false;
  if (cell.find(',') == cell.npos && (column.plain_points || cell.find('.') == cell.npos)) return true;
  reject_cell(cells, row, column, "could be a fraction or thousands: set decimal to '.' or ','");
}

template <class T>
Block numbers_of(const Cells& cells, const Columns& columns) {
  Block block(cells.rows() * columns.size() * sizeof(T));
  T* next = block.data<T>();
  std::string plain;
  for (std::size_t row = 0; row < cells.rows(); ++row) {
    for (const Column* column : columns) {
      T& value = *next++;
      const std::string_view cell = cells.at(row, *column);
      if (spell_cell(cells, row, *column, plain)) {
        if (cells.may_be_list(cell, *column)) {
          reject_cell(cells, row, *column, "could be several numbers or one: ",
                      cells.columns.size() == 1 ? "set separator to ' '" : "read the column as strings",
                      " for several, or set spaced_digits for one");
        }
        if (parse_number(cells.path, plain, value)) continue;
        reject_cell(cells, row, *column, "is not a value of ", dtype_name<T>());
      }
      if (!is_missing(cell)) {
        if (cells.columns.size() == 1 && cell.find(' ') != cell.npos && is_number(cell.substr(0, cell.find(' ')))) {
          reject_cell(cells, row, *column, "is not a number: if spaces part the columns, set separator to ' '");
        }
        reject_cell(cells, row, *column, "is not a number: leave the column out, or read it as labels",
                    row == 0 ? "; if this line is the header, set skip_lines" : "");
      }
      if (!is_real<T>) reject_cell(cells, row, *column, "is a missing value, which an integer cannot be");
      if (!cells.allow_missing) reject_cell(cells, row, *column, "is a missing value: set allow_missing to get NaN");
      value = not_a_number<T>;
    }
  }
  return block;
}

// Numbers the classes of a column. Where all are numbers they go by value, so 2 is before 10, and 1.0 is 1.
class Classes {
 public:
  Classes(const Cells& cells, const Column& column, Names given) : cells_(cells), column_(column) {
    std::map<std::string_view, std::size_t> first_rows;
    for (std::size_t row = 0; row < cells.rows(); ++row) first_rows.emplace(cells.at(row, column), row);
    std::map<std::string_view, double> values;
    std::string plain;
    bool numeric = true;
    for (const auto& [name, row] : first_rows) {
      if (!is_missing(name)) numeric = numeric && is_number(name) && !cells.may_be_list(name, column);
    }
    for (const auto& [name, row] : first_rows) {
      if (!numeric || is_missing(name)) continue;
      numeric = spell_cell(cells, row, column, plain) && parse_number(cells.path, plain, values[name]) &&
                values[name] > -0x1p53 && values[name] < 0x1p53;
    }
    names.assign(given.begin(), given.end());
    if (numeric && !values.empty()) {
      number_by_value(values);
    } else {
      number_by_name(first_rows);
    }
    for (std::size_t id = 0; id < names.size(); ++id) ids_[names[id]] = id;
  }

  std::int64_t id_of(std::size_t row) const {
    const std::string_view cell = cells_.at(row, column_);
    if (const auto entry = ids_.find(cell); entry != ids_.end()) return static_cast<std::int64_t>(entry->second);
    if (!is_missing(cell)) reject_cell(cells_, row, column_, "is not one of the ", names.size(), " classes");
    if (!cells_.allow_missing) reject_cell(cells_, row, column_, "is a missing label: set allow_missing to get -1");
    return -1;
  }

  std::vector<std::string_view> names;

 private:
  // Among words, "None" and "-" are usual classes. So is "NA", unless cells may be missing.
  bool is_no_class(std::string_view name) const {
    return name.empty() || (cells_.allow_missing && is_missing(name) && name != "-" && lowercase(name) != "none");
  }

  // "cat" beside "Cat" may be a slip or another class, so only the caller's list can decide. Letters are not slips.
  void number_by_name(const std::map<std::string_view, std::size_t>& first_rows) {
    const bool given = !names.empty();
    std::map<std::string, std::size_t> folded;
    for (std::size_t id = 0; id < names.size(); ++id) folded.emplace(lowercase(names[id]), id);
    for (const auto& [name, row] : first_rows) {
      const auto twin = name.size() > 1 ? folded.find(lowercase(name)) : folded.end();
      if (given && twin != folded.end()) ids_.emplace(name, twin->second);
      if (given || is_no_class(name)) continue;
      if (twin != folded.end()) {
        reject_cell(cells_, row, column_, "differs from ", shown(names[twin->second]), " on line ",
                    cells_.line(first_rows.at(names[twin->second])),
                    " in letter case alone: give the classes, with one of them or both");
      }
      folded.emplace(lowercase(name), names.size());
      names.push_back(name);
    }
  }

  void number_by_value(const std::map<std::string_view, double>& values) {
    std::map<double, std::size_t> places;
    if (names.empty()) {
      std::map<double, std::string_view> spellings;
      for (const auto& [name, value] : values) spellings.emplace(value, name);
      for (const auto& [value, name] : spellings) {
        places.emplace(value, names.size());
        names.push_back(name);
      }
    } else {
      std::string plain;
      for (std::size_t id = 0; id < names.size(); ++id) {
        double value = 0;
        const bool number = spell_plainly(names[id], '.', plain) || spell_plainly(names[id], ',', plain);
        if (number && parse_number(cells_.path, plain, value)) places.emplace(value, id);
      }
    }
    for (const auto& [name, value] : values) {
      if (const auto place = places.find(value); place != places.end()) ids_.emplace(name, place->second);
    }
  }

  const Cells& cells_;
  const Column& column_;
  std::map<std::string_view, std::size_t> ids_;
};

}  // namespace

void other_columns(const Cells* cells, Names names, Reply& reply) noexcept {
  answer(reply, [&] {
    const Columns named = find_columns(checked(cells), names);
    const std::set<const Column*> left_out(named.begin(), named.end());
    std::vector<std::string_view> others;
    for (const Column& column : cells->columns) {
      if (!column.name.empty() && !left_out.contains(&column)) others.push_back(column.name);
    }
    give_words(reply, others);
  });
}

void column_numbers(const Cells* cells, Names names, NumberType type, Reply& reply) noexcept {
  answer(reply, [&] {
    const Columns columns = find_columns(checked(cells), names);
    auto* read = type == NumberType::float32   ? numbers_of<float>
                 : type == NumberType::float64 ? numbers_of<double>
                                               : numbers_of<std::int64_t>;
    give_values(reply, read(*cells, columns), {cells->rows(), columns.size()});
  });
}

void column_strings(const Cells* cells, std::string_view name, Reply& reply) noexcept {
  answer(reply, [&] {
    const Column& column = *find_columns(checked(cells), {&name, 1})[0];
    std::vector<std::string_view> strings(cells->rows());
    for (std::size_t row = 0; row < strings.size(); ++row) strings[row] = cells->at(row, column);
    give_words(reply, strings);
  });
}

void column_labels(const Cells* cells, std::string_view name, Names classes, Reply& reply) noexcept {
  answer(reply, [&] {
    const Column& column = *find_columns(checked(cells), {&name, 1})[0];
    const Classes found(*cells, column, classes);
    Block ids(cells->rows() * sizeof(std::int64_t));
    for (std::size_t row = 0; row < cells->rows(); ++row) ids.data<std::int64_t>()[row] = found.id_of(row);
    give_words(reply, found.names);
    give_values(reply, std::move(ids), cells->rows());
  });
}

}}  // namespace weft::detail::loading::WEFT_RELEASE
