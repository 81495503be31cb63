// From the tree of messages to steps: names become slots, nodes get an order, and functions are written out.
#include <set>
#include <unordered_map>

#include "onnx/reading/program.hpp"

namespace weft::detail::onnx::reading {
namespace {

using Names = std::vector<std::string_view>;
using Opsets = std::map<std::string_view, Index>;

std::string_view plain_domain(std::string_view domain) { return domain == "ai.onnx" ? "" : domain; }

Opsets opsets_of(const Names& imports) {
  Opsets opsets;
  for (const std::string_view each : imports)
    opsets[plain_domain(Fields(each).text(opset_field::domain))] = Fields(each).number(opset_field::version);
  if (const auto own = opsets.find(""); own != opsets.end() && own->second > last_opset) {
    refuse_with(ErrorCode::unsupported, "its opset is ", own->second, ", and Weft reads ", first_read_opset, " to ",
                last_opset);
  }
  return opsets;
}

Names value_names(const Proto& graph, std::uint32_t field) {
  Names names = graph.fields().texts(field);
  for (std::string_view& name : names) name = Fields(name).text(value_field::name);
  return names;
}

// All the names that a node reads, with those in its graphs.
void add_reads(Proto& node, Names& names) {
  for (const std::string_view name : node.fields().texts(node_field::input)) names.push_back(name);
  for (Proto& attribute : node.inner) {
    for (Proto* graph : attribute.all(attribute_field::g)) {
      Names read = value_names(*graph, graph_field::output);
      std::set<std::string_view> own;
      for (const std::string_view name : value_names(*graph, graph_field::input)) own.insert(name);
      for (Proto* tensor : graph->all(graph_field::initializer)) own.insert(tensor->fields().text(tensor_field::name));
      for (Proto* inner : graph->all(graph_field::node)) {
        add_reads(*inner, read);
        for (const std::string_view name : inner->fields().texts(node_field::output)) own.insert(name);
      }
      std::ranges::copy_if(read, std::back_inserter(names), [&](std::string_view name) { return !own.contains(name); });
    }
  }
}

std::string describe(const Proto& node) {
  const Fields fields = node.fields();
  return Step{nullptr, fields.text(node_field::op_type),
              std::string(fields.text(node_field::name).empty() ? fields.text(node_field::output)
                                                                : fields.text(node_field::name))}
      .describe();
}

// Each comes after those that it reads from. The file's order is kept where it allows that.
std::vector<Proto*> in_order(const std::vector<Proto*>& nodes) {
  std::unordered_map<std::string_view, std::size_t> makers;
  for (std::size_t at = 0; at < nodes.size(); ++at) {
    for (const std::string_view name : nodes[at]->fields().texts(node_field::output)) makers.emplace(name, at);
  }
  makers.erase("");
  enum Mark : char { unseen, open, placed };
  std::vector<Mark> marks(nodes.size(), unseen);
  std::vector<Proto*> order;
  std::vector<std::size_t> waiting;
  for (std::size_t at = nodes.size(); at-- > 0;) waiting.push_back(at);
  while (!waiting.empty()) {
    const std::size_t at = waiting.back();
    if (marks[at] != unseen) {
      if (std::exchange(marks[at], placed) == open) order.push_back(nodes[at]);
      waiting.pop_back();
      continue;
    }
    marks[at] = open;
    Names reads;
    add_reads(*nodes[at], reads);
    for (const std::string_view name : reads) {
      const auto maker = makers.find(name);
      if (maker == makers.end() || marks[maker->second] == placed) continue;
      if (marks[maker->second] == open)
        refuse_with(ErrorCode::bad_format, describe(*nodes[at]), ": it is part of a cycle");
      waiting.push_back(maker->second);
    }
  }
  return order;
}

// The names that the nodes of one graph or function can read.
struct Scope {
  const Scope* outer = nullptr;
  const Opsets* opsets = nullptr;
  const std::map<std::string_view, std::pair<Proto*, const Scope*>>* attributes = nullptr;  // of the function's call
  int depth = 0;
  std::unordered_map<std::string_view, Index> slots{};

