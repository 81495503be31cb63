// A learner publishes while a reader runs, and other threads capture on the same model. The reader must see each set
// of weights whole, and in order.
#include <atomic>
#include <cstdio>
#include <thread>
#include <weft/weft.hpp>

using namespace weft;

int main() {
  constexpr Index width = 16;
  constexpr int rounds = 500;
  const Cpu dev({.threads = 1});
  const auto model = build(dev, nn::Linear<width, width>{});
  const auto set = [&](int round) {
    assign(model.weight, round);
    assign(model.bias, round);
  };
  set(0);
  Prepared prepared = prepare([&](const auto& x) { return relu(model(x)); }, up_to(ones(dev, {8, width})));

  std::atomic<bool> sound = true;
  std::thread reader([&] {
    const std::vector<float> in(8 * width, 1);
    std::vector<float> out(in.size());
    float last = 0;
    for (std::size_t call = 0; sound && last != (width + 1) * rounds; ++call) {
      const std::size_t count = (1 + call % 8) * width;
      sound = prepared.run(std::span(in).first(count), std::span(out).first(count)) == ErrorCode::ok;
      sound = sound && out[0] >= last && static_cast<int>(out[0]) % (width + 1) == 0;
      last = out[0];
      for (std::size_t i = 0; i < count; ++i) sound = sound && out[i] == last;
    }
  });
  for (int round = 1; round <= rounds; ++round) {
    set(round);
    prepared.publish();
    if (round % 16 == 0) std::this_thread::yield();
  }
  reader.join();

  const auto forward = [&](const auto& x) { return sum(model(x)); };
  const auto shared = capture(forward);
  const auto infer = [&] {
    const Cpu own({.threads = 1});
    const auto mine = capture(forward);
    for (int call = 0; call < 200; ++call) {
      const auto x = zeros(own, {1 + call % 3, width});
      const auto wanted = static_cast<float>(x.numel() * rounds);
      if (mine(x).item() != wanted || shared(x).item() != wanted) sound = false;
    }
  };
  std::thread other(infer);
  infer();
  other.join();

  std::puts(sound ? "each thread saw whole weights" : "a thread saw wrong values");
  return sound ? 0 : 1;
}
