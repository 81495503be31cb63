#pragma once

namespace manual::cuda_page {

extern Classifier description;
void train(const auto& /*device*/, auto& /*model*/) {}

}  // namespace manual::cuda_page
