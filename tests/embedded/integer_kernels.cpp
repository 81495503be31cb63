// The integer kernels of a core with no vectors, and weights in blocks that lie in its flash.
#include <cstring>

#include "../kernels/integer_cases.hpp"
#include "expect.hpp"

using namespace weft;

alignas(8) static std::byte memory[400'000];

int main() {
  const Cpu dev({.seed = 1, .arena = memory});
  for (unsigned seed = 0; seed < 100; ++seed) {
    const test::IntegerCase each(dev, seed);
    expect(each.layer_holds() && each.pools_hold(), "integer layers and poolings are exact");
  }

  using Net = nn::Sequential<nn::Conv1d<8, 32, 4>, nn::Flatten, nn::Linear<64, 48>>;
  const auto plain = build(dev, Net{});
  const auto x = randn<Shape<1, 8, 5>>(dev);
  alignas(8) static std::byte file[4000];
  std::size_t size = 0;
  const auto write = [&](std::span<const std::byte> piece) {
    std::memcpy(file + std::exchange(size, size + piece.size()), piece.data(), piece.size());
    return true;
  };
  io::save(write, quantize(plain, {.bits = 4})).check();
  const std::size_t before = dev.memory().used_bytes;
  const auto small = io::wrap_model(dev, Net{}, std::span(file, size), {}, {.bits = 4}).value();
  expect(dev.memory().used_bytes - before < 2000, "the blocks stay in the file");
  expect((vector_norm(small(x) - plain(x)) / vector_norm(plain(x))).item() < 0.15F, "the small model answers");
  return outcome();
}
