// Chats with a published Llama, or fine-tunes adapters for it on a text.
#include <getopt.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <iostream>

#include "../gpt2/tokenizer.hpp"
#include "model.hpp"

using namespace weft;

namespace {

constexpr const char* usage =
    "usage: llama [--type TYPE] [--adapter FOLDER] [--tokens N] [--temperature T] [--raw] [--ids] MODEL_FOLDER "
    "[PROMPT]\n"
    "       llama [--type TYPE] --adapter FOLDER --train TEXT_FILE [--steps N] [--length N] [--rank N] MODEL_FOLDER\n"
    "TYPE is float32, bfloat16, float16, 8bit or 4bit. With no prompt, it answers each line that you type.\n";

constexpr const char* system_message = "You are a helpful AI assistant named SmolLM, trained by Hugging Face";
constexpr const char* adapter_prefix = "base_model.model";  // PEFT's

struct Options {
  std::string type = "float32", adapter, text, folder;
  std::optional<std::string> prompt;
  Index tokens = 200, steps = 100, length = 128, rank = 8;
  double temperature = 0;
  bool is_raw = false, prints_ids = false;
};

using Ids = std::vector<std::int64_t>;

// SmolLM2's form of a conversation. A mark in the question stays text.
Ids as_question(const byte_pairs::Tokenizer& tokenizer, const std::string& question) {
  Ids ids;
  for (const std::string& turn : {"system\n" + std::string(system_message), "user\n" + question}) {
    ids.push_back(tokenizer.mark("<|im_start|>"));
    tokenizer.encode_plain(turn, ids);
    ids.push_back(tokenizer.mark("<|im_end|>"));
    tokenizer.encode_plain("\n", ids);
  }
  ids.push_back(tokenizer.mark("<|im_start|>"));
  tokenizer.encode_plain("assistant\n", ids);
  return ids;
}

// Prints each token as it comes.
template <class Model>
void answer(const Cpu& dev, const Model& model, const byte_pairs::Tokenizer& tokenizer, const std::string& prompt,
            const Options& options) {
  Ids ids = options.is_raw ? tokenizer.encode(prompt) : as_question(tokenizer, prompt);
  const Index room = model.config.context - std::ssize(ids);
  if (ids.empty() || room <= 0) {
    throw std::runtime_error("the prompt has " + std::to_string(ids.size()) + " tokens, and needs from 1 to " +
                             std::to_string(model.config.context - 1));
  }
  const auto print = [&](std::int64_t id) {
    std::cout << (options.prints_ids ? std::to_string(id) + " " : tokenizer.decode(id)) << std::flush;
  };
  for (std::size_t at = 0; options.is_raw && at < ids.size(); ++at) print(ids[at]);

  const Index end = std::ssize(ids) + std::min(options.tokens, room);
  llama::Cache<typename Model::value_type, Cpu> cache(dev, model.config, end);
  while (std::ssize(ids) < end) {
    const auto features = select(model(tensor(dev, std::span(ids).subspan(cache.length)), &cache), 0, -1);
    const auto scores =
        narrow(llama::Model::scores(model, features), 0, 0, std::min(tokenizer.size(), model.config.vocabulary));
    if (!all(isfinite(scores)).item()) throw std::runtime_error("the scores are not finite in " + options.type);
    ids.push_back(options.temperature == 0 ? argmax(scores, 0).item()
                                           : multinomial(softmax(scores / options.temperature, 0), 1).item());
    if (ids.back() == model.config.end_of_text) break;
    print(ids.back());
  }
  std::cout << std::endl;
}

// Each step predicts the tokens of one passage from those before them.
void train(const Cpu& dev, auto& model, const Ids& ids, const Options& options) {
  const Index length = std::min<Index>({options.length, std::ssize(ids) - 1, model.config.context});
  if (length < 1) throw std::runtime_error(options.text + " must have at least two tokens");
  const auto text = tensor(dev, ids);
  model.train();
  optim::AdamW optimizer(model, {.lr = 1e-3});
  double total = 0;
  for (Index step = 1; step <= options.steps; ++step) {
    const Index start = randint(dev, 0, std::ssize(ids) - length, {1}).item();
    Tape tape;
    const auto loss = cross_entropy(llama::Model::scores(model, model(narrow<0>(text, start, length))),
                                    narrow<0>(text, start + 1, length));
    if (!isfinite(loss).item()) throw std::runtime_error("the loss is not finite in " + options.type);
    auto gradients = tape.backward(loss);
    optim::clip_grad_norm(model, gradients, 1);
    optimizer.step(gradients);
    total += loss.item();
    if (step % 10 != 0 && step != options.steps) continue;
    std::cout << "step " << step << ": loss " << std::exchange(total, 0) / static_cast<double>((step - 1) % 10 + 1)
              << std::endl;
  }
  std::cout << "the tensors took at most " << dev.memory().peak_bytes / 1'000'000 << " MB\n";
}

template <class T>
void run(const Options& options, int bits = 0) {
  const Cpu dev({.seed = 1});
  const std::string tokens_path = options.folder + "/tokenizer.json",
                    weights_path = options.adapter + "/adapter_model.safetensors";
  const byte_pairs::Tokenizer tokenizer(datasets::read_text(tokens_path).value(), tokens_path);

  // Training goes on from the adapters that are there.
  const bool trains = !options.text.empty();
  const bool has_adapters = !options.adapter.empty() && (!trains || std::filesystem::exists(weights_path));
  const llama::Adapters adapters =
      has_adapters ? llama::read_adapters(options.adapter)
                   : llama::Adapters{trains ? options.rank : 0, 2.0 * static_cast<double>(options.rank)};
  auto model = llama::load<T>(dev, options.folder, adapters, bits);
  nn::train_only_adapters(model);
  if (has_adapters)
    io::load(weights_path, io::trainable(model), {.prefix = adapter_prefix, .convert_dtype = true}).check();

  if (trains) {
    const Ids ids = tokenizer.encode(datasets::read_text(options.text).value());
    std::filesystem::create_directories(options.adapter);
    if (!has_adapters) llama::write_adapters(options.adapter, adapters);
    train(dev, model, ids, options);
    io::save(weights_path, io::trainable(model), {.prefix = adapter_prefix}).check();
  } else if (options.prompt) {
    answer(dev, model, tokenizer, *options.prompt, options);
  } else {
    const char* invitation = isatty(STDIN_FILENO) != 0 ? "> " : "";
    for (std::string line; std::cout << invitation, std::getline(std::cin, line);) {
      if (line.ends_with('\r')) line.pop_back();
      if (!line.empty()) answer(dev, model, tokenizer, line, options);
    }
  }
}

bool parse_options(int argc, char** argv, Options& options) {
  const option known[] = {{"type", required_argument, nullptr, 'y'},
                          {"adapter", required_argument, nullptr, 'a'},
                          {"train", required_argument, nullptr, 'x'},
                          {"tokens", required_argument, nullptr, 'n'},
                          {"steps", required_argument, nullptr, 's'},
                          {"length", required_argument, nullptr, 'l'},
                          {"rank", required_argument, nullptr, 'k'},
                          {"temperature", required_argument, nullptr, 't'},
                          {"raw", no_argument, nullptr, 'r'},
                          {"ids", no_argument, nullptr, 'i'},
                          {}};
  for (int letter = 0; (letter = getopt_long(argc, argv, "", known, nullptr)) != -1;) {
    char* rest = nullptr;
    switch (letter) {
      case 'y': options.type = optarg; break;
      case 'a': options.adapter = optarg; break;
      case 'x': options.text = optarg; break;
      case 'n': options.tokens = std::strtol(optarg, &rest, 10); break;
      case 's': options.steps = std::strtol(optarg, &rest, 10); break;
      case 'l': options.length = std::strtol(optarg, &rest, 10); break;
      case 'k': options.rank = std::strtol(optarg, &rest, 10); break;
      case 't': options.temperature = std::strtod(optarg, &rest); break;
      case 'r': options.is_raw = true; break;
      case 'i': options.prints_ids = true; break;
      default: return false;
    }
    if (rest != nullptr && (rest == optarg || *rest != '\0')) return false;
  }
  const int words = argc - optind;
  if (words >= 1) options.folder = argv[optind];
  if (words == 2) options.prompt = argv[optind + 1];
  const bool has_numbers =
      options.tokens >= 0 && options.temperature >= 0 && options.steps > 0 && options.length > 0 && options.rank > 0;
  return has_numbers && (options.text.empty() ? words == 1 || words == 2 : words == 1 && !options.adapter.empty());
}

// False for a type that there is not.
bool run_as_asked(const Options& options) {
  const std::string& type = options.type;
  if (type == "bfloat16") return run<bfloat16>(options), true;
  if (type == "float16") return run<float16>(options), true;
  if (type != "float32" && type != "8bit" && type != "4bit") return false;
  return run<float>(options, type == "8bit" ? 8 : type == "4bit" ? 4 : 0), true;
}

}  // namespace

int main(int argc, char** argv) try {
  if (Options options; parse_options(argc, argv, options) && run_as_asked(options)) return 0;
  std::cerr << usage;
  return 2;
} catch (const std::exception& error) {
  std::cerr << "llama: " << error.what() << '\n';
  return 1;
}
