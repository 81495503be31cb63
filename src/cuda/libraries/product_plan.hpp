// Decides how a batch of matrix products is done. Each layout is [batch..., rows, columns].
#pragma once

#include <optional>

#include "cuda/libraries/library.hpp"
#include "weft/core/layout.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

// Weft's own kernel gives a block a square of the result, and takes the inner axis in rounds.
inline constexpr int plain_side = 16;
inline constexpr int plain_depth = 64;

// Matrices as cuBLASLt can read them: contiguous lines that do not overlap, and one step from matrix to matrix.
struct BlasForm {
  bool by_rows;  // whether the lines are rows
  Index pitch, step;
};

std::optional<BlasForm> blas_form(const Layout& layout);

struct ProductOperand {
  const Layout& layout;
  const void* data;
  Index element_bytes;
};

struct ProductPlan {
  bool plain = false;
  std::optional<Layout> copies[3];  // for those of a, b and c that the library gets a copy of, perhaps padded
};

// a, b and c have the same batch, and c has elements.
ProductPlan plan_product(const ProductOperand (&operands)[3], bool on_tensor_cores, const LibraryLimits& limits);

}}  // namespace weft::detail::gpu::WEFT_RELEASE
