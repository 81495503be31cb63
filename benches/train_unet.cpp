#include "train.hpp"

namespace weft::bench {
namespace {

template <Index In, Index Out>
using ConvRelu = nn::Sequential<nn::Conv2d<In, Out, 3, 1, 1>, nn::ReLU>;

struct UNet {
  ConvRelu<3, 16> down1;
  ConvRelu<16, 32> down2;
  ConvRelu<32, 64> middle;
  ConvRelu<96, 32> up2;
  ConvRelu<48, 16> up1;
  nn::Conv2d<16, 3, 1> head;
  WEFT_MODULE(UNet, down1, down2, middle, up2, up1, head);

  static auto grow(const auto& x) { return interpolate(x, {.scale_factor = 2, .mode = Interpolation::bilinear}); }

  static auto forward(auto& self, const auto& x) {
    const auto a = self.down1(x);
    const auto b = self.down2(max_pool2d(a, 2));
    const auto c = self.middle(max_pool2d(b, 2));
    const auto d = self.up2(cat<1>(grow(c), b));
    return self.head(self.up1(cat<1>(grow(d), a)));
  }
};

template <class D>
void unet(benchmark::State& state) {
  regress<D, Shape<8, 3, 64, 64>, Shape<8, 3, 64, 64>>(state, UNet{});
}

WEFT_WORKLOAD("unet", unet);

}  // namespace
}  // namespace weft::bench
