#pragma once

#include <vector>

namespace manual::tensors_page {

extern std::vector<float> pixels;
extern Tape tape;
extern Tensor<Shape<>> loss;

}  // namespace manual::tensors_page
