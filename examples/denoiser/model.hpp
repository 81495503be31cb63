// A small U-Net that predicts the noise in a picture.
#pragma once

#include <weft/weft.hpp>

using namespace weft;

template <Index In, Index Out>
using ConvRelu = nn::Sequential<nn::Conv2d<In, Out, 3, 1, 1>, nn::ReLU>;

struct Denoiser {
  ConvRelu<3, 16> down1;
  ConvRelu<16, 32> down2;
  ConvRelu<32, 64> middle;
  ConvRelu<64 + 32, 32> up2;
  ConvRelu<32 + 16, 16> up1;
  nn::Conv2d<16, 3, 3, 1, 1> head;
  WEFT_MODULE(Denoiser, down1, down2, middle, up2, up1, head);

  // [n, 3, height, width] to the same. The height and the width must be multiples of 4.
  static auto forward(auto& self, const auto& noisy) {
    const auto grow = [](const auto& x) {
      return interpolate(x, {.scale_factor = 2, .mode = Interpolation::bilinear});
    };
    const auto fine = self.down1(noisy - 0.5);
    const auto coarse = self.down2(max_pool2d(fine, 2));
    const auto context = self.up2(cat<1>(grow(self.middle(max_pool2d(coarse, 2))), coarse));
    return noisy - self.head(self.up1(cat<1>(grow(context), fine)));
  }
};
