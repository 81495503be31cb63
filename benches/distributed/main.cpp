// How resnet20 trains on the ranks that mpirun starts, each with one thread and a batch of 64, beside one rank alone.
// The two take turns, since a shared machine's speed drifts.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <thread>
#include <vector>

#include "resnet.hpp"

using namespace weft;

namespace {

constexpr Index batch = 64;

double seconds_each(int calls, const auto& call) {
  call();
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < calls; ++i) call();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / calls;
}

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

}  // namespace

int main() try {
  const distributed::ProcessGroup group;
  const Cpu dev({.seed = static_cast<std::uint64_t>(group.rank()), .threads = 1});
  auto shared = build(dev, bench::ResNet20{});
  auto own = build(dev, bench::ResNet20{});
  distributed::DataParallel parallel(group, shared);
  optim::AdamW shared_optimizer(shared, {.lr = 1e-3});
  optim::AdamW own_optimizer(own, {.lr = 1e-3});
  const auto x = randn<Shape<batch, 3, 32, 32>>(dev);
  const auto y = randint<Shape<batch>>(dev, 0, 10);

  const auto step_alone = [&] {
    Tape tape;
    own_optimizer.step(tape.backward(cross_entropy(own(x), y)));
  };
  const auto step_together = [&] {
    Tape tape;
    shared_optimizer.step(parallel.backward(tape, cross_entropy(shared(x), y), batch));
  };

  // Ranks that wait sleep, so rank 0 has the machine to itself when it is alone.
  std::vector<double> alone, apart, together, efficiency;
  for (int round = 0; round < 9; ++round) {
    auto pause = zeros<double>(dev, {1});
    if (group.rank() == 0) assign(pause, seconds_each(1, step_alone));
    distributed::broadcast(group, pause);
    if (group.rank() > 0) std::this_thread::sleep_for(std::chrono::duration<double>(5 * pause.item()));
    alone.push_back(group.rank() == 0 ? seconds_each(4, step_alone) : 0);
    distributed::barrier(group);
    together.push_back(seconds_each(4, step_together));
    apart.push_back(seconds_each(4, step_alone));
    efficiency.push_back(alone.back() / together.back());
  }

  const auto gradients = zeros(dev, {nn::parameter_count(shared)});
  const double exchange = seconds_each(200, [&] { distributed::all_reduce(group, gradients); });
  const double latency = seconds_each(2000, [&] { distributed::barrier(group); });
  if (group.rank() > 0) return 0;
  std::printf("a step on one rank alone: %.1f ms\n", 1e3 * median(alone));
  std::printf("on %d ranks that exchange nothing: %.1f ms\n", group.size(), 1e3 * median(apart));
  std::printf("on %d ranks together: %.1f ms, %.0f%% of %d times one rank's rate\n", group.size(),
              1e3 * median(together), 100 * median(efficiency), group.size());
  std::printf("all_reduce of its %td bytes: %.3f ms; barrier: %.1f us\n", 4 * gradients.numel(), 1e3 * exchange,
              1e6 * latency);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
