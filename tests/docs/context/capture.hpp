#pragma once

#include <cstddef>

namespace manual::capture_page {

struct Amplifier {
  nn::GRU<1, 32> gru;
  nn::Linear<32, 1> head;
  WEFT_MODULE(Amplifier, gru, head);
};

extern Built<nn::GRU<1, 32>> gru;
extern Tensor<Shape<dyn, 1>> block;
extern Tensor<Shape<1, 32>> h, state;
extern const float* in;
extern float* out;
extern std::size_t n;
void mute();

}  // namespace manual::capture_page
