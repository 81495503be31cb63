// Writes a function at one size of its inputs as the C++ source of a module.
#pragma once

#include <map>

#include "graph/graph.hpp"

namespace weft::detail::tracing {

struct Source {
  std::string text;
  std::map<std::string, Untyped> weights;  // by their keys in the module
};

// `name` must be a C++ name.
Source write_source(const Subject& subject, const std::string& name, const std::vector<std::string>& input_names,
                    const std::vector<std::string>& output_names);

// Any text as that of a comment: in quotes, and in printable ASCII.
std::string commented(std::string_view text);

}  // namespace weft::detail::tracing
