// Writes small ONNX files by the field numbers of onnx.proto. A message is its fields, joined with +.
#pragma once

#include <protozero/pbf_writer.hpp>
#include <span>
#include <string>
#include <vector>

namespace weft::test::onnx {

using Names = std::vector<std::string>;
using Numbers = std::vector<std::int64_t>;

inline constexpr int float32 = 1;
inline constexpr int int64 = 7;
inline constexpr int boolean = 9;

inline std::string field(std::uint32_t number, const std::string& bytes) {
  std::string text;
  protozero::pbf_writer(text).add_string(number, bytes);
  return text;
}

inline std::string field(std::uint32_t number, std::int64_t value) {
  std::string text;
  protozero::pbf_writer(text).add_int64(number, value);
  return text;
}

template <class T>
std::string fields(std::uint32_t number, const std::vector<T>& values) {
  std::string text;
  for (const T& value : values) text += field(number, value);
  return text;
}

template <class T>
std::string bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

// Tensors.
inline std::string header(const std::string& name, int type, const Numbers& shape) {
  return fields(1, shape) + field(2, type) + field(8, name);
}
inline std::string reals(const std::string& name, const Numbers& shape, const std::vector<float>& values) {
  return header(name, float32, shape) + field(9, bytes_of(values));
}
inline std::string wholes(const std::string& name, const Numbers& shape, const Numbers& values) {
  return header(name, int64, shape) + fields(7, values);
}
inline std::string external(const std::string& name, const Numbers& shape, const std::string& location) {
  return header(name, float32, shape) + field(13, field(1, "location") + field(2, location)) + field(14, 1);
}

// The attributes of a node.
inline std::string attribute(const std::string& name, int type, const std::string& value) {
  return field(5, field(1, name) + value + field(20, type));
}
inline std::string whole(const std::string& name, std::int64_t value) { return attribute(name, 2, field(3, value)); }
inline std::string real(const std::string& name, float value) {
  std::string text;
  protozero::pbf_writer(text).add_float(2, value);
  return attribute(name, 1, text);
}
inline std::string word(const std::string& name, const std::string& value) {
  return attribute(name, 3, field(4, value));
}
inline std::string body(const std::string& name, const std::string& graph) {
  return attribute(name, 5, field(6, graph));
}
inline std::string list(const std::string& name, const Numbers& values) {
  return attribute(name, 7, fields(8, values));
}

// The fields of a graph. A node has its first output's name.
inline std::string bare_node(const std::string& type, const Names& inputs, const Names& outputs,
                             const std::string& more = "") {
  return fields(1, inputs) + fields(2, outputs) + field(3, outputs.at(0)) + field(4, type) + more;
}
inline std::string node(const std::string& type, const Names& inputs, const Names& outputs,
                        const std::string& more = "") {
  return field(1, bare_node(type, inputs, outputs, more));
}
inline std::string constant(const std::string& name, const std::string& tensor) {
  return node("Constant", {}, {name}, attribute("value", 4, field(5, tensor)));
}
inline std::string stored(const std::string& tensor) { return field(5, tensor); }
inline std::string output(const std::string& name) { return field(12, field(1, name)); }
inline std::string untyped_input(const std::string& name) { return field(11, field(1, name)); }
inline std::string input(const std::string& name, const Numbers& shape, int type = float32) {
  std::string axes;
  for (const std::int64_t extent : shape) axes += field(1, field(1, extent));
  return field(11, field(1, name) + field(2, field(1, field(1, type) + field(2, axes))));
}

inline std::string model(const std::string& graph, int opset = 18) {
  return field(1, 10) + field(7, graph) + field(8, field(2, opset)) + field(8, field(1, "own") + field(2, 1));
}

// A field of a model, which a node calls with `own_domain()`. Each of `nodes` is a bare node.
inline std::string function(const std::string& name, const Names& inputs, const Names& outputs, const Names& nodes) {
  return field(25, field(1, name) + fields(4, inputs) + fields(5, outputs) + fields(7, nodes) + field(10, "own"));
}
inline std::string own_domain() { return field(7, "own"); }

inline std::span<const std::byte> as_source(const std::string& file) { return std::as_bytes(std::span(file)); }

// Halves x as many times as `count` says, and gives the last value and all of them.
inline std::string halving_loop() {
  const std::string round = untyped_input("round") + untyped_input("more") + untyped_input("v") +
                            untyped_input("before") + node("Mul", {"v", "half"}, {"next"}) +
                            node("SequenceInsert", {"before", "next"}, {"after"}) + output("more") + output("next") +
                            output("after") + output("next");
  return model(input("x", {-1}) + input("count", {}, int64) + stored(reals("half", {}, {0.5F})) +
               node("SequenceEmpty", {}, {"none"}) +
               node("Loop", {"count", "", "x", "none"}, {"last", "items", "pile"}, body("body", round)) +
               node("ConcatFromSequence", {"items"}, {"joined"}, whole("axis", 0)) + output("last") + output("pile") +
               output("joined"));
}

// Gives x where its sum is positive, and otherwise -x, through a function.
inline std::string branching() {
  const std::string branches = body("then_branch", node("Identity", {"x"}, {"same"}) + output("same")) +
                               body("else_branch", node("Flip", {"x"}, {"other"}, own_domain()) + output("other"));
  return model(input("x", {-1}) + constant("zero", reals("", {}, {0})) + node("ReduceSum", {"x", ""}, {"sum"}) +
               node("Greater", {"sum", "zero"}, {"positive"}) + node("If", {"positive"}, {"y"}, branches) +
               output("y")) +
         function("Flip", {"a"}, {"b"}, {bare_node("Neg", {"a"}, {"b"})});
}

// A convolution whose weight is in a node, a batch norm, dropout, and a product with a weight that is an input too.
inline std::string small_network() {
  return model(input("image", {-1, 1, 3, 3}) + input("head", {2, 2}) +
               constant("filter", reals("", {2, 1, 2, 2}, {1, 2, 3, 4, -1, 0.5F, 0.25F, 2})) +
               stored(reals("scale", {2}, {1, 2})) + stored(reals("shift", {2}, {0, 1})) +
               stored(reals("mean", {2}, {1, 0})) + stored(reals("variance", {2}, {4, 1})) +
               stored(reals("head", {2, 2}, {1, -1, 0.5F, 2})) + stored(reals("ratio", {}, {0.5F})) +
               stored(wholes("flat", {2}, {0, -1})) +
               node("Conv", {"image", "filter", ""}, {"filtered"}, list("strides", {1, 1})) +
               node("BatchNormalization", {"filtered", "scale", "shift", "mean", "variance"}, {"normal"}) +
               node("MaxPool", {"normal"}, {"pooled"}, list("kernel_shape", {2, 2})) +
               node("Reshape", {"pooled", "flat"}, {"features"}) + node("Dropout", {"features", "ratio"}, {"dropped"}) +
               node("MatMul", {"dropped", "head"}, {"scores"}) + output("scores"));
}

}  // namespace weft::test::onnx
