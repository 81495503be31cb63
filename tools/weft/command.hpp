// A command line of the program `weft`.
#pragma once

#include <algorithm>
#include <map>
#include <stdexcept>
#include <weft/weft.hpp>

namespace weft::tools {

// The command line is at fault, and not a file.
struct UsageError : std::runtime_error {
  using runtime_error::runtime_error;
};

struct Command {
  std::vector<std::string> files;
  std::multimap<std::string, std::string> options;

  bool has(const std::string& option) const { return options.contains(option); }
  std::vector<std::string> all(const std::string& option) const;
  Index number(const std::string& option, Index otherwise) const;
};

using Model = io::OnnxModel<>;
using Tensors = std::map<std::string, AnyTensor>;

Index whole_number(std::string_view text, const std::string& option);
Model load_model(const Cpu& dev, const Command& command);

// For each input, the extents of its --shape or of the file. A free axis is an error, or else 1.
Tensors made_up_inputs(const Cpu& dev, const Model& model, const Command& command, bool needs_extents);

void inspect(const Command& command);
void run(const Command& command);
void bench(const Command& command);
void generate(const Command& command);
void quantize(const Command& command);

}  // namespace weft::tools
