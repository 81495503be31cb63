// The program `weft`: its command line.
#include <charconv>
#include <cstdio>

#include "../arguments.hpp"
#include "command.hpp"

namespace weft::tools {
namespace {

constexpr const char* usage = R"(usage:
  weft inspect FILE [--values]
      Lists a weight file, a checkpoint or an ONNX model. For a model that Weft cannot load, it says why.
      --values lists the values inside a model in place of its weights, in the order in which they are computed.
  weft run MODEL INPUTS OUTPUTS [--output NAME]... [--threads N]
      Runs an ONNX model. INPUTS and OUTPUTS are weight files, such as safetensors, keyed by the graph's names.
  weft bench MODEL [INPUTS] [--shape NAME=1x3x224x224]... [--output NAME]... [--threads N] [--json] [--profile]
      Times one call, after warming up. Without INPUTS it makes them up, with 1 for a free axis that has no --shape.
  weft generate MODEL FOLDER [--shape NAME=1x3x224x224]... [--output NAME]... [--name Model]
      Writes the model as C++ that needs only Weft's headers: model.hpp, weights.hpp and weights.safetensors.
  weft quantize MODEL SAMPLES OUTPUT [--skip NAME]... [--float-head] [--reduce-range]
      Writes an ONNX model with whole-number layers, and lists each layer's error. SAMPLES is a weight file with typical
      inputs, keyed by the graph's names, one after another along their first axis. --skip keeps a layer float, by its
      node's or its weight's name, and --float-head the last one. --reduce-range uses weights of 7 bits.

--output asks for any value of the graph in place of the model's outputs.
The exit status is 1 if a file is refused, and 2 if the command line is wrong.
)";

struct Verb {
  const char* name;
  void (*run)(const Command& command);
  std::size_t least_files, most_files;
  std::string_view options;  // one that ends in = takes a value
};

constexpr Verb verbs[] = {{"inspect", inspect, 1, 1, "--values "},
                          {"run", run, 3, 3, "--output= --threads= "},
                          {"bench", bench, 1, 2, "--shape= --output= --threads= --json --profile "},
                          {"generate", generate, 2, 2, "--shape= --output= --name= "},
                          {"quantize", quantize, 3, 3, "--skip= --float-head --reduce-range "}};

void follow(const std::vector<std::string>& words) {
  if (words.empty()) throw UsageError("give a command");
  const auto verb = std::ranges::find(verbs, words[0], &Verb::name);
  if (verb == std::end(verbs)) throw UsageError("there is no command " + words[0]);
  Command command;
  for (auto word = words.begin() + 1; word != words.end(); ++word) {
    const std::string option = word->substr(0, word->find('='));
    if (!word->starts_with("--")) {
      command.files.push_back(*word);
    } else if (verb->options.find(*word + " ") != std::string_view::npos && option == *word) {
      command.options.emplace(option, "");
    } else if (verb->options.find(option + "= ") == std::string_view::npos) {
      throw UsageError(words[0] + " has no option " + *word);
    } else if (option != *word) {
      command.options.emplace(option, word->substr(option.size() + 1));
    } else {
      if (++word == words.end()) throw UsageError(option + " needs a value");
      command.options.emplace(option, *word);
    }
  }
  if (command.files.size() < verb->least_files || command.files.size() > verb->most_files) {
    throw UsageError(words[0] + " does not take " + std::to_string(command.files.size()) + " files");
  }
  verb->run(command);
}

}  // namespace

Index whole_number(std::string_view text, const std::string& option) {
  Index value = -1;
  if (std::from_chars(text.data(), text.data() + text.size(), value).ptr != text.data() + text.size() || value < 0) {
    throw UsageError(option + " has \"" + std::string(text) + "\" where it needs a whole number");
  }
  return value;
}

std::vector<std::string> Command::all(const std::string& option) const {
  std::vector<std::string> values;
  for (auto [at, end] = options.equal_range(option); at != end; ++at) values.push_back(at->second);
  return values;
}

Index Command::number(const std::string& option, Index otherwise) const {
  return has(option) ? whole_number(all(option).back(), option) : otherwise;
}

}  // namespace weft::tools

int main(int count, char** given) {
  const std::vector<std::string> words = weft::tools::arguments_of(count, given);
  if (std::ranges::count(words, "--help") + std::ranges::count(words, "-h") > 0)
    return std::fputs(weft::tools::usage, stdout) < 0 ? 1 : 0;
  try {
    weft::tools::follow(words);
    return 0;
  } catch (const weft::tools::UsageError& error) {
    std::fprintf(stderr, "weft: %s\n%s", error.what(), weft::tools::usage);
    return 2;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "weft: %s\n", error.what());
    return 1;
  }
}
