// What takes a slower way on a GPU is named, and a failure of cuDNN's is not taken for a refusal.
#include "simulator/libraries.hpp"
#include "support.hpp"
#include "weft/weft.hpp"

namespace weft::test { namespace {

using testing::Contains;
using testing::Field;
using testing::HasSubstr;

auto has_row(const char* words) { return Contains(Field(&ProfileRow::name, HasSubstr(words))); }

template <class Action>
auto rows_of(Action action) {
  Profiler profiler;
  action();
  profiler.stop();
  return profiler.rows();
}

TEST(CudaDetour, OnlyARefusalTakesThePlainConvolution) {
  const Cuda dev;
  const auto convolve = [&] { return conv2d(ones(dev, {1, 2, 5, 5}), ones(dev, {3, 2, 3, 3})); };
  // A wrong driver, a wrong architecture, a missing library, a bad parameter and a failed compilation.
  for (const int status : {3005, 3007, 3009, 2000, 4001}) {
    simulator::cudnn_failure = status;
    EXPECT_FAILS("cudnnBackendFinalize", convolve());
  }
  simulator::cudnn_failure = 3002;  // the shape is not supported
  EXPECT_THAT(rows_of([&] { EXPECT_THAT(values(convolve()), testing::Each(18)); }), has_row("(declined by cuDNN)"));
  simulator::cudnn_failure = 0;
}

TEST(CudaDetour, ATransformerLayerWithPaddingAndDropoutStaysFused) {
  const auto trained = [](const auto& dev) {
    auto layer = build<float16>(dev, nn::TransformerEncoderLayer<16, 2>({.dim_feedforward = 8, .batch_first = true}));
    const auto x = cast<float16>(randn(dev, {2, 5, 16}));
    const auto padding = reshape(arange(dev, 10), {2, 5}) > 7;
    Tape tape;
    tape.watch(x);
    return values(cast<float>(tape.backward(sum(square(layer(x, {.src_key_padding_mask = padding}) + x)))[x]));
  };
  const auto rows = rows_of([&] { EXPECT_THAT(trained(Cuda()), near(trained(Cpu()), 0.1)); });
  EXPECT_THAT(rows, has_row("attention"));
  EXPECT_THAT(rows, Not(has_row("(")));
}

TEST(CudaDetour, GroupedHeadsAndASingleQueryStayFused) {
  for (const Index queries : {1, 6}) {
    const auto attend = [&](const auto& dev) {
      const auto query = cast<float16>(randn(dev, {2, 6, queries, 8}));
      const auto key = cast<float16>(randn(dev, {2, 2, 9, 8}));
      const auto seen = reshape(arange(dev, 18), {2, 1, 1, 9}) > 8;  // the first row of the batch sees nothing
      return values(cast<float>(scaled_dot_product_attention(query, key, key, seen, {.enable_gqa = true})));
    };
    EXPECT_THAT(rows_of([&] { EXPECT_THAT(attend(Cuda()), near(attend(Cpu()), 0.01)); }), Not(has_row("(")));
  }
}

TEST(CudaDetour, AttentionThatIsNotFusedSaysSo) {
  const auto x = randn(Cuda(), {2, 4, 8});
  EXPECT_THAT(rows_of([&] { values(scaled_dot_product_attention(x, x, x)); }), has_row("(not fused)"));
}

}}  // namespace weft::test
