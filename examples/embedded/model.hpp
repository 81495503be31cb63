// The model, the same for the desktop that pretrains it and the board that adapts it.
#pragma once

#include <weft/weft.hpp>

// Pictures of clothes, [N, 1, 14, 14] bytes, to the scores of ten classes.
struct Classifier {
  weft::nn::Sequential<weft::nn::Conv2d<1, 12, 3, 2, 1>, weft::nn::ReLU, weft::nn::Conv2d<12, 32, 3, 2>, weft::nn::ReLU,
                       weft::nn::Flatten>
      features;
  weft::nn::Linear<32 * 3 * 3, 10> head;
  WEFT_MODULE(Classifier, features, head);

  static auto forward(auto& self, const auto& pictures) {
    return self.head(self.features(weft::cast<float>(pictures) / 255));
  }
};
