// ResNet-18, with the keys that timm and torchvision give its weights.
#pragma once

#include <optional>
#include <weft/weft.hpp>

namespace resnet {

using namespace weft;

inline nn::Conv2d<> convolution(Index in, Index out, Index kernel, Index stride) {
  return {in, out, kernel, {.stride = stride, .padding = kernel / 2, .bias = false}};
}

struct Block {
  nn::Conv2d<> conv1;
  nn::BatchNorm2d<> bn1;
  nn::Conv2d<> conv2;
  nn::BatchNorm2d<> bn2;
  std::optional<nn::Sequential<nn::Conv2d<>, nn::BatchNorm2d<>>> downsample;
  WEFT_MODULE(Block, conv1, bn1, conv2, bn2, downsample);

  // A block that widens its input also halves its height and width.
  Block(Index in, Index out)
      : conv1(convolution(in, out, 3, out / in)), bn1(out), conv2(convolution(out, out, 3, 1)), bn2(out) {
    if (in != out) downsample.emplace(convolution(in, out, 1, 2), bn1);
  }

  template <class S, class T, class D>
  static auto forward(auto& self, const Tensor<S, T, D>& x) {
    using Images = Tensor<Shape<dyn, dyn, dyn, dyn>, T, D>;
    const Images skip = self.downsample ? Images((*self.downsample)(x)) : Images(x);
    return relu(self.bn2(self.conv2(relu(self.bn1(self.conv1(x))))) + skip);
  }
};

struct ResNet18 {
  nn::Conv2d<> conv1 = convolution(3, 64, 7, 2);
  nn::BatchNorm2d<64> bn1;
  nn::Sequential<Block, Block> layer1{Block(64, 64), Block(64, 64)}, layer2{Block(64, 128), Block(128, 128)},
      layer3{Block(128, 256), Block(256, 256)}, layer4{Block(256, 512), Block(512, 512)};
  nn::Linear<> fc;
  WEFT_MODULE(ResNet18, conv1, bn1, layer1, layer2, layer3, layer4, fc);

  explicit ResNet18(Index classes = 1000) : fc(512, classes) {}

  // [n, 3, height, width] to [n, classes]
  static auto forward(auto& self, const auto& images) {
    const auto stem = max_pool2d(relu(self.bn1(self.conv1(images))), 3, {.stride = 2, .padding = 1});
    return self.fc(global_avg_pool(self.layer4(self.layer3(self.layer2(self.layer1(stem))))));
  }
};

// By the mean and the standard deviation of ImageNet's pixels.
inline auto normalize(const auto& image) {
  return datasets::normalize(image, {0.485, 0.456, 0.406}, {0.229, 0.224, 0.225});
}

// As timm prepares a picture for resnet18.a1_in1k: [3, height, width] bytes to [3, 224, 224].
inline auto prepare(const datasets::Image& image) {
  return resnet::normalize(
      datasets::center_crop(datasets::resize(image, 235, {.interpolation = Interpolation::bicubic}), 224));
}

}  // namespace resnet
