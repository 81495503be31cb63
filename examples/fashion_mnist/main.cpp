// Trains a convolutional network on Fashion-MNIST, and prints its accuracy on the test images.
#include "command_line.hpp"
#include "task.hpp"

using namespace weft;
using namespace fashion;

namespace {

void train(const auto& dev, const Options& options) {
  datasets::DataLoader batches(dev, read_images(options.data, "train"),
                               {.batch_size = 64, .shuffle = true, .seed = options.seed});
  datasets::DataLoader test_batches(dev, read_images(options.data, "t10k"), {.batch_size = 250});
  auto model = build(dev, Network{});
  optim::AdamW optimizer(model, {.lr = 2e-3});
  optim::LinearLR schedule(optimizer,
                           {.start_factor = 1, .end_factor = 0, .total_iters = options.epochs * batches.size()});
  std::printf("%td images, %td parameters\n", batches.dataset().size(), nn::parameter_count(model));

  const auto objective = [&](const auto& images, const auto& labels) {
    return loss_and_accuracy(model(images), labels);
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

}  // namespace

int main(int argc, char** argv) {
  return run(argc, argv, [](const Options& options) {
    with_device(options.device, [&](const auto& dev) { train(dev, options); }, {.seed = options.seed});
  });
}
