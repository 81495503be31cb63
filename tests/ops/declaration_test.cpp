// What an op gets from its declaration alone.
#include "new_op.hpp"
#include "support.hpp"
#include "weft/weft.hpp"

namespace weft::test { namespace {

using testing::ElementsAre;

TEST(Declaration, GivesChecksAndDerivativesOfAnyOrder) {
  const Cpu dev;
  EXPECT_THAT(values(ramp(scattered(full(dev, {2, 2}, 3)))), ElementsAre(0, 3, 6, 9));
  EXPECT_FAILS("ramp: a tensor holds nothing", ramp(Floats()));
  EXPECT_GRADIENTS(3, [](const Doubles& x) { return ramp(sin(x)) * x; }, normal(dev, {2, 3}));
}

TEST(Declaration, LetsElementwiseKernelsFollowItsKernel) {
  const Cpu dev;
  const auto function = [](const Floats& x) { return tanh(ramp(x) * 0.01) + x; };
  const auto step = capture_unchanging(function);
  const Floats x = randn(dev, {300});
  step(x);
  step(x);
  Profiler profiler;
  const Floats replayed = step(x);
  profiler.stop();
  ASSERT_EQ(profiler.rows().size(), 1U);
  EXPECT_EQ(profiler.rows()[0].name, "ramp");
  EXPECT_EQ(values(replayed), values(function(x)));
}

}}  // namespace weft::test
