#include <sstream>
#include <stdexcept>

#include "case.hpp"

namespace conformance {

using weft::Extents;

namespace {

[[noreturn]] void refuse(const std::string& key, const std::string& value) {
  throw std::runtime_error("unsupported: " + key + "=" + value);
}

}  // namespace

Arguments::Arguments(const std::string& line) {
  std::istringstream words(line);
  words >> op_;
  for (std::string word; words >> word;) values_[word.substr(0, word.find('='))] = word.substr(word.find('=') + 1);
}

bool Arguments::is_none(const std::string& key) const {
  asked_.insert(key);
  return values_.contains(key) && values_.at(key) == "None";
}

void Arguments::check_all_known() const {
  for (const auto& [key, value] : values_) {
    if (!asked_.contains(key) && value != "None") refuse(key, value);
  }
}

bool Arguments::is_word(const std::string& key, const std::string& yes, const std::string& no) const {
  const std::string word = text(key, no);
  if (word != yes && word != no) refuse(key, word);
  return word == yes;
}

std::string Arguments::text(const std::string& key, const std::string& otherwise) const {
  return has(key) ? values_.at(key) : otherwise;
}

double Arguments::number(const std::string& key, double otherwise) const {
  if (numbers(key).size() > 1) refuse(key, text(key));
  return has(key) ? std::stod(text(key)) : otherwise;
}

weft::Index Arguments::integer(const std::string& key, weft::Index otherwise) const {
  if (!has(key)) return otherwise;
  const weft::Index whole = std::stol(text(key));
  if (static_cast<double>(whole) != number(key)) refuse(key, text(key));
  return whole;
}

std::vector<double> Arguments::numbers(const std::string& key) const {
  std::vector<double> all;
  std::istringstream items(text(key));
  for (std::string item; std::getline(items, item, ',');) all.push_back(std::stod(item));
  return all;
}

Extents Arguments::list(const std::string& key, const Extents& otherwise) const {
  Extents all;
  for (const double item : numbers(key)) all.push_back(static_cast<weft::Index>(item));
  return has(key) ? all : otherwise;
}

}  // namespace conformance
