// Reading images at places between their pixels. Results are channels-last.
#pragma once

#include "weft/kernels/warping.hpp"
#include "weft/ops/cat.hpp"
#include "weft/ops/interpolate.hpp"
#include "weft/ops/matmul.hpp"
#include "weft/ops/ranges.hpp"

namespace weft { inline namespace WEFT_CONFIG {

/// What `grid_sample` reads outside the image.
enum class GridPadding { zeros, border, reflection };

struct GridSampleOptions {
  Interpolation mode = Interpolation::bilinear;  ///< or nearest, or for images bicubic
  GridPadding padding_mode = GridPadding::zeros;
  bool align_corners = false;
};

struct AffineGridOptions {
  bool align_corners = false;
};

struct RoiAlignOptions {
  double spatial_scale = 1;   ///< of the image, over that of the boxes
  Index sampling_ratio = -1;  ///< samples along each side of a bin, or if it is not positive one in each pixel
  bool aligned = false;       ///< moves the boxes by half a pixel, as later detectors do
};

}}  // namespace weft::WEFT_CONFIG

namespace weft::detail { inline namespace WEFT_CONFIG {

constexpr Verdict grid_sample_rule(const Extents& x, const Extents& grid) {
  if (x.size() != 4 && x.size() != 5) return {"the input must be [N, C, H, W] or [N, C, D, H, W]", x.size(), 4};
  if (grid.size() != x.size()) return {"the grid needs the input's rank", grid.size(), x.size()};
  if (!agree(grid.back(), x.size() - 2))
    return {"the grid needs a number for each spatial axis", grid.back(), x.size() - 2};
  if (!agree(grid[0], x[0])) return {"the batches differ", grid[0], x[0]};
  if (known_product(x, 2) == 0) return {"the image is empty", 0, 1};
  return joined({known(x[0], grid[0]), x[1]}, part(grid, 1, grid.size() - 1));
}

struct GridSampleOp {
  static constexpr const char* name = "grid_sample";
  static constexpr auto rule = grid_sample_rule;
  GridSampleOptions options;

  // Both tensors are dense.
  template <class T, class D>
  kernels::GridSample<T> kernel_for(const Any<T, D>& x, const Any<T, D>& grid) const {
    using kernels::Blending;
    const Blending blending = options.mode == Interpolation::nearest   ? Blending::nearest
                              : options.mode == Interpolation::bicubic ? Blending::cubic
                                                                       : Blending::linear;
    return {data_of(x),
            data_of(grid),
            nullptr,
            nullptr,
            nullptr,
            nullptr,
            shape_of(x)[0],
            shape_of(x)[1],
            product(shape_of(grid), 1, grid.rank() - 1),
            part(shape_of(x), 2),
            blending,
            static_cast<kernels::Outside>(options.padding_mode),
            options.align_corners};
  }

  template <class T, class D>
  Any<T, D> forward(Call& call, const Any<T, D>& x, const Any<T, D>& grid) const {
    static_assert(is_real<T>, "grid_sample: the elements must be floating-point");
    const Interpolation mode = options.mode;
    if (mode != Interpolation::nearest && mode != Interpolation::bilinear && spatial_axes_of(mode) != x.rank() - 2)
      return fail(ErrorCode::invalid_argument, call.op,
                  ": the mode must be bilinear, nearest or, for two spatial axes, bicubic");
    if (!check_option(call.op, "the number of pixels", product(shape_of(x), 2), product(shape_of(x), 2) < (1 << 30),
                      "below 2^30"))
      return {};
    const Any<T, D> image = in_order(call.op, x, channels_last_order(x.rank())), points = row_major(call.op, grid);
    Any<T, D> y = call.allocate<T>(image, channels_last_order(x.rank()));
    if (!usable(call.op, points, y)) return {};
    auto kernel = kernel_for(image, points);
    kernel.result = data_of(y);
    return launch(y, call.op, kernel) ? saving(call, y, {x, grid}) : Any<T, D>();
  }

