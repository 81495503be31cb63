// Builds the nodes of an ONNX graph. Arithmetic on a Term adds a node.
#pragma once

#include <map>
#include <set>

#include "graph/size.hpp"

namespace weft::detail::onnx {

using tracing::Quantity;
using tracing::Size;
using tracing::Sizes;
using Wholes = std::vector<std::int64_t>;

class Builder;

// A value in the file. One with no name is an input that is left out.
struct Term {
  Builder* builder = nullptr;
  std::string name{};
  DType type = DType::none;

  explicit operator bool() const { return !name.empty(); }
  bool is_floating() const { return element_type(type).kind == 'f'; }
};

struct Attribute {
  Attribute(const char* name, std::int64_t value);
  Attribute(const char* name, const char* value);
  Attribute(const char* name, const Wholes& values);

  static Attribute real(const char* name, double value);
  static Attribute texts(const char* name, const char* only);
  static Attribute tensor(const char* name, const std::string& message);

  std::string bytes;

 private:
  Attribute() = default;
};

using Attributes = std::vector<Attribute>;

struct OnnxNode {
  std::string type;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  Attributes attributes;
};

class Builder {
 public:
  explicit Builder(int version) : opset(version) {}

  // False if the name is taken.
  bool claim(const std::string& name) { return names_.insert(name).second; }
  std::string new_name(const std::string& stem);

  // The results have the type of the first input, unless `result` says otherwise.
  std::vector<Term> add_many(const char* type, const std::vector<Term>& inputs, int count, Attributes attributes = {},
                             DType result = DType::none);

  // With no axes.
  Term number(double value, DType type);
  Term number(const Quantity& value, DType type);
  Term whole(const Size& size);

  // With one axis, of int64.
  Term list(const Sizes& sizes);

  const int opset;
  std::string scope;         // the start of new nodes' names
  std::vector<Term> values;  // of the traced graph, where the sizes find their extents
  std::vector<OnnxNode> nodes;

 private:
  Term constant(DType type, const Extents& extents, const void* elements);
  Term single(const Size& size);

  std::set<std::string> names_;
  std::map<std::string, Index> name_counts_;
  std::map<std::string, Term> made_;  // constants and sizes, by what they are
};

// A node with one result, in the graph of its first input.
Term node(const char* type, const std::vector<Term>& inputs, Attributes attributes = {}, DType result = DType::none);

// A term, or a number that takes the type of the term beside it.
struct Either {
  Term term{};
  double value = 0;

  Either(Term given) : term(std::move(given)) {}
  Either(double given) : value(given) {}

  Term beside(const Either& other) const { return term ? term : other.term.builder->number(value, other.term.type); }
};

Term binary(const char* type, const Either& a, const Either& b, DType result = DType::none);

inline Term operator+(const Either& a, const Either& b) { return binary("Add", a, b); }
inline Term operator-(const Either& a, const Either& b) { return binary("Sub", a, b); }
inline Term operator*(const Either& a, const Either& b) { return binary("Mul", a, b); }
inline Term operator/(const Either& a, const Either& b) { return binary("Div", a, b); }
inline Term operator<(const Either& a, const Either& b) { return binary("Less", a, b, DType::boolean); }
inline Term operator<=(const Either& a, const Either& b) { return binary("LessOrEqual", a, b, DType::boolean); }
inline Term equal(const Either& a, const Either& b) { return binary("Equal", a, b, DType::boolean); }
inline Term minimum(const Either& a, const Either& b) { return binary("Min", a, b); }
inline Term maximum(const Either& a, const Either& b) { return binary("Max", a, b); }

// One of `yes` and `no` must be a term.
Term where(const Term& condition, const Either& yes, const Either& no);
Term cast(const Term& x, DType type);
Term reshape(const Term& x, const Sizes& extents);  // 0 keeps an extent, and -1 infers one
Term reshape_as(const Term& x, const Term& other);
Term expand(const Term& x, const Sizes& extents);
Term unsqueeze(const Term& x, const Wholes& axes);
Term squeeze(const Term& x, const Wholes& axes);
Term slice(const Term& x, std::int64_t axis, const Size& start, const Size& end, const Size& step = 1);
Term swap_last_axes(const Term& x, int rank);
Term reduce(const char* type, const Term& x, const Wholes& axes, bool keep);

// `pads` has an amount before each axis, and then one after each.
Term pad(const Term& x, const Sizes& pads, const Term& value = {}, const char* mode = "constant");

// 0, 1, ..., count - 1, as int64.
Term count_up(Builder& builder, const Size& count);

// The numbers from `first` up to `end`, and those of the set bits of a mask.
Wholes axes_from(int first, int end);
Wholes axes_in(unsigned mask);

}  // namespace weft::detail::onnx
