// The options of both programs.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <optional>
#include <string>
#include <string_view>

namespace fashion {

struct Options {
  std::string data = "/usr/share/datasets/fashion-mnist";
  int epochs = 5;
  std::uint64_t seed = 1;
  std::string folder;
  std::string device = "auto";
};

bool parse_number(std::string_view text, auto& number) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc{} && end == text.data() + text.size();
}

inline std::optional<Options> parse_options(int argc, char** argv) {
  Options options;
  for (int i = 1; i < argc; i += 2) {
    const std::string_view name = argv[i];
    const char* value = i + 1 < argc ? argv[i + 1] : "";
    if (name == "--data" && *value != '\0') {
      options.data = value;
    } else if (name == "--folder" && *value != '\0') {
      options.folder = value;
    } else if (name == "--device" && *value != '\0') {
      options.device = value;
    } else if (!(name == "--epochs" && parse_number(value, options.epochs) && options.epochs > 0) &&
               !(name == "--seed" && parse_number(value, options.seed))) {
      std::fprintf(stderr, "fashion_mnist: cannot use %s %s\n", argv[i], value);
      return std::nullopt;
    }
  }
  return options;
}

inline void print_usage(std::FILE* stream) {
  std::fprintf(
      stream,
      "usage: fashion_mnist [--data FOLDER] [--epochs N] [--seed N] [--folder FOLDER] [--device cpu|cuda|auto]\n"
      "The default data is %s, from Debian's dataset-fashion-mnist.\n",
      Options{}.data.c_str());
}

// Calls `train(options)`, and gives the program's exit status.
int run(int argc, char** argv, const auto& train) try {
  if (std::find(argv, argv + argc, std::string_view("--help")) != argv + argc) {
    print_usage(stdout);
    return 0;
  }
  const std::optional<Options> options = parse_options(argc, argv);
  if (!options) {
    print_usage(stderr);
    return 2;
  }
  train(*options);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "fashion_mnist: %s\n", error.what());
  return 1;
}

}  // namespace fashion
