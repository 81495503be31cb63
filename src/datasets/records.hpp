// The records of a CSV text, before anything is known of their meaning.
#pragma once

#include "datasets/support.hpp"

namespace weft::detail::loading { inline namespace WEFT_RELEASE {

// Without the spaces, tabs, line ends and no-break spaces at its ends.
std::string_view trimmed(std::string_view text);

// In quotes for a message, and cut short if it is long.
std::string shown(std::string_view text);

class Records {
 public:
  struct Record {
    std::uint32_t first_cell;
    std::uint32_t used;     // the cells up to the last that is not empty
    std::uint32_t written;  // with the empty ones after it
    std::uint32_t line;
    bool after_gap;  // whether an empty row stands before it
    bool quoted;     // whether it has an empty cell in quotes
  };

  // Splits `text`, which begins at `first_line`, and sets rows of empty cells aside. It stops at the first problem,
  // or soon after `most` records.
  Records(const char* path, std::string_view text, std::uint32_t first_line, char separator,
          std::size_t most = highest<std::size_t>);

  std::size_t size() const { return records_.size(); }
  const Record& operator[](std::size_t row) const { return records_[row]; }

  // Empty past the end of the record.
  std::string_view cell(std::size_t row, std::size_t column) const {
    if (column >= records_[row].used) return {};
    const std::uint32_t* bounds = &bounds_[records_[row].first_cell + column];
    return {letters_.data() + bounds[0], bounds[1] - bounds[0]};
  }

  // The rows that were set aside, from which the caller may take some back, in order.
  const std::vector<Record>& empty_rows() const { return empty_rows_; }
  void take_back(const std::vector<Record>& rows);

  // Drops the last record, and the rows of bare separators that set it apart.
  void drop_last();

  // Empty, or what is wrong and where.
  const std::string& problem() const { return problem_; }

 private:
  friend class Splitter;

  std::string letters_;
  std::vector<std::uint32_t> bounds_{0};  // where each cell begins in `letters_`, and where the last ends
  std::vector<Record> records_;
  std::vector<Record> empty_rows_;
  std::string problem_;
};

}}  // namespace weft::detail::loading::WEFT_RELEASE
