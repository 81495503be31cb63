// A run that goes from the desktop to a board and back, in checkpoints. The desktop's build is an ordinary one.
//   state start; then the board's build; then state finish
#include "expect.hpp"
#include "host_file.hpp"

using namespace weft;

namespace {

using Net =
    nn::Sequential<nn::Conv1d<1, 3, 3>, nn::ReLU, nn::BatchNorm1d<3>, nn::Flatten, nn::Dropout, nn::Linear<12, 2>>;
using Bytes = std::array<std::byte, 6000>;

alignas(8) std::byte memory[3][1 << 17];

struct Run {
  Cpu dev;
  Built<Net> model = build(dev, Net{});
  optim::AdamW<> optimizer{model, {.lr = 0.01}};
  optim::StepLR schedule{optimizer, {.step_size = 7, .gamma = 0.5}};
  Index steps = 0;  // as wide as the processor

  // Each number starts from other weights.
  explicit Run(std::size_t number) : dev({.seed = number, .threads = 1, .arena = memory[number]}) {}

  void train(int count) {
    for (; count > 0; --count, ++steps) {
      const auto x = randn<Shape<8, 1, 6>>(dev);
      Tape tape;
      optimizer.step(tape.backward(mse_loss(model(x), narrow<1>(squeeze<1>(x), 0, 2))));
      schedule.step();
    }
  }

  Status save(const io::Destination& to) const {
    return io::save_checkpoint(to, model, optimizer, schedule, dev, io::named("steps", steps));
  }

  Status load(const io::Source& from) {
    return io::load_checkpoint(from, model, optimizer, schedule, dev, io::named("steps", steps));
  }

  Bytes saved() const {
    Bytes bytes{};
    expect_ok(save(bytes));
    return bytes;
  }
};

}  // namespace

#ifdef __arm__

int main() {
  Bytes received{};
  const std::size_t size = HostFile("from_desktop", HostFile::reading).read(received);
  Run run(1);
  run.train(2);

  const Bytes own = run.saved();
  for (std::size_t at = 0; at < size && failures == 0; at += at < 16 || at + 16 > size ? 1 : 7) {
    const auto bit = static_cast<std::byte>(1 << at % 8);
    received[at] ^= bit;
    expect(!run.load(std::span(received.data(), size)).ok(), "damaged bytes are an error");
    received[at] ^= bit;
    expect(!run.load(std::span(received.data(), at)).ok(), "short bytes are an error");
  }
  expect(run.saved() == own, "those errors change nothing");

  expect_ok(run.load(received));
  expect(size > 0 && run.saved() == received, "the board saves the very bytes that the desktop did");

  Run by_pieces(2);
  expect_ok(by_pieces.load([&](std::size_t offset, std::span<std::byte> into) {
    if (offset + into.size() > size) return false;
    for (std::byte& each : into) each = received[offset++];
    return true;
  }));
  expect(by_pieces.saved() == received, "a callback loads the same");

  run.train(10);
  const HostFile file("from_board", HostFile::writing);
  std::byte page[256];
  int short_pages = 0;
  const auto write_page = [&](std::span<const std::byte> piece) {
    expect(short_pages == 0 && piece.size() <= sizeof page, "each piece but the last is one page");
    short_pages += piece.size() < sizeof page ? 1 : 0;
    return file.write(piece);
  };
  expect_ok(run.save({write_page, page}));
  board::print("a checkpoint of ", size, " bytes; flash ", board::usage().flash_bytes);
  return outcome();
}

#else

int main(int count, char** arguments) {
  Run stayed(0);
  stayed.train(10);
  if (count == 2 && std::string_view(arguments[1]) == "start") {
    expect_ok(stayed.save("from_desktop"));
    return outcome();
  }

  Run returned(1);
  expect_ok(returned.load("from_board"));
  expect(returned.steps == 20, "the board has trained on");
  stayed.train(15);
  returned.train(5);
  expect(returned.optimizer.lr() == stayed.optimizer.lr(), "the schedule has gone on");
  expect(rand(returned.dev, {4}).to_vector() == rand(stayed.dev, {4}).to_vector(), "the random stream has gone on");
  const auto compare = [](std::string_view, const auto& a, const auto& b) {
    expect(allclose(cast<float>(a), cast<float>(b), {.atol = 1e-5}), "the run ends as one that stayed on the desktop");
  };
  nn::for_each_parameter(returned.model, stayed.model, compare);
  nn::for_each_buffer(returned.model, stayed.model, compare);
  return outcome();
}

#endif
