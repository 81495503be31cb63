// main.cpp on any number of processes: mpirun -n 2 fashion_mnist_distributed
#include "command_line.hpp"
#include "task.hpp"

using namespace weft;
using namespace fashion;

namespace {

void train(const auto& dev, const distributed::ProcessGroup& group, const Options& options) {
  datasets::DataLoader batches(dev, read_images(options.data, "train"),
                               group.shard({.batch_size = 64, .shuffle = true, .seed = options.seed}));
  datasets::DataLoader test_batches(dev, read_images(options.data, "t10k"), group.shard({.batch_size = 250}));
  auto model = build(dev, Network{});
  distributed::DataParallel parallel(group, model);
  optim::AdamW optimizer(model, {.lr = 2e-3});
  optim::LinearLR schedule(optimizer,
                           {.start_factor = 1, .end_factor = 0, .total_iters = options.epochs * batches.size()});
  if (group.rank() == 0)
    std::printf("%d rank%s, %td images\n", group.size(), group.size() > 1 ? "s" : "", batches.dataset().size());

  const auto objective = [&](const auto& images, const auto& labels) {
    return loss_and_accuracy(model(images), labels);
  };
  const training::FitOptions plan{
      .epochs = options.epochs, .folder = options.folder, .resume = !options.folder.empty(), .unit = "images"};
  const training::Run run = training::fit(model, optimizer, batches, objective, plan, parallel,
                                          training::each_step(schedule), training::validate_on(test_batches))
                                .value();
  if (group.rank() == 0) std::printf("test accuracy %.1f%%\n", 100 * run.history["accuracy/validation"].back().value);
}

}  // namespace

int main(int argc, char** argv) {
  return run(argc, argv, [](const Options& options) {
    const distributed::ProcessGroup group;
    with_device(options.device, [&](const auto& dev) { train(dev, group, options); },
                {.seed = options.seed, .threads = group.threads(), .index = group.local_rank()});
  });
}
