// The operators that read or write images at computed places.
#include "weft/ops/warping.hpp"

#include "onnx/operators/common.hpp"

namespace weft::detail::onnx::reading {
namespace {

Array grid_sample(Call& call) {
  const std::string_view mode = call.word("mode", "linear"), padding = call.word("padding_mode", "zeros");
  const GridSampleOptions options{mode == "nearest"         ? Interpolation::nearest
                                  : mode.ends_with("cubic") ? Interpolation::bicubic
                                                            : Interpolation::bilinear,
                                  padding == "zeros"    ? GridPadding::zeros
                                  : padding == "border" ? GridPadding::border
                                                        : GridPadding::reflection,
                                  call.flag("align_corners")};
  return dynamic::grid_sample(call[0], cast(call[1], call[0].type), options);
}

Array roi_align(Call& call) {
  require(call[1].rank() == 2 && call[2].rank() == 1, "the boxes must be [K, 4], and their images' numbers [K]");
  const bool is_aligned =
      call.word("coordinate_transformation_mode", call.opset() >= 16 ? "half_pixel" : "") == "half_pixel";
  return dynamic::roi_align(call[0], cat({unsqueeze(cast(call[2], call[1].type), 1), call[1]}, 1),
                            {call.whole("output_height", 1), call.whole("output_width", 1)},
                            {call.real("spatial_scale", 1), call.whole("sampling_ratio", 0), is_aligned});
}

// Adds the columns into a padded image, at places that are known, and crops it.
Array columns_to_image(Call& call) {
  const Array x = call[0];
  const Wholes sizes = call.read_wholes(call[1]), kernel = call.read_wholes(call[2]);
  const std::size_t axes = sizes.size();
  const Wholes dilations = call.wholes("dilations", Wholes(axes, 1)), strides = call.wholes("strides", Wholes(axes, 1)),
               pads = call.wholes("pads", Wholes(2 * axes));
  require(x.rank() == 3 && kernel.size() == axes && dilations.size() == axes && strides.size() == axes &&
              pads.size() == 2 * axes,
          "it takes columns of rank 3, and lists with an item for each of the image's axes");
  Array taps = number(0, DType::int64), starts = taps;
  Wholes padded;
  for (std::size_t i = 0; i < axes; ++i) {
    require(std::min({sizes[i], kernel[i], dilations[i], strides[i], pads[i] + 1, pads[axes + i] + 1}) > 0 &&
                std::max({sizes[i], kernel[i], dilations[i], strides[i], pads[i], pads[axes + i]}) < 1 << 30,
            "a size, a stride or a padding is out of range");
    padded.push_back(sizes[i] + pads[i] + pads[axes + i]);
    const Index room = padded[i] - (kernel[i] - 1) * dilations[i] - 1;
    require(room >= 0, "the block does not fit in the image");
    const auto extended = [&](In places, Index count, Index step) {
      return flatten(reshape(places, {-1, 1}) * static_cast<double>(padded[i]) +
                     count_up(count) * static_cast<double>(step));
    };
    taps = extended(taps, kernel[i], dilations[i]), starts = extended(starts, room / strides[i] + 1, strides[i]);
  }
  require(x.size(1) % taps.count() == 0 && x.size(2) == starts.count(), x.shape(), " must be [N, C * ", taps.count(),
          ", ", starts.count(), "]");
  const Extents front{x.size(0), x.size(1) / taps.count()};
  const Array terms = reshape(x, joined(front, taps.count() * starts.count()));
  const Array places = expand(flatten(reshape(taps, {-1, 1}) + starts), terms.shape());
  const Array zeros = filled(joined(front, extents_from(padded)), 0, x.type);
  Array y = reshape(scatter(reshape(zeros, joined(front, -1)), 2, places, terms, true), zeros.shape());
  for (std::size_t i = 0; i < axes; ++i) y = slice(y, 2 + static_cast<Index>(i), pads[i], pads[i] + sizes[i]);
  return y;
}

}  // namespace

void add_warping_operators(Operators& all) {
  all["GridSample"] = {grid_sample,
                       "align_corners mode=nearest|linear|bilinear|cubic|bicubic padding_mode=zeros|border|reflection",
                       "d-"};
  all["AffineGrid"] = {[](Call& call) {
                         return dynamic::affine_grid(call[0], extents_from(call.read_wholes(call[1])),
                                                     call.flag("align_corners"));
                       },
                       "align_corners", "d-"};
  all["RoiAlign"] = {roi_align,
                     "coordinate_transformation_mode=half_pixel|output_half_pixel mode=avg output_height output_width "
                     "sampling_ratio spatial_scale",
                     "d--"};
  all["Col2Im"] = {columns_to_image, "dilations pads strides", "d--"};
}

}  // namespace weft::detail::onnx::reading
