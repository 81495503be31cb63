#pragma once

#include <string>

namespace manual::data_page {

extern datasets::Dataset<Tensor<Shape<1, 28, 28>>> clean;
extern std::string path;

}  // namespace manual::data_page
