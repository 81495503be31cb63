// A locale in which a stream writes 1234.5 as 1.234,5.
#pragma once

#include <locale>
#include <string>

namespace weft::test {

// It is the program's while this lives.
class ForeignLocale {
 public:
  ForeignLocale() = default;
  ForeignLocale(const ForeignLocale&) = delete;
  ForeignLocale& operator=(const ForeignLocale&) = delete;
  ~ForeignLocale() { std::locale::global(before_); }

 private:
  struct Marks : std::numpunct<char> {
    char do_decimal_point() const override { return ','; }
    char do_thousands_sep() const override { return '.'; }
    std::string do_grouping() const override { return "\3"; }
  };

  std::locale before_ = std::locale::global(std::locale(std::locale(), new Marks));
};

}  // namespace weft::test
