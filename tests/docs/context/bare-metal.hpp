#pragma once

namespace manual::bare_metal_page {

struct Classifier {
  nn::Linear<8, 8> body;
  nn::Linear<8, 2> head;
  WEFT_MODULE(Classifier, body, head);
};

bool read_sensors(float* inputs, float* targets);

}  // namespace manual::bare_metal_page
