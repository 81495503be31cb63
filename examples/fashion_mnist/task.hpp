// The network, its data and its objective.
#pragma once

#include <stdexcept>
#include <weft/weft.hpp>

namespace fashion {

using namespace weft;

struct Network {
  nn::Conv2d<1, 32, 3, 1, 1> first;
  nn::Conv2d<32, 64, 3, 1, 1> second;
  nn::Sequential<nn::Flatten, nn::Linear<64 * 7 * 7, 128>, nn::ReLU, nn::Linear<128, 10>> head;
  WEFT_MODULE(Network, first, second, head);

  // Bytes [n, 1, 28, 28] to scores [n, 10]
  static auto forward(auto& self, const auto& pixels) {
    const auto images = (cast<float>(pixels) - 72.9) / 90;  // the training images' mean and standard deviation
    const auto features = max_pool2d(relu(self.first(images)), 2);
    return self.head(max_pool2d(relu(self.second(features)), 2));
  }
};

// Bytes [1, 28, 28] and their labels. `part` is "train" or "t10k".
inline auto read_images(const std::string& folder, const std::string& part) {
  const std::string images = folder + "/" + part + "-images-idx3-ubyte.gz";
  const std::string labels = folder + "/" + part + "-labels-idx1-ubyte.gz";
  const auto samples = datasets::from_idx<Shape<1, 28, 28>>(images, labels).value();
  for (const int label : datasets::read_idx(labels).value().to_vector()) {
    if (label >= 10) throw std::runtime_error(labels + ": it has the label " + std::to_string(label));
  }
  return samples;
}

auto loss_and_accuracy(const auto& scores, const auto& labels) {
  return std::tuple(cross_entropy(scores, labels), training::Metric{"accuracy", training::accuracy(scores, labels)});
}

}  // namespace fashion
