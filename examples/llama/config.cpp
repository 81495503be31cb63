#include "config.hpp"

#include <fstream>
#include <nlohmann/json.hpp>

namespace llama {
namespace {

using Json = nlohmann::json;

auto read_json(const std::string& path, const auto& interpret) {
  try {
    std::ifstream file(path, std::ios::binary);
    if (!file) throw std::runtime_error("it cannot be opened");
    return interpret(Json::parse(file));
  } catch (const std::exception& error) {
    throw std::runtime_error(path + ": " + error.what());
  }
}

std::int64_t whole(const Json& file, const std::string& name, std::int64_t most, std::int64_t otherwise = -1) {
  if (otherwise >= 0 && (!file.contains(name) || file.at(name).is_null())) return otherwise;
  const Json& value = file.at(name);
  if (!value.is_number_integer() || value < 1 || value > most)
    throw std::runtime_error(name + " must be a whole number from 1 to " + std::to_string(most));
  return value.get<std::int64_t>();
}

// Any other value would need another model.
void expect(const Json& file, const std::string& name, const Json& wanted) {
  const auto given = file.find(name);
  if (given != file.end() && !given->is_null() && *given != wanted)
    throw std::runtime_error("this program needs " + name + " to be " + wanted.dump());
}

}  // namespace

Config read_config(const std::string& folder) {
  return read_json(folder + "/config.json", [](const Json& file) {
    expect(file, "model_type", "llama");
    expect(file, "hidden_act", "silu");
    expect(file, "rope_scaling", nullptr);
    for (const char* name : {"attention_bias", "mlp_bias", "rope_interleaved"}) expect(file, name, false);
    const Json& rotary = file.contains("rope_parameters") ? file.at("rope_parameters") : file;
    expect(rotary, "rope_type", "default");

    Config config{whole(file, "vocab_size", 1 << 20),        whole(file, "max_position_embeddings", 1 << 24),
                  whole(file, "hidden_size", 1 << 15),       whole(file, "intermediate_size", 1 << 17),
                  whole(file, "num_hidden_layers", 1 << 10), whole(file, "num_attention_heads", 1 << 10)};
    config.key_heads = whole(file, "num_key_value_heads", config.heads, config.heads);
    config.head_width = whole(file, "head_dim", 1 << 12, config.width / config.heads);
    config.epsilon = file.value("rms_norm_eps", 1e-6);
    config.rotary_base = rotary.value("rope_theta", 10000.0);
    config.is_tied = file.value("tie_word_embeddings", false);
    config.end_of_text = file.value("eos_token_id", 2);
    if (config.heads % config.key_heads != 0)
      throw std::runtime_error("num_key_value_heads does not divide num_attention_heads");
    return config;
  });
}

Adapters read_adapters(const std::string& folder) {
  return read_json(folder + "/adapter_config.json", [](const Json& file) {
    expect(file, "peft_type", "LORA");
    for (const char* name : {"use_rslora", "use_dora"}) expect(file, name, false);
    for (const char* name : {"rank_pattern", "alpha_pattern"}) expect(file, name, Json::object());
    return Adapters{whole(file, "r", 1 << 12), file.at("lora_alpha").get<double>(),
                    file.at("target_modules").get<std::set<std::string>>()};
  });
}

void write_adapters(const std::string& folder, const Adapters& adapters) {
  const Json json{{"peft_type", "LORA"},
                  {"task_type", "CAUSAL_LM"},
                  {"r", adapters.rank},
                  {"lora_alpha", adapters.alpha},
                  {"target_modules", adapters.layers}};
  const std::string path = folder + "/adapter_config.json";
  if (!(std::ofstream(path) << json.dump(2) << '\n' << std::flush))
    throw std::runtime_error(path + ": it cannot be written");
}

}  // namespace llama