  Index find(std::string_view name) const {
    if (name.empty()) return -1;
    for (const Scope* scope = this; scope != nullptr; scope = scope->outer) {
      if (const auto found = scope->slots.find(name); found != scope->slots.end()) return found->second;
    }
    refuse_with(ErrorCode::bad_format, "nothing in the graph gives ", in_quotes(name));
  }

  void define(std::string_view name, Index slot) {
    if (!name.empty() && !slots.emplace(name, slot).second)
      refuse_with(ErrorCode::bad_format, "two values are named ", in_quotes(name));
  }
};

class Compiler {
 public:
  explicit Compiler(Program& program) : program_(program) {
    for (Proto* function : program.file.all(model_field::functions)) {
      const Fields fields = function->fields();
      functions_[{fields.text(function_field::domain), fields.text(function_field::name),
                  fields.text(function_field::overload)}] = function;
    }
  }

  void compile(Proto& graph, const std::vector<std::string>& outputs) {
    const Opsets opsets = opsets_of(program_.file.fields().texts(model_field::opset_import));
    Scope scope{nullptr, &opsets};
    add_graph(graph, scope, program_.main);
    if (!unsupported_.empty()) {
      std::string list;
      for (const auto& [type, node] : unsupported_)
        append(list, {list.empty() ? "" : ", ", type, " (first in ", node, ")"});
      refuse_with(ErrorCode::unsupported, "Weft lacks these operators: ", list);
    }

    std::map<std::string_view, std::string_view> described;
    for (const std::uint32_t field : {graph_field::value_info, graph_field::input, graph_field::output}) {
      for (const std::string_view value : graph.fields().texts(field))
        described[Fields(value).text(value_field::name)] = value;
    }
    const auto port = [&](std::string_view name, DType& type) {
      return described.contains(name) ? port_of(Fields(described[name]), type) : io::OnnxPort{std::string(name)};
    };
    for (const std::string_view value : graph.fields().texts(graph_field::input)) {
      if (program_.slots[scope.find(Fields(value).text(value_field::name))].constant) continue;
      program_.facts.inputs.push_back(port_of(Fields(value), program_.input_types.emplace_back()));
    }
    program_.main.outputs.clear();
    for (const std::string_view name :
         outputs.empty() ? value_names(graph, graph_field::output) : Names(outputs.begin(), outputs.end())) {
      DType type{};
      program_.main.outputs.push_back(needed(scope, name));
      program_.facts.outputs.push_back(port(name, type));
    }
    if (program_.main.outputs.empty()) refuse_with(ErrorCode::bad_format, "the graph has no output");
  }

 private:
  static Index needed(const Scope& scope, std::string_view name) {
    const Index slot = scope.find(name);
    if (slot < 0) refuse_with(ErrorCode::bad_format, "an output of a graph is left out");
    return slot;
  }

  Index new_slot(std::string_view name, const Array& constant = {}) {
    if (name.find('\0') != std::string_view::npos)
      refuse_with(ErrorCode::bad_format, "the name ", in_quotes(name), " holds a null character");
    program_.slots.push_back({std::string(name), constant, constant.type});
    return std::ssize(program_.slots) - 1;
  }

  // Each call of a function meets its constants again.
  Index constant_slot(std::string_view name, Proto& tensor) {
    const auto [known, is_new] = constants_.try_emplace(&tensor);
    if (is_new) program_.slots[known->second = new_slot(name, tensor.elements)].source = &tensor;
    return known->second;
  }

  void add_graph(Proto& graph, Scope& scope, Block& block) {
    if (!graph.fields().texts(graph_field::sparse_initializer).empty())
      refuse_with(ErrorCode::unsupported, "Weft reads no sparse initializers");
    for (Proto* tensor : graph.all(graph_field::initializer)) {
      const std::string_view name = tensor->fields().text(tensor_field::name);
      scope.define(name, constant_slot(name, *tensor));
    }
    for (const std::string_view name : value_names(graph, graph_field::input)) {
      if (name.empty()) refuse_with(ErrorCode::bad_format, "an input has no name");
      if (scope.slots.contains(name) && program_.slots[scope.find(name)].constant) continue;
      scope.define(name, block.inputs.emplace_back(new_slot(name)));
    }
    add_nodes(graph.all(graph_field::node), scope, block);
    for (const std::string_view name : value_names(graph, graph_field::output))
      block.outputs.push_back(needed(scope, name));
  }

