// A kernel that `Cuda` lacks runs on the CPU.
#include "new_op.hpp"
#include "support.hpp"
#include "weft/weft.hpp"

namespace weft::test { namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::Field;
using OnGpu = Tensor<AnyShape, float, Cuda>;

TEST(CudaFallback, RunsANewOpAndItsGradient) {
  const Cuda dev;
  const OnGpu x = slice<0>(arange<float>(dev, 6), 2);
  Tape tape;
  tape.watch(x);
  Profiler profiler;
  const OnGpu y = ramp(x) + 1;
  profiler.stop();
  EXPECT_THAT(values(y), ElementsAre(1, 4, 9, 16));
  EXPECT_THAT(values(tape.backward(sum(y * x))[x]), ElementsAre(1, 7, 17, 31));
  EXPECT_THAT(profiler.rows(), Contains(Field(&ProfileRow::name, "ramp (on the CPU)")));
}

TEST(CudaFallback, TakesOtherIntegersAndReportsTheirFaults) {
  const Cuda dev;
  const auto x = tensor<std::int16_t>(dev, {3, -2, 700, 5});
  assign(slice<0>(x, 1, 3), slice<0>(x, 1, 3) * 2);
  EXPECT_THAT(values(x), ElementsAre(3, -4, 1400, 5));
  EXPECT_THAT(values(cast<float>(sort(x).values)), ElementsAre(-4, 3, 5, 1400));
  EXPECT_FAILS("index 4 is out of range", values(index_select(x, 0, tensor<std::int64_t>(dev, {4}))));
}

TEST(CudaFallback, WorksInACapturedStep) {
  const Cuda dev;
  const auto function = [](const OnGpu& x) { return ramp(x * 2) + 1; };
  const auto checked = capture(function);
  const auto unchanging = capture_unchanging(function);
  for (int value = 1; value < 5; ++value) {
    const OnGpu x = full(dev, {3}, value);
    EXPECT_THAT(values(checked(x)), ElementsAre(1, 2 * value + 1, 4 * value + 1));
    EXPECT_THAT(values(unchanging(x)), ElementsAre(1, 2 * value + 1, 4 * value + 1));
  }
}

}}  // namespace weft::test
