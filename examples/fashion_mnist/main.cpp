// Trains a convolutional network on Fashion-MNIST, and prints its accuracy on the test images.
#include <algorithm>
#include <charconv>
#include <cstdio>
#include <numeric>
#include <optional>
#include <random>
#include <span>
#include <string_view>
#include <weft/weft.hpp>

#include "dataset.hpp"
#include "progress.hpp"

using namespace weft;

namespace {

struct Network {
  nn::Conv2d<1, 32, 3, 1, 1> first;
  nn::Conv2d<32, 64, 3, 1, 1> second;
  nn::Sequential<nn::Flatten, nn::Linear<64 * 7 * 7, 128>, nn::ReLU, nn::Linear<128, Dataset::classes>> head;
  WEFT_MODULE(Network, first, second, head);

  // [n, 1, 28, 28] to [n, 10]
  static auto forward(auto& self, const auto& images) {
    const auto features = max_pool2d(relu(self.first(images)), 2);
    return self.head(max_pool2d(relu(self.second(features)), 2));
  }
};

constexpr std::size_t batch_size = 64;
constexpr double first_rate = 2e-3;

struct Options {
  std::string data = "/usr/share/datasets/fashion-mnist";
  int epochs = 5;
  std::uint64_t seed = 1;
};

struct Batch {
  Tensor<Shape<dyn, 1, Dataset::side, Dataset::side>> images;
  Tensor<Shape<dyn>, std::int64_t> labels;
};

Batch make_batch(const Cpu& dev, const Dataset& data, std::span<const std::size_t> chosen) {
  constexpr float mean = 72.9F;  // of the training images' pixels
  constexpr float deviation = 90.0F;
  constexpr std::size_t area = Dataset::side * Dataset::side;
  std::vector<std::uint8_t> pixels;
  std::vector<std::int64_t> labels;
  for (const std::size_t image : chosen) {
    const auto own = std::span(data.pixels).subspan(image * area, area);
    pixels.insert(pixels.end(), own.begin(), own.end());
    labels.push_back(data.labels[image]);
  }
  const auto images = tensor<float>(dev, pixels, {chosen.size(), 1, Dataset::side, Dataset::side});
  return {(images - mean) / deviation, tensor(dev, labels)};
}

// Calls `action(batch)` until every image has had its turn, in an order drawn from `shuffler` if there is one.
void for_each_batch(const Cpu& dev, const Dataset& data, std::mt19937_64* shuffler, const auto& action) {
  std::vector<std::size_t> order(data.labels.size());
  std::iota(order.begin(), order.end(), 0);
  if (shuffler != nullptr) std::shuffle(order.begin(), order.end(), *shuffler);
  for (std::size_t first = 0; first < order.size(); first += batch_size) {
    action(make_batch(dev, data, std::span(order).subspan(first, std::min(batch_size, order.size() - first))));
  }
}

void train(const Cpu& dev, Built<Network>& model, const Dataset& data, const Options& options) {
  optim::AdamW optimizer(model, {.lr = first_rate});
  std::mt19937_64 shuffler(options.seed);
  const double all_images = static_cast<double>(data.labels.size()) * options.epochs;
  double seen = 0;
  for (int epoch = 1; epoch <= options.epochs; ++epoch) {
    Progress progress(epoch, options.epochs, data.labels.size());
    for_each_batch(dev, data, &shuffler, [&](const Batch& batch) {
      optimizer.set_lr(first_rate * (1 - seen / all_images));
      Tape tape;
      const auto loss = cross_entropy(model(batch.images), batch.labels);
      optimizer.step(tape.backward(loss));
      seen += batch.labels.size(0);
      progress.add(batch.labels.size(0), loss.item());
    });
  }
}

double accuracy(const Cpu& dev, const Built<Network>& model, const Dataset& data) {
  double right = 0;
  for_each_batch(dev, data, nullptr, [&](const Batch& batch) {
    right += sum(cast<float>(argmax<1>(model(batch.images)) == batch.labels)).item();
  });
  return right / static_cast<double>(data.labels.size());
}

bool parse_number(std::string_view text, auto& number) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc{} && end == text.data() + text.size();
}

std::optional<Options> parse_options(int argc, char** argv) {
  Options options;
  for (int i = 1; i < argc; i += 2) {
    const std::string_view name = argv[i];
    const char* value = i + 1 < argc ? argv[i + 1] : "";
    if (name == "--data" && *value != '\0') {
      options.data = value;
    } else if (!(name == "--epochs" && parse_number(value, options.epochs) && options.epochs > 0) &&
               !(name == "--seed" && parse_number(value, options.seed))) {
      std::fprintf(stderr, "fashion_mnist: cannot use %s %s\n", argv[i], value);
      return std::nullopt;
    }
  }
  return options;
}

void print_usage(std::FILE* stream) {
  std::fprintf(stream,
               "usage: fashion_mnist [--data FOLDER] [--epochs N] [--seed N]\n"
               "The default folder is %s, from Debian's dataset-fashion-mnist.\n",
               Options{}.data.c_str());
}

}  // namespace

int main(int argc, char** argv) try {
  if (std::find(argv, argv + argc, std::string_view("--help")) != argv + argc) {
    print_usage(stdout);
    return 0;
  }
  const std::optional<Options> options = parse_options(argc, argv);
  if (!options) {
    print_usage(stderr);
    return 2;
  }
  const Dataset training_set = read_dataset(options->data, "train");
  const Dataset test_set = read_dataset(options->data, "t10k");

  const Cpu dev({.seed = options->seed});
  auto model = build(dev, Network{});
  std::printf("%zu images, %td parameters, %d threads\n", training_set.labels.size(), nn::parameter_count(model),
              dev.threads());
  train(dev, model, training_set, *options);
  model.eval();
  std::printf("test accuracy %.1f%%\n", 100 * accuracy(dev, model, test_set));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "fashion_mnist: %s\n", error.what());
  return 1;
}
