#include "graph/source.hpp"

#include <algorithm>
#include <set>

#include "graph/expressions.hpp"

namespace weft::detail::tracing {
namespace {

constexpr std::size_t most_fields = 64;  // of a WEFT_MODULE
constexpr Index least_released = 64;     // elements

// Letters, digits and single underscores. After a prefix, that is no keyword and no macro.
std::string plain_name(std::string_view text) {
  std::string name;
  for (const char letter : text.substr(0, 48)) {
    const bool is_plain =
        (letter >= '0' && letter <= '9') || (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z');
    if (is_plain || (!name.empty() && name.back() != '_')) name += is_plain ? letter : '_';
  }
  return name.ends_with('_') ? name.substr(0, name.size() - 1) : name;
}

class Writer {
 public:
  Writer(const Subject& subject, Graph graph)
      : subject_(subject),
        graph_(std::move(graph)),
        names_(graph_.values.size()),
        origins_(graph_.values.size()),
        is_used_(graph_.values.size()) {
    for (const auto& [node, key] : subject.names.tensors) keys_.emplace(node.get(), key);
    find_origins();
    drop_unused_ops();
  }

  Source write(const std::string& name, const std::vector<std::string>& input_names,
               const std::vector<std::string>& output_names) {
    add_fields();
    std::string parameters;
    std::string notes;
    for (std::size_t i = 0; i < input_names.size(); ++i) {
      names_[i] = unique("in_" + plain_name(input_names[i]));
      parameters += ",\n                      const " + tensor_type(graph_.values[i]) + "& " + names_[i];
      notes += "  //   takes " + commented(input_names[i]) + "\n";
    }
    for (const std::string& output : output_names) notes += "  //   gives " + commented(output) + "\n";
    const std::string body = statements();
    std::string& text = source_.text;
    text =
        "// Written by weft generate.\n// clang-format off\n#pragma once\n\n#include <array>\n#include "
        "<limits>\n#include <tuple>\n#include <weft/weft.hpp>\n\n";
    text += "struct " + name + " {\n" + declarations(name) + R"(
  // Gives a tensor its static shape, and checks it.
  template <weft::Index... Extents, class S, class T, class D>
  static weft::Tensor<weft::Shape<Extents...>, T, D> sized(weft::Tensor<S, T, D> x) { return x; }

  // Frees what nothing needs any more.
  template <class... X>
  static void release(X&... tensors) { ((tensors = X()), ...); }
)" + helpers_for(graph_);
    text += "\n  // In this order, it\n" + notes +
            "  template <class Self, class T = typename Self::value_type, class D = typename Self::device_type>\n";
    text += "  static auto forward([[maybe_unused]] const Self& self" + parameters + ") {\n" + body + "  }\n};\n";
    return std::move(source_);
  }

 private:
  // What a value that depends on no input comes of: the first weight that it uses, or any of its constants.
  void find_origins() {
    for (std::size_t at = 0; at < graph_.values.size(); ++at) origins_[at] = graph_.values[at].constant.get();
    std::erase_if(graph_.ops, [&](const Op& op) {
      const Node* origin = nullptr;
      for (const Index input : op.inputs) {
        if (input >= 0 && origins_[input] == nullptr) return false;
        if (input >= 0 && (origin == nullptr || (origins_[input]->trainable && !origin->trainable)))
          origin = origins_[input];
      }
      for (const Index result : op.results) origins_[result] = origin;
      if (origin == nullptr || makes_view(op.name)) return false;

      // It is worked out now, so that firmware finds it in flash.
      for (const Index result : op.results) graph_.values[result].constant = graph_.values[result].elements;
      return true;
    });
  }

  void drop_unused_ops() {
    for (const Index output : graph_.outputs) is_used_[output] = true;
    std::vector<Op> kept;
    for (auto op = graph_.ops.rbegin(); op != graph_.ops.rend(); ++op) {
      if (std::ranges::none_of(op->results, [&](Index result) -> bool { return is_used_[result]; })) continue;
      for (const Index input : op->inputs) {
        if (input >= 0) is_used_[input] = true;
      }
      kept.push_back(*op);
    }
    graph_.ops.assign(kept.rbegin(), kept.rend());
  }

  std::string unique(std::string name) {
    if (name.ends_with('_')) name += "x";
    const std::string stem = name;
    for (Index& count = counts_[stem]; !taken_.insert(name).second;) name = stem + "_" + std::to_string(++count);
    return name;
  }

  static std::string shape_type(const Value& value) { return "weft::Shape<" + listed(value.extents) + ">"; }

  // The type is not deduced from an argument, which may then be any tensor that converts to it.
  static std::string tensor_type(const Value& value) {
    return "std::type_identity_t<weft::Tensor<" + shape_type(value) + ", " + type_name(value.type) + ", D>>";
  }

  void add_fields() {
    std::vector<std::size_t> constants;
    for (std::size_t at = 0; at < graph_.values.size(); ++at) {
      if (graph_.values[at].constant && is_used_[at]) constants.push_back(at);
    }
    if (constants.size() > most_fields * most_fields)
      fail(ErrorCode::unsupported, "it has more than ", most_fields * most_fields, " weights and constants");
    for (const std::size_t at : constants) {
      const Value& value = graph_.values[at];
      const bool has_key = keys_.contains(origins_[at]);
      const std::string field = unique(has_key ? "w_" + plain_name(keys_[origins_[at]]) : "constant");
      const std::string part =
          constants.size() > most_fields ? "part_" + std::to_string(fields_.size() / most_fields) + "." : "";
      const bool is_parameter = value.type == DType::float32 && origins_[at]->trainable;
      const std::string pinned = value.type == DType::float32 ? "" : ", const " + type_name(value.type);
      std::string line = std::string("weft::nn::") + (is_parameter ? "Param<" : "Buffer<") + shape_type(value) +
                         pinned + "> " + field + ";";
      if (has_key)
        line += (origins_[at] == value.constant.get() ? "  // " : "  // made of ") + commented(keys_[origins_[at]]);
      fields_.emplace_back(field, line);
      names_[at] = "self." + part + field;
      source_.weights[part + field] = {value.constant, value.type};
    }
  }

  std::string declarations(const std::string& name) const {
    const auto members = [&](const std::string& own, const std::string& indent, std::size_t first) {
      std::string text;
      std::string list;
      for (std::size_t i = first; i < smaller(first + most_fields, fields_.size()); ++i) {
        text += indent + fields_[i].second + "\n";
        list += (i % 4 == 3 ? ",\n" + indent + "            " : ", ") + fields_[i].first;
      }
      return text + indent + "WEFT_MODULE(" + own + list + ");\n";
    };
    if (fields_.size() <= most_fields) return members(name, "  ", 0);
    std::string text;
    std::string list;
    for (std::size_t first = 0; first < fields_.size(); first += most_fields) {
      const std::string number = std::to_string(first / most_fields);
      text +=
          "  struct Part" + number + " {\n" + members("Part" + number, "    ", first) + "  } part_" + number + ";\n";
      list += ", part_" + number;
    }
    return text + "  WEFT_MODULE(" + name + list + ");\n";
  }

  std::string statements() {
    std::map<Index, const Op*> last_uses;
    for (const Op& op : graph_.ops) {
      for (const Index input : op.inputs) last_uses[input] = &op;
    }
    for (const Index output : graph_.outputs) last_uses.erase(output);
    std::string text;
    for (const Op& op : graph_.ops) {
      std::vector<std::string> operands;
      std::string spent;
      for (const Index input : op.inputs) {
        operands.push_back(input >= 0 ? names_[input] : "");
        const bool is_own = input >= std::ssize(subject_.examples) && origins_[input] == nullptr;
        if (!is_own || product(graph_.value(input).extents) < least_released ||
            std::exchange(last_uses[input], last_uses[input] == &op ? nullptr : last_uses[input]) != &op)
          continue;
        spent += (spent.empty() ? "" : ", ") + names_[input];
      }
      text +=
          statement(op, expression_of(graph_, op, operands)) + (spent.empty() ? "" : "    release(" + spent + ");\n");
    }
    if (text.find("<T>(dev, ") != std::string::npos) text.insert(0, "    const D dev = " + names_[0] + ".device();\n");
    std::string results;
    for (const Index output : graph_.outputs) results += (results.empty() ? "" : ", ") + names_[output];
    return text + "    return " + (graph_.outputs.size() > 1 ? "std::tuple(" + results + ")" : results) + ";\n";
  }

  std::string statement(const Op& op, const std::string& expression) {
    const std::string stem = plain_name(op.place.function) + "_" + std::to_string(&op - graph_.ops.data());
    const std::string all = op.results.size() > 1 ? unique(stem + "_all") : "";
    std::string text = all.empty() ? "" : "    const auto " + all + " = " + expression + ";\n";
    for (std::size_t i = 0; i < op.results.size(); ++i) {
      const Index result = op.results[i];
      if (!is_used_[result]) continue;
      names_[result] = unique(stem);
      const std::string value = all.empty() ? expression : "std::get<" + std::to_string(i) + ">(" + all + ")";
      text += "    auto " + names_[result] + " = " +
              (op.name == "reshape" ? value : "sized<" + listed(graph_.value(result).extents) + ">(" + value + ")") +
              ";\n";
    }
    return text;
  }

  const Subject& subject_;
  Graph graph_;
  std::map<const Node*, std::string> keys_;
  std::vector<std::string> names_;
  std::vector<const Node*> origins_;
  std::vector<bool> is_used_;
  std::vector<std::pair<std::string, std::string>> fields_;  // each name, and its declaration
  std::set<std::string> taken_;
  std::map<std::string, Index> counts_;
  Source source_;
};

}  // namespace

std::string commented(std::string_view text) {
  std::string line(text.substr(0, 200));
  std::ranges::replace_if(line, [](char letter) { return letter < ' ' || letter > '~'; }, '?');
  return '"' + line + '"';
}

Source write_source(const Subject& subject, const std::string& name, const std::vector<std::string>& input_names,
                    const std::vector<std::string>& output_names) {
  return Writer(subject, trace_with_elements(subject)).write(name, input_names, output_names);
}

}  // namespace weft::detail::tracing
