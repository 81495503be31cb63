#pragma once

namespace manual::onnx_page {

extern Built<nn::GRU<8, 16>> gru;
extern Tensor<Shape<dyn, dyn, 8>> steps;
extern Tensor<Shape<1, dyn, 16>> state;

}  // namespace manual::onnx_page
