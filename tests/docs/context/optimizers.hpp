#pragma once

namespace manual::optimizers_page {

extern Index steps;
extern Gradients gradients;

}  // namespace manual::optimizers_page
