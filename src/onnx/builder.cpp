#include "onnx/builder.hpp"

#include <algorithm>
#include <protozero/pbf_writer.hpp>

#include "onnx/pieces.hpp"
#include "onnx/schema.hpp"
#include "weft/io/slot.hpp"

namespace weft::detail::onnx {
namespace {

protozero::pbf_writer start_attribute(std::string& bytes, const char* name, AttributeType type) {
  protozero::pbf_writer writer(bytes);
  writer.add_string(attribute_field::name, name);
  writer.add_enum(attribute_field::type, static_cast<int>(type));
  return writer;
}

Term list_of(Builder& builder, const Wholes& values) { return builder.list({values.begin(), values.end()}); }

}  // namespace

Attribute::Attribute(const char* name, std::int64_t value) {
  start_attribute(bytes, name, AttributeType::whole).add_int64(attribute_field::i, value);
}

Attribute::Attribute(const char* name, const char* value) {
  start_attribute(bytes, name, AttributeType::text).add_string(attribute_field::s, value);
}

Attribute::Attribute(const char* name, const Wholes& values) {
  protozero::pbf_writer writer = start_attribute(bytes, name, AttributeType::wholes);
  for (const std::int64_t value : values) writer.add_int64(attribute_field::ints, value);
}

Attribute Attribute::real(const char* name, double value) {
  Attribute attribute;
  start_attribute(attribute.bytes, name, AttributeType::real).add_float(attribute_field::f, static_cast<float>(value));
  return attribute;
}

Attribute Attribute::texts(const char* name, const char* only) {
  Attribute attribute;
  start_attribute(attribute.bytes, name, AttributeType::texts).add_string(attribute_field::strings, only);
  return attribute;
}

Attribute Attribute::tensor(const char* name, const std::string& message) {
  Attribute attribute;
  start_attribute(attribute.bytes, name, AttributeType::tensor).add_message(attribute_field::t, message);
  return attribute;
}

std::string Builder::new_name(const std::string& stem) {
  for (Index& count = name_counts_[stem];;) {
    std::string name = stem + "_" + std::to_string(count++);
    if (claim(name)) return name;
  }
}

std::vector<Term> Builder::add_many(const char* type, const std::vector<Term>& inputs, int count, Attributes attributes,
                                    DType result) {
  OnnxNode& added = nodes.emplace_back(OnnxNode{type, {}, {}, std::move(attributes)});
  for (const Term& input : inputs) added.inputs.push_back(input.name);
  while (!added.inputs.empty() && added.inputs.back().empty()) added.inputs.pop_back();
  std::vector<Term> results;
  for (int i = 0; i < count; ++i) {
    results.push_back({this, added.outputs.emplace_back(new_name(scope + "/" + type)),
                       result != DType::none ? result : inputs[0].type});
  }
  return results;
}

Term Builder::constant(DType type, const Extents& extents, const void* elements) {
  std::string message = tensor_head("", type, extents);
  const auto bytes = static_cast<std::size_t>(product(extents) * element_type(type).bytes());
  protozero::pbf_writer(message).add_bytes(tensor_field::raw_data, bytes > 0 ? static_cast<const char*>(elements) : "",
                                           bytes);
  Term& term = made_[message];
  if (!term) term = add_many("Constant", {}, 1, {Attribute::tensor("value", message)}, type)[0];
  return term;
}

Term Builder::number(double value, DType type) {
  if (element_type(type).kind != 'f') return number(Quantity{convert<std::int64_t>(value)}, type);
  auto word = std::bit_cast<std::uint64_t>(value);
  files::convert_element(element_type(DType::float64), element_type(type), word);
  return constant(type, {}, &word);
}

Term Builder::number(const Quantity& value, DType type) {
  using Curve = Quantity::Curve;
  if (const auto known = value.constant(); known && element_type(type).kind == 'f') return number(*known, type);
  if (const auto known = value.size.constant()) return constant(type, {}, &*known);
  const Term size = squeeze(single(value.size), {0});
  if (value.curve == Curve::whole) return cast(size, type);
  Term curve = cast(size, DType::float64);
  if (value.curve == Curve::root || value.curve == Curve::inverse_root) curve = node("Sqrt", {curve});
  if (value.curve == Curve::inverse || value.curve == Curve::inverse_root) curve = 1 / curve;
  if (value.curve == Curve::logarithm) curve = node("Log", {curve});
  return cast(value.offset == 0 ? value.scale * curve : value.scale * curve + value.offset, type);
}

Term Builder::whole(const Size& size) { return number(Quantity{size}, DType::int64); }

Term Builder::single(const Size& size) {
  using Kind = Size::Kind;
  if (const auto known = size.constant()) return constant(DType::int64, 1, &*known);
  const std::string key = size.key();
  if (made_.contains(key)) return made_[key];
  if (size.kind() == Kind::extent) {
    return made_[key] = node("Shape", {values[static_cast<std::size_t>(size.value())]},
                             {{"start", size.axis()}, {"end", size.axis() + 1}}, DType::int64);
  }
  const char* type = size.kind() == Kind::sum        ? "Add"
                     : size.kind() == Kind::product  ? "Mul"
                     : size.kind() == Kind::quotient ? "Div"
                     : size.kind() == Kind::least    ? "Min"
                                                     : "Max";
  const Term made = node(type, {single(size.left()), single(size.right())});
  return made_[key] = made;
}

Term Builder::list(const Sizes& sizes) {
  if (std::ranges::all_of(sizes, [](const Size& size) { return size.constant().has_value(); })) {
    Wholes known;
    for (const Size& size : sizes) known.push_back(size.constant().value_or(0));
    return constant(DType::int64, known.size(), known.data());
  }
  std::vector<Term> parts;
  for (const Size& size : sizes) parts.push_back(single(size));
  return parts.size() == 1 ? parts[0] : node("Concat", parts, {{"axis", std::int64_t{0}}});
}

Term node(const char* type, const std::vector<Term>& inputs, Attributes attributes, DType result) {
  return inputs[0].builder->add_many(type, inputs, 1, std::move(attributes), result)[0];
}

Term binary(const char* type, const Either& a, const Either& b, DType result) {
  return node(type, {a.beside(b), b.beside(a)}, {}, result);
}

// Runtimes have no Where for bool.
Term where(const Term& condition, const Either& yes, const Either& no) {
  const Term first = yes.beside(no);
  const Term second = no.beside(yes);
  if (first.type != DType::boolean) return node("Where", {condition, first, second}, {}, first.type);
  return node("Or", {node("And", {condition, first}), node("And", {node("Not", {condition}), second})});
}

Term cast(const Term& x, DType type) { return x.type == type ? x : node("Cast", {x}, {{"to", code_of(type)}}, type); }

Term reshape(const Term& x, const Sizes& extents) { return node("Reshape", {x, x.builder->list(extents)}); }

Term reshape_as(const Term& x, const Term& other) {
  return node("Reshape", {x, node("Shape", {other}, {}, DType::int64)}, {{"allowzero", 1}});
}

Term expand(const Term& x, const Sizes& extents) {
  return extents.empty() ? x : node("Expand", {x, x.builder->list(extents)});
}

Term unsqueeze(const Term& x, const Wholes& axes) {
  return axes.empty() ? x : node("Unsqueeze", {x, list_of(*x.builder, axes)});
}

Term squeeze(const Term& x, const Wholes& axes) {
  return axes.empty() ? x : node("Squeeze", {x, list_of(*x.builder, axes)});
}

Term slice(const Term& x, std::int64_t axis, const Size& start, const Size& end, const Size& step) {
  Builder& builder = *x.builder;
  return node("Slice", {x, builder.list({start}), builder.list({end}), builder.list({axis}),
                        step.is(1) ? Term() : builder.list({step})});
}

Term swap_last_axes(const Term& x, int rank) {
  Wholes order = axes_from(0, rank);
  std::swap(order[order.size() - 2], order.back());
  return node("Transpose", {x}, {{"perm", order}});
}

Term reduce(const char* type, const Term& x, const Wholes& axes, bool keep) {
  if (axes.empty()) return x;
  const Attribute keeps("keepdims", keep ? 1 : 0);
  if (x.builder->opset >= 18 || std::string_view(type) == "ReduceSum")
    return node(type, {x, list_of(*x.builder, axes)}, {keeps});
  return node(type, {x}, {{"axes", axes}, keeps});
}

Term pad(const Term& x, const Sizes& pads, const Term& value, const char* mode) {
  if (std::ranges::all_of(pads, [](const Size& size) { return size.is(0); })) return x;
  return node("Pad", {x, x.builder->list(pads), value}, {{"mode", mode}});
}

Term count_up(Builder& builder, const Size& count) {
  return node("Range", {builder.whole(0), builder.whole(count), builder.whole(1)});
}

Wholes axes_from(int first, int end) {
  Wholes axes;
  for (int axis = first; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

Wholes axes_in(unsigned mask) {
  Wholes axes = axes_from(0, max_rank);
  std::erase_if(axes, [&](std::int64_t axis) { return (mask >> axis & 1U) == 0; });
  return axes;
}

}  // namespace weft::detail::onnx
