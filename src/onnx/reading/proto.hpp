// A model's file as a tree of messages, with the elements of its tensors taken out. It is enough to write the file
// again.
#pragma once

#include <protozero/pbf_reader.hpp>

#include "graph/arithmetic.hpp"
#include "onnx/schema.hpp"
#include "weft/io/json.hpp"
#include "weft/io/places.hpp"

namespace weft::detail::onnx::reading {

using dynamic::Array;
using dynamic::refuse_with;
using files::in_quotes;

inline constexpr int most_nesting = 32;       // of graphs in nodes, and of functions in functions
inline constexpr Index most_nodes = 1 << 20;  // with each call of a function written out

// Fields that are not messages of the tree. A field that stands twice has its last value, as the format says.
class Fields {
 public:
  explicit Fields(std::string_view bytes) : bytes_(bytes) {}

  std::vector<std::string_view> texts(std::uint32_t field) const;
  std::vector<std::int64_t> numbers(std::uint32_t field) const;  // packed or not
  std::vector<double> floats(std::uint32_t field) const;

  std::string_view text(std::uint32_t field) const;
  std::int64_t number(std::uint32_t field, std::int64_t otherwise = 0) const;
  Fields message(std::uint32_t field) const { return Fields(text(field)); }

 private:
  std::string_view bytes_;
};

struct Proto {
  enum class Kind { model, function, graph, node, attribute, tensor };

  Kind kind;
  std::uint32_t field = 0;  // in its parent
  std::string own{};
  std::vector<Proto> inner{};

  // Of a tensor. Its elements are gone from here once they are a parameter or a buffer of the model.
  Array elements{};
  Index parameter = -1;
  Index buffer = -1;

  Fields fields() const { return Fields(own); }

  std::vector<Proto*> all(std::uint32_t wanted) {
    std::vector<Proto*> found;
    for (Proto& each : inner) {
      if (each.field == wanted) found.push_back(&each);
    }
    return found;
  }
};

// The tensors are made on this thread's home.
Proto read_model(const io::Source& from);

}  // namespace weft::detail::onnx::reading
