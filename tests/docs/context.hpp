// What any sample of the manual may take for granted. A page's own names, in context/, hide these.
// Nothing is linked, so declarations are enough.
#pragma once

#include <weft/weft.hpp>

#ifndef WEFT_FREESTANDING
#include <iostream>
#include <map>
#include <variant>
#endif

namespace manual {

using namespace weft;

using Classifier = nn::Sequential<nn::Flatten, nn::Linear<784, 10>>;
using Images = Tensor<Shape<dyn, 1, 28, 28>>;
using Labels = Tensor<Shape<dyn>, std::int64_t>;

extern Cpu dev;
extern Index n;
extern Images x;
extern Labels y;
extern Built<Classifier> model;
extern optim::AdamW<> optimizer;
extern decltype(optim::StepLR(optimizer, {})) schedule;

Tensor<Shape<>> step(const Images& images, const Labels& labels);
void report(const char* message);

#ifndef WEFT_FREESTANDING
extern datasets::Dataset<Tensor<Shape<1, 28, 28>>, Tensor<Shape<>, std::int64_t>> dataset;
extern decltype(datasets::DataLoader(dev, dataset)) loader, test_loader;
#endif

}  // namespace manual
