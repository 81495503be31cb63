// Tables from CSV files, as people and spreadsheets save them.
#pragma once

#include <optional>

#include "weft/datasets/answer.hpp"
#include "weft/datasets/dataset.hpp"

namespace weft::datasets { inline namespace WEFT_CONFIG {

struct CsvOptions {
  /// 0 finds it among comma, semicolon, tab and '|'. With ' ', a run of spaces and tabs is one separator.
  char separator = 0;

  /// '.' or ','. 0 takes it from the numbers, and refuses one like 1,234 if nothing tells which it is.
  char decimal = 0;

  /// Whether a row names the columns. If not, they are "0", "1" and so on. Left unset, there must be such a row, and
  /// none of its names may be a number.
  std::optional<bool> header = {};

  /// Lines to pass over first. Titles above the header are found without it, unless they look like a header.
  Index skip_lines = 0;

  /// Whether a cell may be empty or say NA, which gives NaN as a number and -1 as a label, and a row may end early.
  /// A row of empty cells among the data is then a row.
  bool allow_missing = false;

  /// The encoding of a file with no byte-order mark, by iconv's name for it, such as "windows-1252".
  std::string encoding = "UTF-8";

  /// Whether plain spaces always group a number's digits. If not, `255 128 100` is refused, since it may be a list.
  bool spaced_digits = false;
};

/// A column of categories.
struct Labels {
  Tensor<Shape<dyn>, std::int64_t> ids;  ///< for each row, a place in `classes`
  std::vector<std::string> classes;
};

}}  // namespace weft::datasets::WEFT_CONFIG

namespace weft::detail::loading { inline namespace WEFT_CONFIG {

struct Sheet final : Counted {
#ifdef WEFT_PRECOMPILED
  ~Sheet() override { destroy_cells(cells); }
#endif

  Cells* cells = nullptr;
  Index rows = 0;
  Words columns;
};

// A braced list or a vector of strings, for the length of a call. A vector itself would take {"a", "b"} as two
// iterators into one string.
class NameList {
 public:
  NameList() = default;
  NameList(std::initializer_list<std::string_view> names) : views_(names) {}
  NameList(const Words& names) : views_(names.begin(), names.end()) {}

  operator Names() const { return views_; }

 private:
  std::vector<std::string_view> views_;
};

}}  // namespace weft::detail::loading::WEFT_CONFIG

namespace weft::datasets { inline namespace WEFT_CONFIG {

/// A handle to the cells of a file. A column is found by its name, in any letter case unless two differ only in that.
/// Tensors are on the default device, and an error names the file, the line and the column.
class Table {
 public:
  /// No rows and no columns.
  Table() = default;

  Index rows() const { return state_ ? state_->rows : 0; }

  std::vector<std::string> columns() const { return state_ ? state_->columns : detail::loading::Words(); }

  /// The columns but for these, and but for a first one with no name, which numbers the rows.
  /// A name that the table lacks is an op's error.
  std::vector<std::string> columns_except(const detail::loading::NameList& names) const {
    const auto answer = ask([&](auto* cells, auto& reply) { other_columns(cells, names, reply); });
    answer.status.check();
    return answer.status.ok() ? answer.strings() : detail::loading::Words();
  }

  /// [rows, names] as float, double or int64.
  template <class T = float>
  Result<Tensor<Shape<dyn, dyn>, T>> numbers(const detail::loading::NameList& names) const {
    using Type = detail::loading::NumberType;
    static_assert(detail::is_real<T> || std::is_same_v<T, std::int64_t>, "numbers: the type is float, double or int64");
    const auto type = !detail::is_real<T> ? Type::int64 : sizeof(T) == 4 ? Type::float32 : Type::float64;
    auto answer = ask([&](auto* cells, auto& reply) { column_numbers(cells, names, type, reply); });
    if (!answer.status.ok()) return answer.status;
    return answer.template take_tensor<Shape<dyn, dyn>, T>("numbers");
  }

  /// A column as categories, sorted by value if all are numbers and otherwise by name. Give the `classes` of the
  /// training file to number those of another file alike.
  Result<Labels> labels(std::string_view name, const detail::loading::NameList& classes = {}) const {
    auto answer = ask([&](auto* cells, auto& reply) { column_labels(cells, name, classes, reply); });
    if (!answer.status.ok()) return answer.status;
    return Labels{answer.take_tensor<Shape<dyn>, std::int64_t>("labels"), answer.strings()};
  }

  /// A column's cells as UTF-8, without the spaces around them.
  Result<std::vector<std::string>> strings(std::string_view name) const {
    const auto answer = ask([&](auto* cells, auto& reply) { column_strings(cells, name, reply); });
    if (!answer.status.ok()) return answer.status;
    return answer.strings();
  }

 private:
  friend struct detail::Access;
  explicit Table(detail::loading::Sheet* sheet) : state_(sheet) {}

  template <class Call>
  detail::loading::Answer ask(Call call) const {
    return {"Table", [&](auto& reply) { call(state_ ? state_->cells : nullptr, reply); }};
  }

  detail::Ref<const detail::loading::Sheet> state_;
};

/// Reads a CSV or TSV file, plain or gzipped.
inline Result<Table> read_csv(const std::string& path, const CsvOptions& options = {}) {
  using namespace detail::loading;
  auto* sheet = new Sheet;
  Table table = detail::Access::make<Table>(sheet);
  const Answer answer(path, [&](Reply& reply) {
    const Header header = !options.header ? Header::expected : *options.header ? Header::present : Header::absent;
    sheet->cells = read_csv_file(path.c_str(),
                                 {options.separator, options.decimal, header, options.skip_lines, options.allow_missing,
                                  options.encoding.c_str(), options.spaced_digits},
                                 reply);
  });
  if (!answer.status.ok()) return answer.status;
  sheet->rows = answer.layout.extents[0];
  sheet->columns = answer.strings();
  return table;
}

/// A sample for each row: the numbers [others] of `columns_except(targets)`, and those [targets] of the targets.
template <class T = float>
Result<Dataset<Tensor<Shape<dyn>, T>, Tensor<Shape<dyn>, T>>> from_csv(const std::string& path,
                                                                       const detail::loading::NameList& targets,
                                                                       const CsvOptions& options = {}) {
  const Result<Table> table = read_csv(path, options);
  if (!table.ok()) return table.status();
  const auto wanted = table.value().numbers<T>(targets);
  if (!wanted.ok()) return wanted.status();
  const auto others = table.value().numbers<T>(table.value().columns_except(targets));
  if (!others.ok()) return others.status();
  return from_tensors(others.value(), wanted.value());
}

}}  // namespace weft::datasets::WEFT_CONFIG
