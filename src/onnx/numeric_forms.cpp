// The ONNX forms of spectra, warping, scans and selections.
#include "onnx/site.hpp"
#include "weft/ops/fft.hpp"
#include "weft/ops/scan.hpp"
#include "weft/ops/selection.hpp"
#include "weft/ops/unfold.hpp"
#include "weft/ops/warping.hpp"

namespace weft::detail::onnx {
namespace {

Term at_index(const Term& x, std::int64_t axis, const Size& index) {
  return node("Gather", {x, x.builder->whole(index)}, {{"axis", axis}});
}

Term windows_form(Site& op) {
  const auto& windows = op.options<WindowsOp>();
  const Sizes counts = op.sizes(windows.counts), strides = op.sizes(windows.strides);
  const Size size = op.size(windows.size);
  Term places = op.builder.whole(0);
  for (std::size_t axis = 0; axis < counts.size(); ++axis)
    places = unsqueeze(places, {-1}) + count_up(op.builder, counts[axis]) * op.builder.whole(strides[axis]);
  if (windows.adds == 0) return node("Gather", {op[0], places}, {{"axis", 1}});
  const Size planes = op.extent(0, 0);
  const Term terms = node("Flatten", {op[0]});
  return node(
      "ScatterElements",
      {expand(op.builder.number(0, terms.type), {planes, size}), expand(reshape(places, {1, -1}), {planes, 1}), terms},
      {{"axis", 1}, {"reduction", "add"}});
}

// DFT's default axis is the second of three in every opset.
Term fourier_form(Site& op) {
  const auto& how = op.options<FourierOp>();
  const Size n = op.size(how.n);
  Term x = unsqueeze(op[0], {2});
  if (how.kind != Transform::from_real) {
    const Term imaginary = how.kind == Transform::to_real ? node("Neg", {op[1]}) : op[1];
    x = node("Concat", {x, unsqueeze(imaginary, {2})}, {{"axis", 2}});
  }
  if (how.kind == Transform::to_real) {
    const Term twice = count_up(op.builder, op.extent(0, 1)) * 2;
    const Term is_single = equal(binary("Mod", twice, op.builder.whole(n)), 0);
    x = pad(x * unsqueeze(2 - cast(is_single, x.type), {1}), {0, 0, 0, 0, n - op.extent(0, 1), 0});
  }
  Term y = node("DFT", {x}, {{"onesided", how.kind == Transform::from_real ? 1 : 0}});
  if (how.roots != 0)
    y = y * op.builder.number(Quantity{n, how.roots == 1 ? Quantity::Curve::inverse_root : Quantity::Curve::inverse},
                              y.type);
  op.more_results = {at_index(y, 2, 1)};
  return at_index(y, 2, 0);
}

Term grid_sample_form(Site& op) {
  const GridSampleOptions& options = op.options<GridSampleOp>().options;
  const bool is_old = op.builder.opset < 20;
  if (is_old && op.rank(0) > 4) op.refuse("a volume needs opset 20");
  const char* mode = options.mode == Interpolation::nearest   ? "nearest"
                     : options.mode == Interpolation::bicubic ? (is_old ? "bicubic" : "cubic")
                                                              : (is_old ? "bilinear" : "linear");
  constexpr const char* paddings[] = {"zeros", "border", "reflection"};
  return node("GridSample", {op[0], op[1]},
              {{"mode", mode},
               {"padding_mode", paddings[static_cast<int>(options.padding_mode)]},
               {"align_corners", options.align_corners ? 1 : 0}});
}

Term roi_align_form(Site& op) {
  const auto& align = op.options<RoiAlignOp>();
  return node("RoiAlign", {op[0], slice(op[1], 1, 1, 5), cast(at_index(op[1], 1, 0), DType::int64)},
              {{"coordinate_transformation_mode", align.options.aligned ? "half_pixel" : "output_half_pixel"},
               {"output_height", align.rows},
               {"output_width", align.columns},
               {"sampling_ratio", larger<Index>(align.options.sampling_ratio, 0)},
               Attribute::real("spatial_scale", align.options.spatial_scale)});
}

// Before opset 26, the sizes are multiplied as logs in double, and the signs are counted.
Term cumprod_form(Site& op) {
  const Term axis = op.builder.whole(op.options<ScanOp>().axis);
  if (op.builder.opset >= 26) return node("CumProd", {op[0], axis});
  if (!op[0].is_floating()) op.refuse("integers need opset 26");
  const Term x = cast(op[0], DType::float64);
  const Term turns = binary("Mod", node("CumSum", {cast(x < 0, DType::int64), axis}), 2);
  return node("Exp", {node("CumSum", {node("Log", {node("Abs", {x})}), axis})}) * cast(1 - 2 * turns, x.type);
}

Term median_form(Site& op) {
  const Size middle = (op.extent(0, -1) - 1) / 2;
  const Term places = op.builder.add_many("TopK", {op[0], op.builder.list({middle + 1})}, 2,
                                          {{"largest", std::int64_t{0}}}, DType::int64)[1];
  return slice(places, -1, middle, middle + 1);
}

Term searchsorted_form(Site& op) {
  const Term sorted = op.rank(0) > 1 ? unsqueeze(op[0], {-2}) : op[0], values = unsqueeze(op[1], {-1});
  const Term is_after = op.options<SearchSortedOp>().passes_equals ? values < sorted : values <= sorted;
  return reduce("ReduceSum", 1 - cast(is_after, DType::int64), {op.rank(1)}, false);
}

Term nonzero_form(Site& op) {
  const auto& selecting = op.options<NonZeroOp>();
  op.ignore(selecting.traced);
  if (op.rank(0) == 0 && selecting.is_flat == 0) op.refuse("ONNX takes no tensor of rank 0 here");
  return swap_last_axes(node("NonZero", {selecting.is_flat != 0 ? reshape(op[0], {-1}) : op[0]}, {}, DType::int64), 2);
}

Term nms_form(Site& op) {
  const auto& nms = op.options<NmsOp>();
  op.ignore(nms.traced);
  const auto in_float = [&](int input, const Wholes& axes) { return unsqueeze(cast(op[input], DType::float32), axes); };
  const Term chosen = node("NonMaxSuppression",
                           {in_float(0, {0}), in_float(1, {0, 1}), op.builder.whole(op.extent(1, 0)),
                            op.builder.number(nms.most, DType::float32)},
                           {}, DType::int64);
  return at_index(chosen, 1, 2);
}

}  // namespace

void add_numeric_forms(Forms& forms) {
  forms["windows"] = windows_form;
  forms["fourier"] = fourier_form;
  forms["det"] = [](Site& op) { return node("Det", {op[0]}); };
  forms["grid_sample"] = grid_sample_form;
  forms["roi_align"] = roi_align_form;
  forms["scan"] = cumprod_form;
  forms["median_place"] = median_form;
  forms["searchsorted"] = searchsorted_form;
  forms["nonzero"] = nonzero_form;
  forms["nms"] = nms_form;
}

}  // namespace weft::detail::onnx
