// Numbers as people write them: 1234.5, 1,234.5, 1.234,5 and 1 234,5.
#pragma once

#include "datasets/support.hpp"

namespace weft::detail::loading { inline namespace WEFT_RELEASE {

// Whether a cell is a number where `decimal` is the decimal mark. If so, `plain` becomes that number as C writes it.
// TRUE and FALSE are 1 and 0.
bool spell_plainly(std::string_view cell, char decimal, std::string& plain);

// With either decimal mark.
bool is_number(std::string_view cell);

// Whether a cell is empty, or has one of the usual words for no value.
bool is_missing(std::string_view cell);

// Reads what `spell_plainly` gave. False if the type cannot hold it.
bool parse_number(std::string_view path, const std::string& plain, float& value);
bool parse_number(std::string_view path, const std::string& plain, double& value);
bool parse_number(std::string_view path, const std::string& plain, std::int64_t& value);

}}  // namespace weft::detail::loading::WEFT_RELEASE
