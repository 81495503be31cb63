// Each op that the GPU runs on 16-bit floats as they are, and its gradient, beside the CPU's doubles on the same
// inputs. The conformance cases hold those doubles to PyTorch's.
#include "support.hpp"
#include "weft/weft.hpp"

namespace weft::test { namespace {

template <class Half>
class SixteenBits : public testing::Test {
 protected:
  // `op(x, y)` takes two tensors of these shapes. Each number may be off by a few roundings of the largest.
  void check(const char* name, const Extents& first, const Extents& second, auto op) {
    const auto x = cast<Half>(randn(cpu_, first)), y = cast<Half>(randn(cpu_, second));
    const auto answers = [&]<class T, class D>(const Tensor<AnyShape, T, D>& a, const Tensor<AnyShape, T, D>& b) {
      Tape tape;
      tape.watch(a), tape.watch(b);
      const auto out = cast<double>(op(a, b));
      const auto slopes = sin(cast<double>(reshape(arange(a.device(), out.numel()), out.shape())));
      const Gradients gradients = tape.backward(sum(out * slopes));
      return std::array{values(out), values(cast<double>(gradients[a])), values(cast<double>(gradients[b]))};
    };
    const auto got = answers(to(gpu_, x), to(gpu_, y));
    const auto wanted = answers(cast<double>(x), cast<double>(y));
    for (std::size_t i = 0; i < got.size(); ++i) {
      double largest = 0;
      for (const double each : wanted[i]) largest = std::max(largest, std::abs(each));
      const double rounding = std::is_same_v<Half, float16> ? 0x1p-11 : 0x1p-8;
      EXPECT_THAT(got[i], testing::Pointwise(testing::DoubleNear(6 * rounding * largest), wanted[i])) << name << i;
    }
  }

 private:
  Cpu cpu_{{.seed = 3}};
  Cuda gpu_;
};

using Halves = testing::Types<float16, bfloat16>;
TYPED_TEST_SUITE(SixteenBits, Halves, );

#define CHECK_OP(first, second, ...) \
  this->check(#__VA_ARGS__, Extents first, Extents second, [](const auto& x, const auto& y) { return __VA_ARGS__; })

TYPED_TEST(SixteenBits, AgreeWithDoubles) {
  CHECK_OP(({5, 33}), ({1, 33}), gelu(x) * sigmoid(y) + tanh(x));
  CHECK_OP(({7, 300}), ({7, 2}), sum(x, 1) + mean(y, 1));
  CHECK_OP(({3, 20, 270}), ({270, 17}), matmul(x, y));
  CHECK_OP(({2, 3, 9, 9}), ({5, 3, 3, 3}), conv2d(x, y, {.stride = 2, .padding = 1}));
  CHECK_OP(({2, 2, 19, 16}), ({2, 2, 19, 16}), scaled_dot_product_attention(x, y, y, {.is_causal = true}));
  CHECK_OP(({6, 40}), ({1, 40}), layer_norm(x, Extents(40)) * y);
  CHECK_OP(({2, 4, 6, 6}), ({2, 4, 6, 6}), group_norm(x, 2) * y);
  CHECK_OP(({2, 3, 8, 8}), ({2, 3, 8, 8}), max_pool2d(x, 2) + avg_pool2d(y, 2));
  CHECK_OP(({4, 50}), ({4, 50}), softmax(x, 1) + log_softmax(y, 0));
  CHECK_OP(({4, 50}), ({4, 50}), cross_entropy(x + y, arange(x.device(), 4)));
  CHECK_OP(({9, 12}), ({9, 12}), embedding(arange(x.device(), 5), x) * index_select(y, 0, arange(x.device(), 2, 7)));
}

}}  // namespace weft::test
