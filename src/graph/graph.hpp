// What a function did at one size of its inputs, as a list of ops over values.
#pragma once

#include "weft/onnx/subject.hpp"

namespace weft::detail::tracing {

// Where in the program something happened.
struct Place {
  const char* function;  // that the program called
  ModuleTag module;

  // "relu in blocks.0 (Block)".
  std::string describe(const Names& names) const;
};

// No op changes a value. A write in place makes a new one, and so does the next use of each view that it affects.
struct Value {
  DType type;
  Extents extents;
  Place place;
  Handle constant{};           // a weight, or any other tensor that neither is an input nor comes of one of the ops
  std::uint32_t checksum = 0;  // of a constant in memory that the program can change unseen
  Handle elements{};           // in a trace with elements, of a value that depends on no input
};

// Besides the ops that Weft declares, a write through a view uses two: `places` gives each element of its operand its
// row-major number, and `put` gives a copy of its first operand with the third at the places that the second lists.
struct Op {
  std::string_view name;
  Place place;
  std::vector<std::byte> options;  // the struct that declares it
  std::vector<Index> inputs;       // values, or -1 for an operand that is absent or no tensor
  std::vector<Index> results;
};

struct Graph {
  std::vector<Value> values;  // the inputs come first
  std::vector<Op> ops;
  std::vector<Index> outputs;
  std::vector<Index> extents_read;  // by the program, in order
  bool selects = false;             // an op's result has a size that depends on values

  const Value& value(Index number) const { return values[static_cast<std::size_t>(number)]; }
};

// Row-major.
std::vector<std::byte> bytes_of(const Value& constant);

bool makes_view(std::string_view op);

// Traces the function on its examples, with its kernels run.
Graph trace_with_elements(const Subject& subject);

// Calls the function on its examples, so that whatever it makes at its first call is made, and its own errors show.
void rehearse(const Subject& subject);

// Traces the function at other extents, with no kernel run and no memory for elements. A trace stops after `most_ops`.
// If the function refuses these extents, the answer is false, and `refusal` says why. `seed` makes up the sizes that
// depend on values, and with 0 each is the largest.
bool trace(const Subject& subject, const std::vector<Extents>& extents, Index seed, std::size_t most_ops, Graph& graph,
           std::string& refusal);

}  // namespace weft::detail::tracing
