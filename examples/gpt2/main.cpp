// Continues a prompt with a published GPT-2.
#include <getopt.h>
#include <unistd.h>

#include <cstdlib>
#include <iostream>

#include "model.hpp"
#include "tokenizer.hpp"

using namespace weft;

namespace {

constexpr const char* usage =
    "usage: gpt2 [--tokens N] [--temperature T] [--bits 8|4] [--no-cache] [--ids] MODEL_FOLDER [PROMPT]\n"
    "With no prompt, it continues each line that you type. The default temperature, 0, takes the likeliest token.\n";

struct Options {
  int tokens = 40;
  int bits = 32;
  double temperature = 0;
  bool cached = true;
  bool prints_ids = false;
};

struct Writer {
  // Prints the prompt, and then each token as it comes.
  void write(const std::string& prompt, const Options& options) const {
    std::vector<std::int64_t> ids = tokenizer.encode(prompt);
    if (std::ssize(ids) >= sizes.context) {
      throw std::runtime_error("the prompt has " + std::to_string(ids.size()) + " tokens, and the model's context is " +
                               std::to_string(sizes.context));
    }
    const auto print = [&](std::int64_t id) {
      std::cout << (options.prints_ids ? std::to_string(id) + " " : tokenizer.decode(id)) << std::flush;
    };
    for (const std::int64_t id : ids) print(id);
    if (ids.empty()) ids.push_back(end_of_text);

    gpt2::Cache cache(dev, sizes);
    for (int count = 0; count < options.tokens && std::ssize(ids) <= sizes.context; ++count) {
      const auto unseen = tensor(dev, std::span(ids).subspan(cache.length));
      const auto features = select<0>(model(unseen, options.cached ? &cache : nullptr), -1);
      const auto scores = narrow<0>(gpt2::Model::scores(model, features), 0, tokenizer.size());
      ids.push_back(options.temperature == 0 ? argmax<0>(scores).item()
                                             : multinomial(softmax<0>(scores / options.temperature), 1).item());
      if (ids.back() == end_of_text) break;
      print(ids.back());
    }
    std::cout << std::endl;
  }

  std::string folder;
  int bits;
  Cpu dev = {};
  gpt2::Sizes sizes = gpt2::read_sizes(folder);
  byte_pairs::Tokenizer tokenizer{datasets::read_text(folder + "/tokenizer.json").value(), folder + "/tokenizer.json"};
  std::int64_t end_of_text = tokenizer.mark("<|endoftext|>");
  Built<gpt2::Model> model = gpt2::load(dev, folder, sizes, bits);
};

bool parse_options(int argc, char** argv, Options& options) {
  const option known[] = {{"tokens", required_argument, nullptr, 'n'}, {"temperature", required_argument, nullptr, 't'},
                          {"bits", required_argument, nullptr, 'b'},   {"no-cache", no_argument, nullptr, 'c'},
                          {"ids", no_argument, nullptr, 'i'},          {}};
  for (int letter = 0; (letter = getopt_long(argc, argv, "", known, nullptr)) != -1;) {
    char* rest = nullptr;
    switch (letter) {
      case 'n': options.tokens = static_cast<int>(std::strtol(optarg, &rest, 10)); break;
      case 't': options.temperature = std::strtod(optarg, &rest); break;
      case 'b': options.bits = static_cast<int>(std::strtol(optarg, &rest, 10)); break;
      case 'c': options.cached = false; break;
      case 'i': options.prints_ids = true; break;
      default: return false;
    }
    if (rest != nullptr && (rest == optarg || *rest != '\0')) return false;
  }
  return options.tokens >= 0 && options.temperature >= 0 && (argc - optind == 1 || argc - optind == 2);
}

}  // namespace

int main(int argc, char** argv) try {
  Options options;
  if (!parse_options(argc, argv, options)) {
    std::cerr << usage;
    return 2;
  }
  const Writer writer{argv[optind], options.bits};
  if (optind + 1 < argc) {
    writer.write(argv[optind + 1], options);
    return 0;
  }
  const char* invitation = isatty(STDIN_FILENO) != 0 ? "> " : "";
  for (std::string line; std::cout << invitation, std::getline(std::cin, line);) {
    if (line.ends_with('\r')) line.pop_back();
    writer.write(line, options);
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << "gpt2: " << error.what() << '\n';
  return 1;
}
