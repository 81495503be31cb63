#pragma once

#include <cstdio>
#include <span>

namespace manual::files_page {

extern Built<Classifier> actor, critic;
extern optim::AdamW<> actor_optimizer;
extern Tensor<Shape<1000, 4>> replay;
extern Index step;

bool program_flash_page(std::span<const std::byte> piece);
extern std::span<const std::byte> flash_region;

}  // namespace manual::files_page
