// An op of a graph as a C++ expression on Weft's public interface.
#pragma once

#include "graph/graph.hpp"

namespace weft::detail::tracing {

// `operands` has the expression of each of the op's inputs, or nothing for one that is absent. The device is `dev`.
std::string expression_of(const Graph& graph, const Op& op, const std::vector<std::string>& operands);

// The members that the expressions of these ops call.
std::string helpers_for(const Graph& graph);

// "1, 3, 4" and "std::int64_t". The floating-point type of the module is T.
std::string listed(const Extents& values);
std::string type_name(DType type);

}  // namespace weft::detail::tracing
