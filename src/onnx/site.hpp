// One op of a traced graph, as the function that gives its ONNX form sees it.
#pragma once

#include "graph/claims.hpp"
#include "onnx/builder.hpp"

namespace weft::detail::onnx {

// An option that is read from the op's struct is taken to be the same at all extents, and it is an error if it is not.
// One that may depend on them is read through `size` or `number`.
class Site {
 public:
  Site(Builder& its_builder, const tracing::Graph& graph, tracing::Claims& claims, const tracing::Names& names,
       std::size_t at)
      : builder(its_builder), graph_(graph), claims_(claims), names_(names), at_(at), op_(graph.ops[at]) {}

  // Of the function that the program called.
  std::string_view function() const { return op_.place.function; }

  template <class Op>
  const Op& options() const {
    return *reinterpret_cast<const Op*>(op_.options.data());
  }

  int count() const { return static_cast<int>(op_.inputs.size()); }
  bool has(int input) const { return value_of(input) >= 0; }
  int rank(int input) const { return graph_.value(value_of(input)).extents.size(); }
  Size extent(int input, int axis) const {
    return claims_.extent(value_of(input), axis < 0 ? axis + rank(input) : axis);
  }

  // An operand, with no name if it is absent. The second gives 16-bit floats as float32, as Weft computes with them.
  Term stored(int input) const {
    return has(input) ? builder.values[static_cast<std::size_t>(value_of(input))] : Term();
  }
  Term operator[](int input) const { return has(input) ? cast(stored(input), widened(stored(input).type)) : Term(); }

  // What a form gives is cast to this.
  DType result_type() const { return graph_.value(op_.results[0]).type; }
  int result_rank() const { return graph_.value(op_.results[0]).extents.size(); }

  // These take references into `options()`.
  Size size(const Index& field) const;
  Sizes sizes(const Extents& field) const;
  std::optional<Size> try_size(const Index& field) const {
    return claims_.follow_whole(option(&field, dtype_of<Index>));
  }
  bool is(const Index& field, const Size& size) const { return claims_.is(option(&field, dtype_of<Index>), size); }
  bool varies(const Index& field) const { return claims_.varies(option(&field, dtype_of<Index>)); }
  void ignore(const Index& field) const { claims_.release(option(&field, dtype_of<Index>)); }

  // `field` holds a number of that type.
  Quantity quantity(const void* field, DType type, bool exactly = false) const;
  Term number(const void* field, DType type) const { return builder.number(quantity(field, type), type); }

  // For what the format takes as an attribute.
  std::int64_t fixed(const Size& size, const char* what) const;

  [[noreturn]] void refuse(std::string_view cause) const;

  static DType widened(DType type) { return type == DType::float16 || type == DType::bfloat16 ? DType::float32 : type; }

  Builder& builder;
  std::vector<Term> more_results;  // after the one that a form returns

 private:
  Index value_of(int input) const { return op_.inputs[static_cast<std::size_t>(input)]; }

  tracing::Option option(const void* field, DType type) const {
    return {at_, static_cast<std::size_t>(static_cast<const std::byte*>(field) - op_.options.data()), type};
  }

  const tracing::Graph& graph_;
  tracing::Claims& claims_;
  const tracing::Names& names_;
  std::size_t at_;
  const tracing::Op& op_;
};

// By the op's name. Each file of forms adds its own.
using Forms = std::map<std::string_view, Term (*)(Site& op)>;

void add_elementwise_forms(Forms& forms);
void add_shape_forms(Forms& forms);
void add_reduction_forms(Forms& forms);
void add_layer_forms(Forms& forms);
void add_image_forms(Forms& forms);
void add_numeric_forms(Forms& forms);

// Gives each op of the graph its form. `builder.values` must have the terms of the inputs and the constants.
void lower(Builder& builder, const tracing::Graph& graph, tracing::Claims& claims, const tracing::Names& names);

}  // namespace weft::detail::onnx
