// Trains a convolutional network on Fashion-MNIST, and prints its accuracy on the test images.
#include <algorithm>
#include <charconv>
#include <cstdio>
#include <optional>
#include <stdexcept>
#include <string_view>
#include <weft/weft.hpp>

using namespace weft;

namespace {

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

struct Options {
  std::string data = "/usr/share/datasets/fashion-mnist";
  int epochs = 5;
  std::uint64_t seed = 1;
  std::string folder;
  std::string device = "auto";
};

// Bytes [1, 28, 28] and their labels. `part` is "train" or "t10k".
auto read_images(const Options& options, const std::string& part) {
  const std::string images = options.data + "/" + part + "-images-idx3-ubyte.gz";
  const std::string labels = options.data + "/" + part + "-labels-idx1-ubyte.gz";
  const auto samples = datasets::from_idx<Shape<1, 28, 28>>(images, labels).value();
  for (const int label : datasets::read_idx(labels).value().to_vector()) {
    if (label >= 10) throw std::runtime_error(labels + ": it has the label " + std::to_string(label));
  }
  return samples;
}

void train(const auto& dev, const Options& options) {
  datasets::DataLoader batches(dev, read_images(options, "train"),
                               {.batch_size = 64, .shuffle = true, .seed = options.seed});
  datasets::DataLoader test_batches(dev, read_images(options, "t10k"), {.batch_size = 250});
  auto model = build(dev, Network{});
  optim::AdamW optimizer(model, {.lr = 2e-3});
  optim::LinearLR schedule(optimizer,
                           {.start_factor = 1, .end_factor = 0, .total_iters = options.epochs * batches.size()});
  std::printf("%td images, %td parameters\n", batches.dataset().size(), nn::parameter_count(model));

  const auto objective = [&](const auto& images, const auto& labels) {
    const auto scores = model(images);
    return std::tuple(cross_entropy(scores, labels), training::Metric{"accuracy", training::accuracy(scores, labels)});
  };
  const training::FitOptions plan{.epochs = options.epochs,
                                  .folder = options.folder,
                                  .resume = !options.folder.empty(),
                                  .stop_on_interrupt = true,
                                  .unit = "images"};
  const training::Run run = training::fit(model, optimizer, batches, objective, plan, training::each_step(schedule),
                                          training::validate_on(test_batches))
                                .value();
  if (!run.interrupted) std::printf("test accuracy %.1f%%\n", 100 * run.history["accuracy/validation"].back().value);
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

void print_usage(std::FILE* stream) {
  std::fprintf(
      stream,
      "usage: fashion_mnist [--data FOLDER] [--epochs N] [--seed N] [--folder FOLDER] [--device cpu|cuda|auto]\n"
      "The default data is %s, from Debian's dataset-fashion-mnist.\n",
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
  with_device(options->device, [&](const auto& dev) { train(dev, *options); }, {.seed = options->seed});
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "fashion_mnist: %s\n", error.what());
  return 1;
}
