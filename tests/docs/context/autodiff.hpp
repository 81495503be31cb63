#pragma once

namespace manual::autodiff_page {

using Column = Tensor<Shape<dyn, 1>>;

extern Built<Classifier> critic;
extern Column position, time, initial;
Column field(const Column& at, const Column& when);

extern Tensor<Shape<3>, double> a, b;
Tensor<Shape<3>, double> my_op(const Tensor<Shape<3>, double>& first, const Tensor<Shape<3>, double>& second);

}  // namespace manual::autodiff_page
