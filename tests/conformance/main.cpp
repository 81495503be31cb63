// weft_conformance [--device cpu] [--layout contiguous|strided] IN.safetensors OUT.safetensors
#include <cstdio>
#include <stdexcept>

#include "case.hpp"
#include "weft/io/safetensors.hpp"

namespace conformance {
namespace {

using weft::detail::Safetensors;

struct Command {
  bool strided = false;
  std::vector<std::string> files;
};

Command read_command(const std::vector<std::string>& words) {
  Command command;
  for (std::size_t i = 0; i < words.size(); ++i) {
    if (!words[i].starts_with("--")) {
      command.files.push_back(words[i]);
      continue;
    }
    const std::string option = words[i] + " " + (i + 1 < words.size() ? words[i + 1] : "");
    if (option != "--layout strided" && option != "--layout contiguous" && option != "--device cpu") {
      throw std::runtime_error("this build does not take " + option);
    }
    if (words[i++] == "--layout") command.strided = words[i] == "strided";
  }
  if (command.files.size() != 2) throw std::runtime_error("give the files IN.safetensors and OUT.safetensors");
  return command;
}

template <class T>
Tensors solve(const std::string& line, Tensors given, bool strided) {
  const auto row = table<T>().find(Arguments(line).op());
  if (row == table<T>().end()) throw std::runtime_error("unsupported");
  Case<T> question(line, std::move(given), strided);
  row->second(question);
  return std::move(question.answers);
}

void run(const Command& command) {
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
      solved[name] =
          (dtype->value == "float32" ? solve<float> : solve<double>)(line, std::move(given[name]), command.strided);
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
    return 1;
  }
}
