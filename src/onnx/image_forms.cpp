// The ONNX forms of convolution, pooling and interpolation.
#include <algorithm>
#include <cmath>

#include "onnx/site.hpp"
#include "weft/ops/convolution.hpp"
#include "weft/ops/interpolate.hpp"

namespace weft::detail::onnx {
namespace {

// Gives `form(x)` of an image that has a batch axis.
Term batched(const Site& op, int spatial, const auto& form) {
  return op.rank(0) == spatial + 2 ? form(op[0]) : squeeze(form(unsqueeze(op[0], {0})), {0});
}

Wholes for_each_axis(const Extents& list, int spatial) {
  Wholes values;
  for (int axis = 0; axis < spatial; ++axis) values.push_back(along(list, axis));
  return values;
}

Wholes joined_lists(Wholes front, const Wholes& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

// The amounts for Pad, from those of the spatial axes.
Sizes image_pads(const Sizes& before, const Sizes& after) {
  Sizes pads;
  for (const Sizes* side : {&before, &after}) {
    pads.insert(pads.end(), {0, 0});
    pads.insert(pads.end(), side->begin(), side->end());
  }
  return pads;
}

Sizes sizes_of(const Wholes& values) { return {values.begin(), values.end()}; }

Term convolution_form(Site& op) {
  const auto& [settings, extents] = op.options<ConvolutionOp>();
  if (!extents.empty()) op.refuse("the op has no ONNX form");
  const int spatial = settings.rank;
  Sizes before = sizes_of(for_each_axis(settings.padding, spatial));
  Sizes after = before;
  for (int axis = 0; settings.same && axis < spatial; ++axis) {
    const Size both = (op.extent(1, 2 + axis) - 1) * along(settings.dilation, axis);
    before[axis] = both / 2;
    after[axis] = both - both / 2;
  }
  Wholes pads;
  Wholes kernel;
  for (int i = 0; i < 2 * spatial; ++i) {
    if (const auto known = (i < spatial ? before : after)[i % spatial].constant()) pads.push_back(*known);
    if (const auto known = op.extent(1, 2 + i % spatial).constant(); known && i < spatial) kernel.push_back(*known);
  }
  const bool has_pads = std::ssize(pads) == 2 * spatial;
  Attributes attributes{{"strides", for_each_axis(settings.stride, spatial)},
                        {"dilations", for_each_axis(settings.dilation, spatial)},
                        {"group", settings.groups}};
  if (has_pads) attributes.emplace_back("pads", pads);
  if (std::ssize(kernel) == spatial) attributes.emplace_back("kernel_shape", kernel);
  if (settings.transposed) attributes.emplace_back("output_padding", for_each_axis(settings.output_padding, spatial));
  const char* type = settings.transposed ? "ConvTranspose" : "Conv";
  return batched(op, spatial, [&](const Term& x) {
    return node(type, {has_pads ? x : pad(x, image_pads(before, after)), op[1], op[2]}, attributes);
  });
}

// Gathers each window along one axis of `from` places, and reduces it.
Term adaptive_along(const Term& x, int axis, int rank, const Size& from, const Size& to, bool averages) {
  Builder& builder = *x.builder;
  const Term outputs = unsqueeze(count_up(builder, to), {1});
  const Term inputs = builder.whole(from);
  const Term count = builder.whole(to);
  const Term first = outputs * inputs / count;
  const Term end = ((outputs + 1) * inputs + count - 1) / count;
  const Term places = first + count_up(builder, (from + to - 1) / to + 1);
  const Term windows = node("Gather", {x, minimum(places, end - 1)}, {{"axis", axis}});
  if (!averages) return reduce("ReduceMax", windows, {axis + 1}, false);
  const Wholes later = axes_from(2, rank - axis + 1);
  const Term shares = where(unsqueeze(places < end, later), windows, 0) / unsqueeze(cast(end - first, x.type), later);
  return reduce("ReduceSum", shares, {axis + 1}, false);
}

Term adaptive_pool_form(const Site& op, const Pool& pool, Term x, bool averages) {
  Sizes sizes = op.sizes(pool.windows.kernel);
  sizes.resize(static_cast<std::size_t>(pool.spatial), Size(sizes[0]));
  if (std::ranges::all_of(sizes, [](const Size& size) { return size.is(1); }))
    return node(averages ? "GlobalAveragePool" : "GlobalMaxPool", {x});
  Wholes kernel;
  for (int axis = 0; axis < pool.spatial; ++axis) {
    const auto from = op.extent(0, axis - pool.spatial).constant();
    const auto to = sizes[axis].constant();
    if (from && to && *to > 0 && *from % *to == 0) kernel.push_back(*from / *to);
  }
  if (std::ssize(kernel) == pool.spatial)
    return node(averages ? "AveragePool" : "MaxPool", {x}, {{"kernel_shape", kernel}, {"strides", kernel}});
  for (int axis = 0; axis < pool.spatial; ++axis) {
    x = adaptive_along(x, 2 + axis, pool.spatial + 2, op.extent(0, axis - pool.spatial), sizes[axis], averages);
  }
  return x;
}

// As `pad` of the spatial axes, in a form that no runtime folds into the pooling that follows.
Term between_zeros(Term x, const Wholes& before, const Wholes& after) {
  Builder& builder = *x.builder;
  for (std::int64_t axis = 2; axis < 2 + std::ssize(before); ++axis) {
    if (before[axis - 2] == 0 && after[axis - 2] == 0) continue;
    const Term front = node("Shape", {x}, {{"end", axis}}, DType::int64);
    const Term back = node("Shape", {x}, {{"start", axis + 1}}, DType::int64);
    const auto zeros = [&](std::int64_t count) {
      const Term extents = node("Concat", {front, builder.list({count}), back}, {{"axis", std::int64_t{0}}});
      return node("Expand", {builder.number(0, x.type), extents});
    };
    x = node("Concat", {zeros(before[axis - 2]), x, zeros(after[axis - 2])}, {{"axis", axis}});
  }
  return x;
}

// Runtimes disagree on the last window of `ceil_mode`. More padding at the end gives PyTorch's at any extent.
Term windowed_pool_form(const Pool& pool, const Term& x, bool averages) {
  const PoolWindows& windows = pool.windows;
  const Wholes kernel = for_each_axis(windows.kernel, pool.spatial);
  const Wholes before = for_each_axis(windows.padding, pool.spatial);
  const Wholes none(kernel.size(), 0);
  Wholes after = before;
  Wholes extra = none;
  bool pads_fit = true;
  double window_size = 1;
  for (int axis = 0; axis < pool.spatial; ++axis) {
    const std::int64_t reach = (kernel[axis] - 1) * along(windows.dilation, axis);
    if (windows.ceil_mode != 0)
      after[axis] = smaller<std::int64_t>(before[axis] + along(windows.steps(), axis) - 1, reach);
    extra[axis] = after[axis] - before[axis];
    pads_fit = pads_fit && after[axis] < kernel[axis];
    window_size *= static_cast<double>(kernel[axis]);
  }
  const auto pooled = [&](const Term& image, const Wholes& pads, Attribute more) {
    return node(averages ? "AveragePool" : "MaxPool", {image},
                {{"kernel_shape", kernel},
                 {"strides", for_each_axis(windows.steps(), pool.spatial)},
                 {"pads", pads},
                 std::move(more)});
  };
  const Wholes pads = joined_lists(before, after);
  if (!averages) {
    const Attribute dilations("dilations", for_each_axis(windows.dilation, pool.spatial));
    if (pads_fit) return pooled(x, pads, dilations);
    return pooled(pad(x, image_pads(sizes_of(before), sizes_of(after)), x.builder->number(-infinity<double>, x.type)),
                  joined_lists(none, none), dilations);
  }
  const auto counting = [](bool padding) { return Attribute("count_include_pad", padding ? 1 : 0); };
  const bool is_even = std::ranges::count(pads, pads[0]) == std::ssize(pads);
  if (windows.has_divisor != 0) {
    return pooled(between_zeros(x, before, after), joined_lists(none, none), counting(false)) *
           (window_size / static_cast<double>(windows.divisor));
  }
  if (windows.counts_padding == 0) return pooled(x, pads, counting(false));
  if (extra == none && (is_even || x.builder->opset < 19)) return pooled(x, pads, counting(true));

  // The padding counts and the extra does not. Also, from opset 19 on, ONNX Runtime miscounts uneven padding.
  return pooled(between_zeros(x, before, before), joined_lists(none, extra), counting(false));
}

Term pool_form(const Site& op, bool averages) {
  const auto& pool = op.options<Pool>();
  return batched(op, pool.spatial, [&](const Term& x) {
    return pool.adaptive != 0 ? adaptive_pool_form(op, pool, x, averages) : windowed_pool_form(pool, x, averages);
  });
}

// Resizes one axis by the arithmetic of kernels::SampledAxis. `from` and `to` are int64, and `scale` is inputs for
// each output.
Term sampled_along(const InterpolateOp& resize, const Term& x, int axis, int rank, const Term& from, const Term& to,
                   const Term& scale) {
  Builder& builder = *x.builder;
  const Term outputs = node("Range", {builder.whole(0), to, builder.whole(1)});
  const auto pick = [&](const Term& places) {
    return node("Gather", {x, minimum(maximum(places, 0), from - 1)}, {{"axis", axis}});
  };
  if (spatial_axes_of(resize.mode) == 0) {
    const Term step = cast(scale, DType::float32);
    const Term at = cast(outputs, DType::float32);
    if (resize.mode == Interpolation::nearest_exact) return pick(cast((at + 0.5) * step, DType::int64));
    return pick(
        where(equal(to, from), outputs, where(equal(to, from * 2), outputs / 2, cast(at * step, DType::int64))));
  }
  const bool is_cubic = resize.mode == Interpolation::bicubic;
  const Term at = cast(outputs, x.type);
  Term place = scale * (at + 0.5) - 0.5;
  if (!is_cubic) place = where(equal(to, from), at, maximum(place, 0));
  const Term floor = minimum(node("Floor", {place}), cast(from - 1, x.type));
  const Term left = cast(floor, DType::int64);
  const Term fraction = unsqueeze(minimum(place - floor, 1), axes_from(1, rank - axis));
  if (!is_cubic) return pick(left) * (1 - fraction) + pick(left + 1) * fraction;
  const auto inner = [](const Term& t) { return (1.25 * t - 2.25) * t * t + 1; };
  const auto outer = [](const Term& t) { return ((-0.75 * t + 3.75) * t - 6) * t + 3; };
  return pick(left - 1) * outer(fraction + 1) + pick(left) * inner(fraction) + pick(left + 1) * inner(1 - fraction) +
         pick(left + 2) * outer(2 - fraction);
}

// Resize rounds otherwise than PyTorch does. That cannot show with a small whole factor, or where neighbours are
// blended by the ratio of the extents.
Term interpolate_form(Site& op) {
  const auto& resize = op.options<InterpolateOp>();
  if (!resize.input.empty()) op.refuse("the op has no ONNX form");
  Builder& builder = op.builder;
  const int spatial = op.rank(0) - 2;
  const bool blends = spatial_axes_of(resize.mode) != 0;
  const bool by_ratio = !resize.size.empty() || resize.recomputes || resize.align_corners;
  Sizes sizes = op.sizes(resize.size);
  if (!sizes.empty()) sizes.resize(static_cast<std::size_t>(spatial), Size(sizes[0]));
  bool is_whole = sizes.empty();
  std::vector<Term> wanted;
  std::vector<Term> factors{unsqueeze(builder.number(1, DType::float32), {0})};
  factors.push_back(factors[0]);
  for (int axis = 0; axis < spatial; ++axis) {
    const double factor = resize.factors[axis];
    is_whole = is_whole && factor == std::floor(factor) && factor <= 32;
    factors.push_back(unsqueeze(builder.number(factor, DType::float32), {0}));
    wanted.push_back(sizes.empty()
                         ? cast(cast(builder.whole(op.extent(0, 2 + axis)), DType::float64) * factor, DType::int64)
                         : builder.whole(sizes[axis]));
  }

  Term x = op[0];
  if (is_whole || (blends && by_ratio)) {
    Attributes attributes{{"mode", !blends                                 ? "nearest"
                                   : resize.mode == Interpolation::bicubic ? "cubic"
                                                                           : "linear"},
                          {"coordinate_transformation_mode", !blends                ? "asymmetric"
                                                             : resize.align_corners ? "align_corners"
                                                                                    : "half_pixel"}};
    if (!blends) attributes.emplace_back("nearest_mode", "floor");
    const Attributes along_first{{"axis", std::int64_t{0}}};
    if (is_whole) return node("Resize", {x, {}, node("Concat", factors, along_first)}, attributes);
    std::vector<Term> extents{node("Shape", {x}, {{"end", 2}}, DType::int64)};
    for (const Term& each : wanted) extents.push_back(unsqueeze(each, {0}));
    return node("Resize", {x, {}, {}, node("Concat", extents, along_first)}, attributes);
  }
  for (int axis = 0; axis < spatial; ++axis) {
    const Term from = builder.whole(op.extent(0, 2 + axis));
    const Term scale =
        by_ratio ? cast(from, x.type) / cast(wanted[axis], x.type) : builder.number(1 / resize.factors[axis], x.type);
    x = sampled_along(resize, x, 2 + axis, op.rank(0), from, wanted[axis], scale);
  }
  return x;
}

}  // namespace

void add_image_forms(Forms& forms) {
  forms["convolution"] = convolution_form;
  forms["max_pool"] = [](Site& op) { return pool_form(op, false); };
  forms["avg_pool"] = [](Site& op) { return pool_form(op, true); };
  forms["interpolate"] = interpolate_form;
}

}  // namespace weft::detail::onnx
