// Makes the two files of ../data from Fashion-MNIST: the pretrained weights, and the device's own pictures.
#include <cstdio>
#include <string>

#include "../model.hpp"

using namespace weft;

namespace {

struct Samples {
  Tensor<Shape<dyn, 1, 14, 14>, std::uint8_t> pictures;
  Tensor<Shape<dyn>, std::int64_t> labels;

  Samples rows(Index first, Index count) const {
    return {narrow<0>(pictures, first, count), narrow<0>(labels, first, count)};
  }

  Samples on_their_side() const { return {flip(transpose(pictures), 2), labels}; }
};

// At half the size. `stem` ends in "train" or "t10k".
Samples read_samples(const std::string& stem) {
  const auto large = cast<float>(datasets::read_idx(stem + "-images-idx3-ubyte.gz").value());
  return {cast<std::uint8_t>(round(avg_pool2d(reshape(large, {-1, 1, 28, 28}), 2))),
          cast<std::int64_t>(datasets::read_idx(stem + "-labels-idx1-ubyte.gz").value())};
}

Built<Classifier> pretrain(const Samples& all) {
  constexpr Index batch = 100;
  const Index batches = all.labels.numel() / batch;
  const Index steps = 4 * batches;
  auto model = build(Classifier{});
  optim::AdamW optimizer(model, {.lr = 1e-2});
  optim::LinearLR schedule(optimizer, {.start_factor = 1, .end_factor = 0, .total_iters = steps});
  for (Index step = 0; step < steps; ++step) {
    const auto [pictures, labels] = all.rows(step % batches * batch, batch);
    Tape tape;
    optimizer.step(tape.backward(cross_entropy(model(pictures), labels)));
    schedule.step();
  }
  return model;
}

}  // namespace

int main(int count, char** arguments) try {
  if (count != 3) {
    std::fputs("usage: embedded_prepare FASHION_MNIST_FOLDER OUTPUT_FOLDER\n", stderr);
    return 2;
  }
  const std::string from = arguments[1], to = arguments[2];
  const Samples test = read_samples(from + "/t10k");
  const auto model = pretrain(read_samples(from + "/train"));
  const float accuracy = mean(cast<float>(argmax<1>(model(test.pictures)) == test.labels)).item();
  std::printf("accuracy on upright pictures: %.1f%%\n", 100.0 * accuracy);
  io::save(to + "/pretrained.safetensors", model).check();

  const Samples lessons = test.rows(0, 200).on_their_side(), exam = test.rows(200, 200).on_their_side();
  io::save(to + "/samples.safetensors",
           std::tuple(io::named("lessons.pictures", lessons.pictures), io::named("lessons.labels", lessons.labels),
                      io::named("exam.pictures", exam.pictures), io::named("exam.labels", exam.labels)))
      .check();
} catch (const Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
