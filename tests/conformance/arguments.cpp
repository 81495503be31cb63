#include <sstream>

#include "case.hpp"

namespace conformance {

using weft::Extents;

Arguments::Arguments(const std::string& line) {
  std::istringstream words(line);
  words >> op_;
  for (std::string word; words >> word;) values_[word.substr(0, word.find('='))] = word.substr(word.find('=') + 1);
}

std::string Arguments::text(const std::string& key, const std::string& otherwise) const {
  return has(key) ? values_.at(key) : otherwise;
}

double Arguments::number(const std::string& key, double otherwise) const {
  return has(key) ? std::stod(text(key)) : otherwise;
}

weft::Index Arguments::integer(const std::string& key, weft::Index otherwise) const {
  return has(key) ? std::stol(text(key)) : otherwise;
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
