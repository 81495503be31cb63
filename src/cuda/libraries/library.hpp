// What the callers of cuBLASLt and cuDNN share.
#pragma once

#include "cuda/context.hpp"
#include "weft/core/dtype.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

// A library has no plan for some calls. It has then written nothing, and the caller goes another way.
inline constexpr Outcome declined{ErrorCode::unsupported};

inline bool is_declined(const Outcome& outcome) { return outcome.code == declined.code && outcome.call == nullptr; }

// A device's attachment: the sizes at which the way of working changes. Tests lower them, so that small tensors take
// every way.
struct LibraryLimits {
  // Weft's own kernel multiplies matrices that it finishes in the time that a call to cuBLASLt takes.
  Index most_plain_rounds = 512;
  // Tensor cores are several times faster on lines that start and end at multiples of 16 bytes, which repays a copy.
  Index least_padded_side = 256;
  double least_padded_work = 1 << 30;
  // Some of cuBLASLt's kernels put the batch, or the tiles of rows, on an axis of the grid that ends at 65,535.
  Index most_matrices = 1 << 15;
  Index most_rows = 1 << 20;
  // Not all of cuDNN's engines have 64-bit offsets.
  Index most_elements = highest<std::int32_t>;
  // Below this many multiplications, all of a convolution's engines take about as long as their launch.
  double least_timed_work = 1 << 24;
  // The attention scores that are in memory at once.
  Index most_scores = 1 << 26;
  // The elements of a mask, or of dropout's, that is written out for cuDNN.
  Index most_mask_elements = 1 << 29;
  // The shapes for which attention's backward pass is compiled as they are.
  std::size_t most_exact_shapes = 8;
  // What one multiprocessor reads of a recurrent weight in the time that a step's two launches would take.
  Index most_streamed_bytes = 768 << 10;
  // For each library. A program whose shapes never repeat must not grow without end.
  std::size_t most_plans = 4096;
};

enum class LibraryJob { product, convolution, attention };

// A device's attachment: how many calls the libraries have run and declined, by LibraryJob.
struct LibraryCounts {
  Index run[3] = {}, declined[3] = {};
};

inline Outcome counted(Context& context, LibraryJob job, const Outcome& outcome) {
  LibraryCounts& counts = context.attachment<LibraryCounts>();
  if (outcome.ok()) ++counts.run[static_cast<int>(job)];
  if (is_declined(outcome)) {
    ++counts.declined[static_cast<int>(job)];
    context.detour = job == LibraryJob::product ? "declined by cuBLASLt" : "declined by cuDNN";
  }
  return outcome;
}

}}  // namespace weft::detail::gpu::WEFT_RELEASE
