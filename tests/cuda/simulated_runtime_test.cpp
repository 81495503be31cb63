// What only the simulator can see of the runtime: when it waits, what it asks the driver for, and a machine with no
// GPU.
#include <cstdlib>
#include <random>

#include "cuda/allocator.hpp"
#include "cuda/simulator/simulator.hpp"
#include "support.hpp"
#include "weft/weft.hpp"

namespace weft::test { namespace {

TEST(Runtime, AWarmStepNeitherWaitsNorAllocates) {
  const Cuda gpu;
  const auto model = build(gpu, nn::Sequential<nn::Linear<4, 8>, nn::ReLU, nn::Dropout, nn::Linear<8, 3>>{});
  optim::AdamW optimizer(model);
  optim::GradScaler scaler(gpu);
  const auto step = [&] {
    const auto x = to(gpu, ones<Shape<2, 4>>());
    Tape tape;
    Gradients gradients =
        tape.backward(scaler.scale(cross_entropy(autocast<float16>(model)(x), tensor<std::int64_t>(gpu, {0, 2}))));
    scaler.unscale(gradients);
    optim::clip_grad_norm(model, gradients, 1);
    scaler.step(optimizer, gradients);
    scaler.update();
    optimizer.set_lr(optimizer.lr() / 2);
  };
  step();
  const simulator::Counts before = simulator::counts();
  step();
  EXPECT_GT(simulator::counts().launches, before.launches);
  EXPECT_EQ(simulator::counts().synchronizations, before.synchronizations);
  EXPECT_EQ(simulator::counts().allocations, before.allocations);
  gpu.synchronize();
}

TEST(Runtime, GivesTheCacheBackBeforeItGivesUp) {
  constexpr Index mebibyte = 1 << 20;
  const Cuda gpu;
  simulator::set_memory_limit(100 * mebibyte);
  empty<std::uint8_t>(gpu, {60 * mebibyte});
  EXPECT_GE(gpu.memory().cached_bytes, 60U * mebibyte);
  const auto larger = empty<std::uint8_t>(gpu, {70 * mebibyte});
  EXPECT_LT(gpu.memory().cached_bytes, 4U * mebibyte);
  EXPECT_FAILS("empty: out of memory on GPU 0: asked for 41943040 bytes with 73400832 in use",
               empty<std::uint8_t>(gpu, {40 * mebibyte}));
  simulator::set_memory_limit(1024 * mebibyte);
}

TEST(Runtime, StartsWithNoGpu) {
  simulator::set_device_count(0);
  EXPECT_EQ(Cuda::device_count(), 0);
  EXPECT_FAILS("Cuda: there is no GPU", Cuda());
  EXPECT_TRUE(with_best_device([](auto device) { return std::is_same_v<decltype(device), Cpu>; }));
  simulator::set_device_count(2);
}

TEST(Allocator, BlocksNeverOverlapAndAllComeBack) {
  detail::gpu::Allocator allocator(0, true);
  std::mt19937 random(1);
  std::map<std::byte*, std::size_t> live;
  for (int turn = 0; turn < 3000; ++turn) {
    if (live.size() > random() % 64) {
      const auto chosen = std::next(live.begin(), static_cast<long>(random() % live.size()));
      allocator.release(chosen->first);
      live.erase(chosen);
      continue;
    }
    const std::size_t bytes = 1 + random() % (std::size_t{1} << (random() % 24));
    auto* block = static_cast<std::byte*>(allocator.allocate(bytes));
    ASSERT_NE(block, nullptr);
    ASSERT_EQ(reinterpret_cast<std::uintptr_t>(block) % 256, 0U);
    ASSERT_EQ(allocator.block_around(block + bytes - 1).data(), block);
    const auto [at, is_new] = live.emplace(block, bytes);
    ASSERT_TRUE(is_new);
    ASSERT_TRUE(at == live.begin() || std::prev(at)->first + std::prev(at)->second <= block);
    ASSERT_TRUE(std::next(at) == live.end() || block + bytes <= std::next(at)->first);
  }
  EXPECT_LT(allocator.stats().system_allocations, 20U);
  for (const auto& each : live) allocator.release(each.first);
  allocator.release_cache();
  EXPECT_EQ(allocator.stats().used_bytes, 0U);
  EXPECT_EQ(allocator.stats().cached_bytes, 0U);
}

}}  // namespace weft::test
