// A classifier was trained on upright pictures, and this device's camera lies on its side. The device learns from
// 200 of its own pictures. The convolutions stay in flash, and only the last layer is copied to RAM and trained.
#include "board.hpp"
#include "model.hpp"
#include "pretrained.hpp"
#include "samples.hpp"

using namespace weft;

namespace {

alignas(8) std::byte memory[56 * 1024];

constexpr Index batch = 4;
constexpr Index epochs = 8;

struct Samples {
  Tensor<Shape<dyn, 1, 14, 14>, std::uint8_t> pictures;
  Tensor<Shape<dyn>, std::int64_t> labels;

  Index size() const { return labels.numel(); }
  Samples batch_at(Index first) const { return {narrow<0>(pictures, first, batch), narrow<0>(labels, first, batch)}; }
};

std::size_t percent_right(const Built<Classifier>& model, const Samples& all) {
  std::int64_t right = 0;
  for (Index first = 0; first < all.size(); first += batch) {
    const auto [pictures, labels] = all.batch_at(first);
    right += sum(argmax<1>(model(pictures)) == labels).item();
  }
  return 100 * static_cast<std::size_t>(right) / static_cast<std::size_t>(all.size());
}

void adapt(const Built<Classifier>& model, const Samples& all) {
  nn::unfreeze(model.head);
  optim::SGD optimizer(model.head, {.lr = 0.01, .momentum = 0.9});
  optim::LinearLR schedule(optimizer, {.start_factor = 1, .end_factor = 0, .total_iters = epochs * all.size() / batch});
  for (Index epoch = 0; epoch < epochs; ++epoch) {
    for (Index first = 0; first < all.size(); first += batch) {
      const auto [pictures, labels] = all.batch_at(first);
      Tape tape;
      optimizer.step(tape.backward(cross_entropy(model(pictures), labels)));
      schedule.step();
    }
  }
}

// An error waits to be taken, and ops pass invalid tensors on until then.
bool failed() {
  const Status status = take_error();
  if (!status.ok()) board::print("error: ", status.message());
  return !status.ok();
}

}  // namespace

int main() {
  const Cpu dev({.arena = memory});
  const auto model = io::wrap_model(dev, Classifier{}, pretrained).value();
  const Samples lessons{io::wrap_tensor<std::uint8_t>(dev, samples, "lessons.pictures").value(),
                        io::wrap_tensor<std::int64_t>(dev, samples, "lessons.labels").value()};
  const Samples exam{io::wrap_tensor<std::uint8_t>(dev, samples, "exam.pictures").value(),
                     io::wrap_tensor<std::int64_t>(dev, samples, "exam.labels").value()};
  if (failed()) return 1;

  board::print("accuracy before: ", percent_right(model, exam), "%");
  adapt(model, lessons);
  board::print("accuracy after: ", percent_right(model, exam), "%");

  board::print("arena needed: ", dev.memory().needed_bytes, " bytes");
  if (const board::Usage usage = board::usage(); usage.flash_bytes != 0) {
    board::print("stack: ", usage.stack_bytes, " bytes; flash: ", usage.flash_bytes, " bytes");
  }
  return failed() ? 1 : 0;
}
