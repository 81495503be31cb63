// The command that writes a model as C++.
#include <iostream>

#include "../header_text.hpp"
#include "command.hpp"
#include "graph/source.hpp"
#include "paths.hpp"

namespace weft::tools {
namespace {

namespace tracing = detail::tracing;

void write_text(const std::string& path, const std::string& text) {
  const detail::Bytes pieces[] = {std::as_bytes(std::span(text))};
  detail::write_file(path, pieces).check();
}

// It may replace only what it wrote itself.
void check_own(const std::string& folder) {
  for (const std::string name : {"model.hpp", "weights.hpp", "weights.safetensors"}) {
    if (!detail::files::is_there(folder + name)) continue;
    detail::files::InputFile file;
    detail::files::Opening opening;
    const std::string marked = folder + (name.ends_with(".hpp") ? name : "weights.hpp");
    if (detail::files::is_there(marked) && opening.read(file.open(marked)).starts_with("// Written by weft generate."))
      continue;
    throw std::runtime_error(folder + name + " is there already, and weft generate did not write it");
  }
}

// The keys are C++ names with dots between.
std::string listing(const std::vector<unsigned char>& bytes, const std::string& name) {
  const io::Source source(bytes);
  detail::files::Catalog catalog;
  catalog.open(source);
  std::string text =
      "\n#include <array>\n#include <weft/weft.hpp>\n\ninline constexpr std::array<weft::io::ListedWeights::Item, " +
      std::to_string(catalog.entries.size()) + "> " + name + "_items{{\n";
  for (const detail::files::Entry& entry : catalog.entries) {
    text += "  {\"" + entry.name + "\", \"" + entry.type->name + "\", {";
    for (int axis = 0; axis < entry.shape.size(); ++axis)
      text += (axis > 0 ? ", " : "") + std::to_string(entry.shape[axis]);
    text += "}, " + std::to_string(entry.offset) + "},\n";
  }
  return text + "}};\n\ninline constexpr weft::io::ListedWeights " + name + "_weights{" + name + "_bytes, " + name +
         "_items};\n";
}

}  // namespace

void generate(const Command& command) {
  const std::string name = command.has("--name") ? command.all("--name").back() : "Model";
  if (!is_identifier(name)) throw UsageError("\"" + name + "\" is no C++ name");
  const Cpu dev;
  const Model model = load_model(dev, command);
  const Tensors given = made_up_inputs(dev, model, command, true);
  std::vector<AnyTensor> examples;
  std::vector<std::string> input_names;
  std::vector<std::string> output_names;
  for (const io::OnnxPort& port : model.inputs()) examples.push_back(given.at(input_names.emplace_back(port.name)));
  for (const io::OnnxPort& port : model.outputs()) output_names.push_back(port.name);

  const auto call = [&](const std::vector<AnyTensor>& tensors) {
    std::vector<Model::Input> inputs;
    for (const AnyTensor& x : tensors) inputs.push_back({{}, x});
    return model(inputs);
  };
  const auto write = [&](const tracing::Subject& subject) {
    return tracing::write_source(subject, name, input_names, output_names);
  };
  const tracing::Source source = tracing::with_subject(model, write, call, examples);

  Tensors weights;
  for (const auto& [key, tensor] : source.weights) weights[key] = detail::any_from<Cpu>(tensor.node, tensor.type);
  std::vector<unsigned char> bytes;
  io::save(bytes, weights).check();
  const std::string folder = detail::as_text(detail::as_path(command.files[1]) / "");
  check_own(folder);
  std::filesystem::create_directories(detail::as_path(command.files[1]));
  const std::string comment =
      "// Written by weft generate.\n// Use it so: weft::io::wrap_model(dev, " + name + "{}, " + name + "_weights)\n";
  write_text(folder + "weights.hpp", header_text(comment, bytes, name + "_bytes") + listing(bytes, name));
  io::save(folder + "weights.safetensors", weights).check();
  write_text(folder + "model.hpp", source.text);
  std::cout << "wrote " << name << ", with " << bytes.size() << " bytes of weights, to " << command.files[1] << "\n";
}

}  // namespace weft::tools