  template <class T, class D>
  void backward(Pass<T, D>& pass) const {
    const char* op = pass.op();
    const Extents order = channels_last_order(pass.shape(0).size());
    const Any<T, D> image = in_order(op, pass.saved(0), order), points = row_major(op, pass.saved(1)),
                    g = in_order(op, pass.gradient(), order);
    const Any<T, D> for_image = pass.wants(0) ? allocate<T>(op, g, pass.shape(0), order) : absent<T, D>();
    const Any<T, D> for_grid = pass.wants(1) ? allocate<T>(op, g, pass.shape(1)) : absent<T, D>();
    if (!usable(op, image, points, g) || !usable_or_absent(op, for_image, for_grid)) return;
    auto kernel = kernel_for(image, points);
    kernel.gradient = data_of(g), kernel.for_image = data_of(for_image), kernel.for_grid = data_of(for_grid);
    if (launch(g, op, kernel)) pass.give_raw(0, for_image), pass.give_raw(1, for_grid);
  }
};

template <class T, class D>
WEFT_NOINLINE Any<T, D> affine_grid_any(const Any<T, D>& theta, const Extents& size, bool aligns_corners) {
  const char* op = "affine_grid";
  const int axes = size.size() - 2;
  if (!usable(op, theta)) return {};
  if ((axes != 2 && axes != 3) || shape_of(theta) != Extents{size[0], axes, axes + 1})
    return fail(ErrorCode::shape_mismatch, op, ": theta ", shape_of(theta), " and the size ", size,
                " must be [N, 2, 3] and [N, C, H, W], or [N, 3, 4] and [N, C, D, H, W]");
  const Extents sizes = part(size, 2);
  Any<T, D> columns[4];
  for (int axis = 0; axis < axes; ++axis) {
    const Index count = sizes[axis];
    const Any<T, D> places =
        erased(arange<T>(theta.device(), 1 - count, count, 2)) / larger<Index>(aligns_corners ? count - 1 : count, 1);
    columns[axes - 1 - axis] = expand_any(reshaped(op, places, replaced(repeated(axes, 1), axis, count)), sizes);
  }
  columns[axes] = full_any<T>(op, theta.device(), sizes, 1);
  const Any<T, D> base =
      reshaped(op, stack_any(std::span<const Any<T, D>>(columns, static_cast<std::size_t>(axes + 1)), 0),
               {axes + 1, product(sizes)});
  return reshaped(op, transpose(matmul_any(theta, base), 1, 2), joined(joined(size[0], sizes), axes));
}

// It is linear in the image, so its gradient is its transpose.
struct RoiAlignOp {
  static constexpr const char* name = "roi_align";
  RoiAlignOptions options;
  Index rows, columns;
  Extents image{};  // where it is not empty, the map is transposed, and this is its result

  Verdict rule(const Extents& x, const Extents& boxes) const {
    if (x.size() != 4 || product(x, 2) == 0) return {"the input must be [N, C, H, W], with some pixels", x.size(), 4};
    if (boxes.size() != 2 || boxes[1] != 5) return {"the boxes must be [K, 5]", 0, 1};
    if (rows < 1 || columns < 1)
      return {"the output size must be one or two positive numbers", 0, 1, ErrorCode::invalid_argument};
    return image.empty() ? Extents{boxes[0], x[1], rows, columns} : image;
  }

  template <class T, class D>
  Any<T, D> forward(Call& call, const Any<T, D>& x, const Any<T, D>& boxes) const {
    static_assert(is_real<T>, "roi_align: the elements must be floating-point");
    const Any<T, D> from = in_order(call.op, x, channels_last_order(4)), list = row_major(call.op, boxes);
    Any<T, D> y = call.allocate<T>(from, channels_last_order(4));
    const Extents& whole = image.empty() ? shape_of(x) : image;
    const kernels::RoiAlign<T> kernel{data_of(from),
                                      data_of(list),
                                      data_of(y),
                                      whole[0],
                                      whole[1],
                                      whole[2],
                                      whole[3],
                                      shape_of(boxes)[0],
                                      rows,
                                      columns,
                                      larger<Index>(options.sampling_ratio, 0),
                                      static_cast<T>(options.spatial_scale),
                                      options.aligned,
                                      !image.empty()};
    return usable(call.op, list) && launch(y, call.op, kernel) ? saving(call, y, {boxes}) : Any<T, D>();
  }

  void backward(auto& pass) const {
    pass.give(0, apply(pass.op(), RoiAlignOp{options, rows, columns, image.empty() ? pass.shape(0) : Extents()},
                       pass.gradient(), pass.saved(0)));
  }
};

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// Reads [N, C, H, W] at the points of `grid`, [N, rows, columns, 2], whose x and y go from -1 to 1 over the image. The
/// result is [N, C, rows, columns]. Likewise for volumes.
template <detail::IsTensor X, detail::IsTensor Grid>
auto grid_sample(const X& x, const Grid& grid, const GridSampleOptions& options = {}) {
  using Rule = detail::ShapeRule<detail::grid_sample_rule, detail::ShapeOf<X>, detail::ShapeOf<Grid>>;
  static_assert(detail::same_extent<Rule::got, Rule::want>,
                "grid_sample: it takes [N, C, H, W] and [N, rows, columns, 2], or the same for volumes");
  return detail::result<typename Rule::Result, X>(
      detail::apply("grid_sample", detail::GridSampleOp{options}, detail::operand<X>(x), detail::operand<X>(grid)));
}

/// The grid of the affine maps `theta`, [N, 2, 3], for a result of `size`, [N, C, H, W]. Likewise for volumes.
template <detail::IsTensor X>
auto affine_grid(const X& theta, const Extents& size, const AffineGridOptions& options = {}) {
  return detail::result<AnyShape, X>(detail::affine_grid_any(detail::operand<X>(theta), size, options.align_corners));
}

/// torchvision's: [N, C, H, W] to [K, C, output_size...]. Each of the K boxes is its image's number, x1, y1, x2 and y2.
/// As there, the boxes get no gradient.
template <detail::IsTensor X, detail::IsTensor Boxes>
auto roi_align(const X& x, const Boxes& boxes, const Extents& output_size, const RoiAlignOptions& options = {}) {
  const bool is_pair = output_size.size() == 1 || output_size.size() == 2;
  const detail::RoiAlignOp op{options, is_pair ? output_size[0] : 0, is_pair ? output_size.back() : 0};
  return detail::result<Shape<dyn, dyn, dyn, dyn>, X>(
      detail::apply("roi_align", op, detail::operand<X>(x), detach(detail::operand<X>(boxes))));
}

}}  // namespace weft::WEFT_CONFIG
