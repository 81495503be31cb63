// Reads the configuration of a published GPT-2.
#include <nlohmann/json.hpp>

#include "model.hpp"

namespace gpt2 {

Sizes read_sizes(const std::string& folder) {
  const std::string path = folder + "/config.json";
  try {
    const auto config = nlohmann::json::parse(datasets::read_text(path).value());
    const auto size = [&](const std::string& name, Index most) {
      if (!config.at(name).is_number_integer() || config.at(name) < 1 || config.at(name) > most) {
        throw std::runtime_error(path + ": " + name + " must be a whole number from 1 to " + std::to_string(most));
      }
      return config.at(name).get<Index>();
    };
    const Sizes sizes{size("vocab_size", 1 << 20), size("n_positions", 1 << 16),
                      size("n_embd", 1 << 14),     size("n_head", 1 << 10),
                      size("n_layer", 1 << 10),    config.value("layer_norm_epsilon", 1e-5)};
    if (sizes.width % sizes.heads != 0) throw std::runtime_error(path + ": n_head does not divide n_embd");
    if (config.value("activation_function", "gelu_new") != "gelu_new") {
      throw std::runtime_error(path + ": the activation_function is not gelu_new");
    }
    return sizes;
  } catch (const nlohmann::json::exception& error) {
    throw std::runtime_error(path + ": " + error.what());
  }
}

}  // namespace gpt2
