// Measures a keyword spotter on whole numbers. The linker holds it to its RAM and flash.
#include "expect.hpp"
#include "spoken.hpp"
#include "spotter/model.hpp"
#include "spotter/weights.hpp"

using namespace weft;

alignas(8) static std::byte memory[24'000];

int main() {
  const Cpu dev({.arena = memory});
  const auto model = io::wrap_model(dev, Keywords{}, Keywords_weights).value();
  const auto sound = wrap<Shape<1, 1, 49, 10>>(dev, spoken);
  const std::uint64_t before = board::instructions();
  const auto scores = model(sound);
  const auto instructions = static_cast<std::size_t>(board::instructions() - before);

  const board::Usage usage = board::usage();
  const std::size_t arena = dev.memory().needed_bytes;
  board::print("instructions ", instructions, ", flash ", usage.flash_bytes, ", arena ", arena, ", stack ",
               usage.stack_bytes, ", RAM ", arena + usage.stack_bytes + usage.static_bytes - sizeof memory);
  expect(scores.valid() && __builtin_memcmp(scores.data(), heard, sizeof heard) == 0,
         "the scores have the desktop's bits");
  expect(instructions <= 5'500'000, "a call takes at most 5.5 million instructions");
  return outcome();
}