  void add_nodes(const std::vector<Proto*>& nodes, Scope& scope, Block& block) {
    if (scope.depth > most_nesting)
      refuse_with(ErrorCode::unsupported, "graphs and functions are nested more than ", most_nesting, " deep");
    for (Proto* node : in_order(nodes)) {
      if (++nodes_ > most_nodes)
        refuse_with(ErrorCode::unsupported, "with its functions written out, it has more than ", most_nodes, " nodes");
      try {
        add_node(*node, scope, block);
      } catch (const Error& error) {
        if (scope.depth > 3) throw;
        refuse_with(error.code(), describe(*node), ": ", error.what());
      }
    }
  }

  // Each with the scope in which its graph reads names. One that refers to a missing one of the call's is left out.
  static std::map<std::string_view, std::pair<Proto*, const Scope*>> attributes_of(Proto& node, const Scope& scope) {
    std::map<std::string_view, std::pair<Proto*, const Scope*>> all;
    for (Proto& attribute : node.inner) {
      const std::string_view name = attribute.fields().text(attribute_field::name);
      const std::string_view referred = attribute.fields().text(attribute_field::ref_attr_name);
      if (referred.empty()) {
        all[name] = {&attribute, &scope};
      } else if (scope.attributes != nullptr && scope.attributes->contains(referred)) {
        all[name] = scope.attributes->at(referred);
      }
    }
    return all;
  }

  void add_node(Proto& node, Scope& scope, Block& block) {
    const Fields fields = node.fields();
    const std::string_view domain = plain_domain(fields.text(node_field::domain));
    const std::string_view type = fields.text(node_field::op_type);
    const Names outputs = fields.texts(node_field::output);
    Step step{nullptr, type,
              std::string(fields.text(node_field::name).empty() ? fields.text(node_field::output)
                                                                : fields.text(node_field::name))};
    for (const std::string_view name : fields.texts(node_field::input)) step.inputs.push_back(scope.find(name));

    if (const auto function =
            functions_.find({fields.text(node_field::domain), type, fields.text(node_field::overload)});
        function != functions_.end()) {
      return add_call(*function->second, node, step.inputs, scope, block);
    }
    const std::string full_type = domain.empty() ? std::string(type) : std::string(domain).append(".").append(type);
    const auto known = operators().find(full_type);
    const bool is_supported = !type.starts_with(' ') && type.find('.') == std::string_view::npos &&
                              (full_type == "Constant" || known != operators().end());
    if (!is_supported) unsupported_.emplace(full_type, in_quotes(step.name));
    if (known != operators().end()) step.type = known->first;
    if (is_supported && !scope.opsets->contains(""))
      refuse_with(ErrorCode::bad_format, "the file names no opset for it");
    step.opset = is_supported ? static_cast<int>(larger<Index>(scope.opsets->at(""), 0)) : 0;

    for (const auto& [name, given] : attributes_of(node, scope)) {
      if (type == "Constant" && is_supported && outputs.size() == 1)
        return scope.define(outputs[0], add_constant(outputs[0], name, *given.first, scope));
      step.attributes.push_back(attribute_of(name, *given.first, *given.second));
    }
    for (const std::string_view name : outputs)
      scope.define(name, step.outputs.emplace_back(name.empty() ? -1 : new_slot(name)));
    if (!is_supported) return;
    bind_operator(step);
    block.steps.push_back(std::move(step));
  }

