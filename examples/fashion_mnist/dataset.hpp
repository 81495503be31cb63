// Reads Fashion-MNIST from its gzipped IDX files.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

struct Dataset {
  static constexpr int side = 28;
  static constexpr int classes = 10;

  std::vector<std::uint8_t> pixels;  // [images, side, side]
  std::vector<std::uint8_t> labels;  // [images], each below `classes`
};

// `part` is "train" or "t10k". Throws std::runtime_error, naming the file, if one is missing or damaged.
Dataset read_dataset(const std::string& folder, const std::string& part);
