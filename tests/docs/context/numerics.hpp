#pragma once

namespace manual::numerics_page {

extern Tensor<Shape<2, 6>> sensor;
extern Tensor<Shape<1000, 6, 6>> covariance;
extern Tensor<Shape<2, 2>> noise;
extern Tensor<AnyShape> sound, response, wanted, scores, advantage;

}  // namespace manual::numerics_page
