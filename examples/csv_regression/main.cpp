// Learns to predict one column of a CSV file from the others, and stops when that no longer gets better.
#include <cstdio>
#include <cstdlib>
#include <weft/weft.hpp>

#include "model.hpp"

using namespace weft;

int main(int argc, char** argv) try {
  const int epochs = argc > 3 ? std::atoi(argv[3]) : 200;
  if (argc < 3 || argc > 4 || epochs < 1) {
    std::fputs("usage: csv_regression CSV_FILE TARGET_COLUMN [EPOCHS]\n", stderr);
    return 2;
  }
  const auto rows = datasets::from_csv(argv[1], {argv[2]}).value();
  if (rows.size() < 10) {
    std::fprintf(stderr, "csv_regression: %s has %td rows, and needs 10\n", argv[1], rows.size());
    return 1;
  }
  const auto [seen, held_out] = datasets::random_split(rows, {0.8, 0.2});

  const Cpu dev({.seed = 1});
  const auto [inputs, targets] = datasets::DataLoader(dev, seen, {.batch_size = seen.size()}).next();
  const Index columns = inputs.size(1);
  auto model = build(dev, Regressor{Scale::of(columns), Scale::of(1), nn::Linear(columns, 64)});
  Scale::measure(model.in, inputs);
  Scale::measure(model.out, targets);

  datasets::DataLoader batches(dev, seen, {.batch_size = 32, .shuffle = true});
  datasets::DataLoader validation(dev, held_out, {.batch_size = 256});
  optim::AdamW optimizer(model, {.lr = 3e-3});
  optim::ReduceLROnPlateau schedule(optimizer, {.factor = 0.3, .patience = 5});
  const auto objective = [&](const auto& x, const auto& y) {
    const auto error = model(x) - y;
    return std::tuple(mean(square(error / model.out.spread)), training::Metric{"error", mean(abs(error))});
  };
  const training::Run run = training::fit(model, optimizer, batches, objective,
                                          {.epochs = epochs, .minimize = "error", .patience = 15, .restore_best = true},
                                          training::validate_on(validation), training::each_validation(schedule))
                                .value();

  io::save("regressor.safetensors", model).check();
  training::write_svg("regressor.svg", run.history, {.title = argv[2]}).check();
  std::printf("mean absolute error %.4g on %td held-out rows; the column's standard deviation is %.4g\n", run.best,
              held_out.size(), model.out.spread.item());
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "csv_regression: %s\n", error.what());
  return 1;
}
