// A built model as text: its modules, their tensors, and how many parameters each has.
#pragma once

#ifndef WEFT_FREESTANDING

#include "weft/nn/parameters.hpp"
#include "weft/tensor/print.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

template <class = void>
struct ModelPrinter : Visitor {
  struct Line {
    std::string key;
    std::string text;
    std::size_t depth;
  };

  std::vector<Line> lines{};
  NodeSet seen{};

  template <Role Kind>
  void tensor(const Path* path, const auto& x) {
    if (handle_of(x).is_absent()) return;
    const char* note = !seen.insert(op, handle_of(x)) ? " tied"
                       : Kind == Role::buffer         ? " buffer"
                       : !nn::is_trainable(x)         ? " frozen"
                                                      : "";
    std::string text = extents_text(x.shape());
    if (const Quantized* quantized = quantized_of(node_of(x))) append(text, {" ", quantized->shape.bits, "-bit"});
    lines.push_back({key_of(path), text + note, 0});
  }

  template <class Twin>
  void module(const Path* path, const Twin& each) {
    add_module(key_of(path), Twin::WeftDescription::weft_name, nn::parameter_count(each));
  }

  // A module comes after its fields, and its line goes in front of theirs.
  void add_module(const std::string& key, const char* name, Index count) {
    auto first = lines.end();
    for (; first != lines.begin() && (key.empty() || first[-1].key.starts_with(key + ".")); --first) ++first[-1].depth;
    std::string text = name;
    if (count > 0) append(text, {", ", count, count == 1 ? " parameter" : " parameters"});
    lines.insert(first, {key, text, 0});
  }

  std::string text() const {
    std::string all;
    for (const Line& line : lines) {
      append(all, {all.empty() ? "" : "\n", std::string(2 * line.depth, ' '), line.key, line.key.empty() ? "" : ": ",
                   line.text});
    }
    return all;
  }
};

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// A line for each module, with its key and its number of parameters, and for each tensor, with its shape.
template <detail::IsBuilt Model>
std::string to_string(const Model& model) {
  detail::ModelPrinter<> printer{{"to_string"}};
  detail::visit_modules(printer, nullptr, model);
  return printer.text();
}

template <class Traits, detail::IsBuilt Model>
std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& stream, const Model& model) {
  return stream << to_string(model);
}

}}  // namespace weft::WEFT_CONFIG

#endif
