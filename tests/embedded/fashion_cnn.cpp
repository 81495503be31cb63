// Trains a CNN from scratch on Fashion-MNIST within 128,000 bytes of RAM. The desktop makes a whole pass in the
// board's arena, and notes its first losses. The board then repeats those steps.
#include "expect.hpp"
#include "host_file.hpp"

using namespace weft;

namespace {

using Cnn = nn::Sequential<nn::Conv2d<1, 6, 3>, nn::MaxPool2d<2>, nn::ReLU, nn::Conv2d<6, 10, 3>, nn::MaxPool2d<2>,
                           nn::ReLU, nn::Flatten, nn::Linear<250, 10>>;

constexpr Index batch = 1;
constexpr Index training_steps = 60'000 / batch;

alignas(8) std::byte memory[119'000];  // leaves the 8 KB of stack that the manual asks for

class Batches {
 public:
  Batches(const char* images, const char* labels)
      : images_(images, HostFile::reading), labels_(labels, HostFile::reading) {
    std::byte header[16];
    expect(images_.read(header) == 16 && labels_.read({header, 8}) == 8, "the data set is there");
  }

  auto next(const Cpu& dev) const {
    const auto pixels = empty<Shape<batch, 1, 28, 28>, std::uint8_t>(dev);
    const auto classes = empty<Shape<batch>, std::uint8_t>(dev);
    fill(pixels, images_);
    fill(classes, labels_);
    return std::pair(cast<float>(pixels) / 90 - 0.8, cast<std::int64_t>(classes));
  }

 private:
  static void fill(const auto& x, const HostFile& file) {
    const std::span bytes(x.mutable_data(), static_cast<std::size_t>(x.numel()));
    expect(file.read(std::as_writable_bytes(bytes)) == bytes.size(), "the data set is whole");
  }

  HostFile images_, labels_;
};

struct Trainer {
  Cpu dev{{.seed = 1, .arena = memory}};
  Built<Cnn> model = build(dev, Cnn{});
  optim::Adam<> optimizer{model, {.lr = 2e-3}};
  optim::LinearLR schedule{optimizer, {.start_factor = 1, .end_factor = 0, .total_iters = training_steps}};
  Batches batches{"train-images", "train-labels"};

  float step() {
    const auto [x, labels] = batches.next(dev);
    Tape tape;
    const auto loss = cross_entropy(model(x), labels);
    optimizer.step(tape.backward(loss));
    schedule.step();
    return loss.item();
  }
};

struct Notes {
  float losses[100];
  std::uint32_t needed_bytes;
};

}  // namespace

int main() {
  Trainer trainer;
  Notes own{};
  const std::uint64_t before = board::instructions();
  for (float& loss : own.losses) loss = trainer.step();
  own.needed_bytes = trainer.dev.memory().needed_bytes;

#ifdef __arm__
  const board::Usage usage = board::usage();
  board::print("instructions ", (board::instructions() - before) / std::size(own.losses), ", flash ", usage.flash_bytes,
               ", peak ", trainer.dev.memory().peak_bytes, ", arena ", own.needed_bytes, ", stack ", usage.stack_bytes,
               ", RAM ", own.needed_bytes + usage.stack_bytes + usage.static_bytes - sizeof memory);
  expect(usage.stack_bytes <= 8000, "a step takes the stack that the manual states");
  Notes desktop{};
  expect(HostFile("notes", HostFile::reading).read(std::as_writable_bytes(std::span(&desktop, 1))) == sizeof desktop,
         "the desktop has run");
  for (std::size_t i = 0; i < std::size(own.losses); ++i) {
    if (!expect(__builtin_fabsf(own.losses[i] - desktop.losses[i]) < 1e-3F, "each loss is the desktop's")) break;
  }
  expect(own.needed_bytes <= desktop.needed_bytes && desktop.needed_bytes <= own.needed_bytes / 10 * 11,
         "the desktop's arena is at most a tenth above the board's");
#else
  static_cast<void>(before);
  expect(HostFile("notes", HostFile::writing).write(std::as_bytes(std::span(&own, 1))), "the notes are written");
  for (auto step = static_cast<Index>(std::size(own.losses)); step < training_steps && failures == 0; ++step) {
    trainer.step();
  }
  const Batches test("t10k-images", "t10k-labels");
  std::size_t right = 0;
  for (Index step = 0; step < 10'000 / batch && failures == 0; ++step) {
    const auto [x, labels] = test.next(trainer.dev);
    right += static_cast<std::size_t>(sum(argmax<1>(trainer.model(x)) == labels).item());
  }
  board::print(right, " of 10000 test images are right, in an arena of ", trainer.dev.memory().needed_bytes);
  expect(right >= 8500, "the accuracy is 85% or more");
#endif
  return outcome();
}
