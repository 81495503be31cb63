// Reads images at places between their pixels. Images are dense and channels-last.
#pragma once

#include "weft/kernels/context.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

enum class Blending { linear, nearest, cubic };
enum class Outside { zeros, border, reflection };

// Where `gradient` is not null, it writes the gradients that are wanted, and no result.
template <class T>
struct GridSample {
  static constexpr const char* name = "grid_sample";
  static constexpr bool precompiled = true;

  const T *image, *grid, *gradient;  // the grid is [batch, points, axes], with the image's last axis first
  T *result, *for_image, *for_grid;
  Index batch, channels, points;
  Extents sizes;  // two or three
  Blending blending;
  Outside outside;
  bool aligns_corners;

  WEFT_INLINE constexpr Index pixels() const { return sizes[0] * sizes[1] * (sizes.size() > 2 ? sizes[2] : 1); }
  constexpr Index operations() const { return 8 * batch * points * channels; }

  void buffers(BufferVisitor& visit) const {
    visit(image, batch * pixels() * channels), visit(grid, batch * points * sizes.size());
    visit(gradient, batch * points * channels), visit(result, batch * points * channels);
    visit(for_image, batch * pixels() * channels), visit(for_grid, batch * points * sizes.size());
  }
};

// The mean of some samples in each bin of each box. Its transpose goes from the bins to the images.
template <class T>
struct RoiAlign {
  static constexpr const char* name = "roi_align";
  static constexpr const char* faults[] = {
      "the image's number is out of range, or a corner is not finite or is too far out, in box "};
  static constexpr bool precompiled = true;
  static constexpr bool checks = true;

  const T *from, *boxes;  // a box is its image's number, and x and y of two corners
  T* to;
  Index batch, channels, height, width, count, rows, columns;
  Index samples;  // along each side of a bin, or 0 for one in each pixel
  T scale;
  bool is_aligned, is_transposed;

  WEFT_INLINE constexpr Index image_size() const { return batch * height * width * channels; }
  WEFT_INLINE constexpr Index bins_size() const { return count * rows * columns * channels; }
  constexpr Index operations() const { return 32 * bins_size(); }

  void buffers(BufferVisitor& visit) const {
    visit(from, is_transposed ? bins_size() : image_size());
    visit(boxes, 5 * count);
    visit(to, is_transposed ? image_size() : bins_size());
  }
};

}}  // namespace weft::detail::kernels::WEFT_RELEASE
