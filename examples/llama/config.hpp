// The JSON files of a published Llama, and of its adapters. A bad one throws std::runtime_error.
#pragma once

#include <cstdint>
#include <set>
#include <string>

namespace llama {

// The defaults are SmolLM2-135M's.
struct Config {
  std::int64_t vocabulary = 49152, context = 8192, width = 576, inner_width = 1536, layers = 30;
  std::int64_t heads = 9, key_heads = 3, head_width = 64;
  double epsilon = 1e-5, rotary_base = 100000;
  bool is_tied = true;  // the table of tokens also gives the scores
  std::int64_t end_of_text = 2;
};

struct Adapters {
  std::int64_t rank = 0;
  double alpha = 16;
  std::set<std::string> layers{"q_proj", "v_proj"};
};

// From the folder's config.json.
Config read_config(const std::string& folder);

// The folder's adapter_config.json, as Hugging Face's PEFT has it.
Adapters read_adapters(const std::string& folder);
void write_adapters(const std::string& folder, const Adapters& adapters);

}  // namespace llama