  Index add_constant(std::string_view name, std::string_view kind, Proto& given, const Scope& scope) {
    if (const auto tensors = given.all(attribute_field::t); kind == "value" && !tensors.empty())
      return constant_slot(name, *tensors[0]);
    const Attribute value = attribute_of(kind, given, scope);
    const Array list =
        kind.starts_with("value_int") ? dynamic::list_of(value.wholes) : dynamic::table_of(value.reals, DType::float32);
    if (kind == "value_ints" || kind == "value_floats") return new_slot(name, list);
    if (kind == "value_int" || kind == "value_float") return new_slot(name, dynamic::reshape(list, {}));
    refuse_with(ErrorCode::unsupported, "Weft has no constant of the kind ", in_quotes(kind));
  }

  // A writer may leave out a number that is 0.
  Attribute attribute_of(std::string_view name, Proto& given, const Scope& scope) {
    const Fields fields = given.fields();
    const auto type = static_cast<AttributeType>(fields.number(attribute_field::type));
    const auto either = [](auto many, const auto& one) { return many.empty() ? one : many; };
    const auto wholes = either(fields.numbers(attribute_field::ints), fields.numbers(attribute_field::i));
    const Names words = either(fields.texts(attribute_field::strings), fields.texts(attribute_field::s));
    Attribute attribute{std::string(name),
                        {wholes.begin(), wholes.end()},
                        either(fields.floats(attribute_field::floats), fields.floats(attribute_field::f)),
                        {words.begin(), words.end()}};
    if (type == AttributeType::whole) attribute.wholes.resize(1);
    if (type == AttributeType::real) attribute.reals.resize(1);
    for (Proto& inner : given.inner) {
      if (inner.kind == Proto::Kind::tensor) attribute.tensor = inner.elements;
      if (inner.kind != Proto::Kind::graph) continue;
      Scope own{&scope, scope.opsets, scope.attributes, larger(scope.depth + 1, ++open_graphs_)};
      add_graph(inner, own, *(attribute.graph = std::make_shared<Block>()));
      --open_graphs_;
      for (const std::string_view value : inner.fields().texts(graph_field::output)) {
        auto& [element, extents] = attribute.graph->described.emplace_back();
        if (is_tensor(Fields(value))) extents = port_of(Fields(value), element).shape;
      }
    }
    return attribute;
  }

  void add_call(Proto& function, Proto& node, const Wholes& inputs, Scope& scope, Block& block) {
    const Fields fields = function.fields();
    Opsets opsets = opsets_of(fields.texts(function_field::opset_import));
    opsets.insert(scope.opsets->begin(), scope.opsets->end());
    auto attributes = attributes_of(node, scope);
    for (Proto* usual : function.all(function_field::attribute_proto))
      attributes.try_emplace(usual->fields().text(attribute_field::name), usual, &scope);
    Scope own{nullptr, &opsets, &attributes, scope.depth + 1};
    const Names formal = fields.texts(function_field::input);
    const Names results = fields.texts(function_field::output);
    const Names outputs = node.fields().texts(node_field::output);
    if (inputs.size() > formal.size() || outputs.size() > results.size())
      refuse_with(ErrorCode::bad_format, "it has more inputs or outputs than its function");
    for (std::size_t i = 0; i < formal.size(); ++i) own.define(formal[i], i < inputs.size() ? inputs[i] : -1);
    add_nodes(function.all(function_field::node), own, block);
    for (std::size_t i = 0; i < outputs.size(); ++i) scope.define(outputs[i], needed(own, results[i]));
  }

  Program& program_;
  std::map<std::array<std::string_view, 3>, Proto*> functions_;
  std::unordered_map<const Proto*, Index> constants_;
  std::map<std::string, std::string> unsupported_;  // each with its first node
  Index nodes_ = 0;
  int open_graphs_ = 0;
};

}  // namespace

void compile(Program& program, const std::vector<std::string>& outputs) {
  for (const std::string_view entry : program.file.fields().texts(model_field::metadata_props)) {
    program.facts.metadata.emplace_back(Fields(entry).text(entry_field::key), Fields(entry).text(entry_field::value));
  }
  Compiler(program).compile(*program.file.all(model_field::graph).back(), outputs);
}

}  // namespace weft::detail::onnx::reading
