// weft_conformance [--device cpu|cuda] [--layout contiguous|strided] [--onnx FOLDER] [--opset N]
//                  [--task-size N] [--time SECONDS] IN OUT
// It exits with 77 where there is no GPU to use.
#include <cstdio>
#include <stdexcept>

#include "../read_file.hpp"
#include "case.hpp"
#include "safetensors.hpp"

namespace conformance {

std::map<std::string, Solver>& solvers() {
  static std::map<std::string, Solver> all;
  return all;
}

namespace {

using weft::detail::Safetensors;

struct Command {
  std::string device = "cpu";
  bool strided = false;
  std::string onnx_folder;
  int opset = 17;
  double budget = 0;
  std::vector<std::string> files;
};

Command read_command(const std::vector<std::string>& words) {
  Command command;
  for (std::size_t i = 0; i < words.size(); ++i) {
    if (!words[i].starts_with("--")) {
      command.files.push_back(words[i]);
      continue;
    }
    const std::string& option = words[i++];
    const std::string value = i < words.size() ? words[i] : "";
    if (option == "--device") {
      command.device = value;
    } else if (option == "--layout" && (value == "strided" || value == "contiguous")) {
      command.strided = value == "strided";
    } else if (option == "--onnx") {
      command.onnx_folder = value;
    } else if (option == "--time") {
      command.budget = std::stod(value);
    } else if (option == "--task-size") {
      for (const auto& gate : weft::detail::gate_table) force_gate(gate.gate, weft::detail::Forced::parallel);
      for (const auto& cap : weft::detail::cap_table) cap.set(std::stoi(value));
    } else if (option == "--opset") {
      command.opset = std::stoi(value);
    } else {
      throw std::runtime_error(std::string("this build does not take ").append(option).append(" ").append(value));
    }
  }
  if (!solvers().contains(command.device))
    throw std::runtime_error("this build does not take --device " + command.device);
  if (!command.onnx_folder.empty() && solvers().at(command.device).save == nullptr)
    throw std::runtime_error("this build does not take --onnx");
  if (command.files.size() != 2) throw std::runtime_error("give the files IN.safetensors and OUT.safetensors");
  return command;
}

void run(const Command& command) {
  const Solver& solver = solvers().at(command.device);
  solver.open();
  const auto file = weft::detail::read_file(command.files[0]).value();
  const Safetensors questions = weft::detail::parse_safetensors(file, command.files[0]).value();
  const auto* dtype = weft::detail::find_named(questions.metadata, "dtype");
  if (dtype == nullptr || (dtype->value != "float32" && dtype->value != "float64")) {
    throw std::runtime_error(command.files[0] + ": the metadata must give dtype as float32 or float64");
  }
  std::map<std::string, Tensors> given;
  for (const auto& tensor : questions.tensors) {
    const std::size_t slash = tensor.name.find('/');
    given[tensor.name.substr(0, slash)][tensor.name.substr(slash + 1)] = {
        tensor.dtype, tensor.shape, {tensor.bytes.begin(), tensor.bytes.end()}};
  }

  std::map<std::string, Tensors> solved;
  Safetensors answers;
  for (const auto& [name, line] : questions.metadata) {
    if (name == "dtype") continue;
    try {
      if (command.budget > 0) {
        std::printf("%g\n", solver.time(dtype->value == "float64", line, std::move(given[name]), command.budget));
      } else if (command.onnx_folder.empty()) {
        solved[name] = solver.solve(dtype->value == "float64", line, std::move(given[name]), command.strided);
      } else {
        solver.save(line, std::move(given[name]), command.onnx_folder + "/" + name + ".onnx", command.opset);
      }
    } catch (const std::exception& error) {
      answers.metadata.push_back({name, error.what()});
    }
  }
  for (const auto& [name, tensors] : solved) {
    for (const auto& [key, stored] : tensors) {
      answers.tensors.push_back({std::string(name).append("/").append(key), stored.dtype, stored.shape, stored.bytes});
    }
  }
  weft::detail::write_safetensors(command.files[1], answers).check();
}

}  // namespace
}  // namespace conformance

int main(int argc, char** argv) {
  try {
    conformance::run(conformance::read_command({argv + 1, argv + argc}));
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "weft_conformance: %s\n", error.what());
    const auto* own = dynamic_cast<const weft::Error*>(&error);
    return own != nullptr && own->code() == weft::ErrorCode::device ? 77 : 1;
  }
}
