// The device itself: memory, copies, errors, and the element types.
#include <numeric>
#include <thread>

#include "support.hpp"
#include "weft/weft.hpp"

namespace weft::test { namespace {

TEST(Cuda, RefusesAGpuThatIsNotThere) {
  EXPECT_FAILS("Cuda: there is no GPU 99 among", Cuda({.index = 99}));
  EXPECT_FAILS("Cuda: there is no GPU -1 among", Cuda({.index = -1}));
  EXPECT_TRUE(with_best_device([](auto device) { return std::is_same_v<decltype(device), Cuda>; }));
  EXPECT_TRUE(with_device("cpu", [](auto device) { return std::is_same_v<decltype(device), Cpu>; }));
}

TEST(Cuda, CopiesViewsBothWays) {
  const Cpu cpu;
  const Cuda gpu;
  const auto x = transpose<0, 1>(tensor<Shape<2, 3>>(cpu, {1, 2, 3, 4, 5, 6}));
  const auto y = to(gpu, x);
  EXPECT_EQ(values(y), values(x));
  EXPECT_THAT(values(to(cpu, select<1>(y, 1))), near({4, 5, 6}));
  const float column[] = {7, 8, 9};
  select<1>(y, 0).copy_from(column);
  EXPECT_THAT(values(y), near({7, 4, 8, 5, 9, 6}));
  EXPECT_EQ(y.at(-1, 0), 9);
  EXPECT_EQ(to_string(select<0>(y, 0)), "[7, 4] float32[2]");
  EXPECT_EQ(to(cpu, to(gpu, zeros(cpu, {0, 3}))).size(1), 3);
}

TEST(Cuda, TheHostsMemoryMayChangeAsSoonAsACopyIsQueued) {
  const Cuda gpu;
  std::vector<std::int32_t> numbers(1'300'001);  // more than one slab of the staging ring
  std::vector<Tensor<Shape<dyn>, std::int32_t, Cuda>> copies;
  for (int first = 0; first < 4; ++first) {
    std::iota(numbers.begin(), numbers.end(), first);
    copies.push_back(empty<std::int32_t>(gpu, {numbers.size()}));
    copies.back().copy_from(numbers);
  }
  for (int first = 0; const auto& copy : copies) {
    std::iota(numbers.begin(), numbers.end(), first++);
    EXPECT_TRUE(copy.to_vector() == numbers);
  }
}

TEST(Cuda, GradientsCrossBetweenDevices) {
  const Cpu cpu;
  const auto x = tensor(cpu, {1, 2});
  Tape tape;
  tape.watch(x);
  EXPECT_THAT(values(tape.backward(sum(to(cpu, square(to(Cuda(), x))) + x))[x]), near({3, 5}));
}

TEST(Cuda, DevicesOnOneGpuWorkTogetherFromManyThreads) {
  const auto shared = ones(Cuda(), {100});
  std::vector<std::thread> threads;
  float totals[3] = {};
  for (float& total : totals) {
    threads.emplace_back([&] {
      auto x = zeros(Cuda(), {100});
      for (int i = 0; i < 10; ++i) x = x + shared;
      total = sum(x).item();
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_THAT(totals, testing::Each(1000));
}

TEST(Cuda, TwoGpusInOneOpAreAnError) {
  if (Cuda::device_count() < 2) GTEST_SKIP() << "there is one GPU";
  const Cuda first;
  const Cuda second({.index = 1});
  const auto x = ones(first, {2, 2});
  const auto y = to(second, x);
  EXPECT_FAILS("add: the tensors are on GPU 0 and GPU 1: use to(device, x)", x + y);
  EXPECT_FAILS("matmul: the tensors are on GPU 1 and GPU 0", matmul(y, x));
  EXPECT_THAT(values(x + to(first, y * 2)), testing::Each(3));
}

TEST(Cuda, WorksAfterRunningOutOfMemory) {
  const Cuda gpu;
  const auto x = ones(gpu, {4});
  EXPECT_FAILS("zeros: out of memory on GPU 0: asked for 4398046511104 bytes with", zeros(gpu, {Index{1} << 40}));
  EXPECT_EQ(sum(x).item(), 4);
}

TEST(Cuda, AFaultIsReportedOnceAtTheNextRead) {
  const Cuda gpu;
  const auto x = ones(gpu, {3});
  const auto picked = index_select(x, 0, tensor<std::int64_t>(gpu, {0, 3}));
  EXPECT_FAILS("index_select: index 3 is out of range for an extent of 3", x.at(0));
  EXPECT_EQ(x.at(0), 1);
  EXPECT_FAILS("an integer cannot be divided by 0", floor_divide(cast<std::int64_t>(x), 0).to_vector());
}

template <class T>
class CudaElements : public testing::Test {};
using Elements = testing::Types<bfloat16, std::int32_t, bool>;
TYPED_TEST_SUITE(CudaElements, Elements, );

template <class T, class D>
std::vector<std::vector<double>> results_on(const D& device) {
  const auto x = cast<T>(tensor<Shape<2, 3>>(device, {3, 0, 2, 1, 5, 0}));
  const auto index = tensor<std::int64_t>(device, {2, 0});
  return {values(cat<1>(x, x)),
          values(index_select(x, 1, index)),
          values(where(x == flip(x, 1), x, flip(x, 0))),
          values(sum<1>(x)),
          values(amax<0>(x)),
          values(argmax<1>(x)),
          values(cumsum<1>(x)),
          values(argsort<1>(x)),
          values(tril(x)),
          values(cast<double>(x))};
}

TYPED_TEST(CudaElements, GiveTheResultsOfTheCpu) {
  EXPECT_EQ(results_on<TypeParam>(Cuda()), results_on<TypeParam>(Cpu()));
}

}}  // namespace weft::test
