// A file's main graph as a list of nodes that can be changed.
#pragma once

#include <set>

#include "onnx/reading/runner.hpp"

namespace weft::detail::onnx::quantizing {

using dynamic::Array;
using dynamic::refuse_with;
using reading::Proto;
using Names = std::vector<std::string>;

struct FileNode {
  std::string type, name;  // the type is empty in another domain
  Names inputs, outputs;
  Proto message{Proto::Kind::node, graph_field::node};  // its own inputs and outputs do not count

  // Empty for one that is left out.
  std::string input(std::size_t at) const { return at < inputs.size() ? inputs[at] : ""; }
  Index whole(std::string_view attribute, Index otherwise) const;
  double real(std::string_view attribute, double otherwise) const;
  std::vector<std::int64_t> wholes(std::string_view attribute) const;
};

class FileGraph {
 public:
  explicit FileGraph(Bytes bytes);

  Index opset() const;

  // Empty unless the file holds the value, as float32.
  Array constant(const std::string& name) const;

  bool is_output(const std::string& name) const { return outputs_.contains(name); }

  // The one node that reads a value, or null. The nodes must be as they were at the last `count_readers`.
  FileNode* sole_reader(const std::string& name) const;
  void count_readers();

  // These give a name that the file does not have yet.
  std::string new_name(const std::string& stem);
  std::string add_constant(const std::string& stem, const Array& values);

  FileNode new_node(const std::string& type, Names inputs, const std::string& output, Index axis = -1);

  // Nodes and constants that nothing reads are left out.
  void write(const io::Destination& to) const;

  std::vector<FileNode> nodes;

 private:
  Proto file_;
  std::map<std::string, Array> constants_;
  std::set<std::string> names_, outputs_;
  std::set<std::string> hidden_reads_;  // all the names that stand in nodes' own graphs
  std::map<std::string, std::vector<FileNode*>> readers_;
};

}  // namespace weft::detail::onnx::quantizing
