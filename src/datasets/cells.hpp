// A CSV file whose separator, header and decimal marks have been found.
#pragma once

#include "datasets/records.hpp"

namespace weft::detail::loading { inline namespace WEFT_RELEASE {

class Cells {
 public:
  struct Column {
    std::string name;
    std::size_t place;  // among a record's cells

    // The line of the first number that only a decimal point explains, and the same for a comma. 0 if there is none.
    std::uint32_t point_line = 0;
    std::uint32_t comma_line = 0;

    char decimal = 0;           // 0 if nothing tells
    bool plain_points = false;  // whether 1.234 is a fraction even then, as it is between commas
    bool like_lists = false;    // whether all its cells have the form of 10 128 100
  };

  Cells(const char* file, Records records, char separator, const CsvDialect& dialect);

  std::size_t rows() const { return records_.size() - first_row_; }
  std::uint32_t line(std::size_t row) const { return records_[first_row_ + row].line; }
  std::string_view at(std::size_t row, const Column& column) const {
    return records_.cell(first_row_ + row, column.place);
  }

  // Whether a cell that reads as a number with spaces between its groups of digits may as well be a list of numbers.
  bool may_be_list(std::string_view cell, const Column& column) const;

  const std::string path;
  const bool allow_missing;
  std::uint32_t header_line = 0;  // 0 if there is no header
  std::vector<Column> columns;

 private:
  void name_columns(Header header);
  void keep_missing_rows(std::size_t top, bool named);
  void choose_decimals(char given);
  bool ends_with_totals() const;
  bool is_like_lists(const Column& column) const;

  char separator_;
  bool spaced_digits_;
  Records records_;
  std::size_t first_row_ = 0;
};

}}  // namespace weft::detail::loading::WEFT_RELEASE
