// Convolution and pooling.
#include "onnx/operators/common.hpp"
#include "weft/ops/pad.hpp"

namespace weft::detail::onnx::reading {
namespace {

// Each list has a value for each spatial axis.
struct Windows {
  Windows(const Call& call, In x, const Extents& size) : spatial(x.rank() - 2), kernel(size) {
    require(spatial >= 1 && spatial <= 3 && kernel.size() == spatial, x.shape(),
            " must have 1 to 3 spatial axes, as many as the kernel ", kernel);
    stride = list(call, "strides", 1);
    dilation = list(call, "dilations", 1);
    const Wholes pads = call.word("auto_pad", "NOTSET") == "NOTSET" ? call.wholes("pads") : Wholes();
    require(pads.empty() || std::ssize(pads) == 2 * spatial, "there are ", pads.size(), " pads for ", spatial,
            " spatial axes");
    for (int axis = 0; axis < spatial; ++axis) {
      before.push_back(pads.empty() ? 0 : pads[axis]);
      after.push_back(pads.empty() ? 0 : pads[spatial + axis]);
      require(
          smaller(kernel[axis], smaller(stride[axis], dilation[axis])) >= 1 && smaller(before[axis], after[axis]) >= 0,
          "the kernel, the strides and the dilations must be positive, and no pad negative");
    }
  }

  Extents list(const Call& call, const char* name, Index otherwise) const {
    const Extents values = extents_from(call.wholes(name, Wholes(static_cast<std::size_t>(spatial), otherwise)));
    require(values.size() == spatial, name, " is ", values, " for ", spatial, " spatial axes");
    return values;
  }

  Index reach(int axis) const { return (kernel[axis] - 1) * dilation[axis] + 1; }

  // The odd one goes to the end for SAME_UPPER.
  void share(const Call& call, int axis, Index total) {
    before[axis] = call.word("auto_pad", "") == "SAME_UPPER" ? total >> 1 : total - (total >> 1);
    after[axis] = total - before[axis];
  }

  void follow_auto_pad(const Call& call, In x) {
    for (int axis = 0; axis < spatial && call.word("auto_pad", "").starts_with("SAME"); ++axis) {
      const Index extent = x.size(2 + axis);
      share(call, axis, larger<Index>((extent - 1) / stride[axis] * stride[axis] + reach(axis) - extent, 0));
    }
  }

  Array padded(In x, double value, Index sign = 1) const {
    Wholes amounts(2 * static_cast<std::size_t>(x.rank()));
    for (int axis = 0; axis < spatial; ++axis) {
      amounts[2 + axis] = sign * before[axis];
      amounts[x.rank() + 2 + axis] = sign * after[axis];
    }
    return pad(x, amounts, PadMode::constant, value);
  }

  Extents none() const { return repeated(spatial, 0); }

  int spatial;
  Extents kernel, stride, dilation, before, after;
};

Array convolution(Call& call) {
  const Array x = call[0];
  Windows windows(call, x, part(call[1].shape(), 2));
  windows.follow_auto_pad(call, x);
  const bool is_even = windows.before == windows.after;
  const ConvSettings settings{
      windows.spatial,       false, true, windows.stride, is_even ? windows.before : Extents(0), 0, windows.dilation,
      call.whole("group", 1)};
  return convolve(settings, is_even ? x : windows.padded(x, 0), call[1], call[2]);
}

Array transposed_convolution(Call& call) {
  const Array x = call[0];
  Windows windows(call, x, part(call[1].shape(), 2));
  const Extents extra = windows.list(call, "output_padding", 0);
  const Wholes wanted = call.wholes("output_shape");
  bool is_plain = true;
  for (int axis = 0; axis < windows.spatial; ++axis) {
    if (!wanted.empty() || call.word("auto_pad", "").starts_with("SAME")) {
      const Index extent = x.size(2 + axis);
      const Index size =
          wanted.empty() ? extent * windows.stride[axis] : wanted.at(wanted.size() - windows.spatial + axis);
      const Index total = windows.stride[axis] * (extent - 1) + extra[axis] + windows.reach(axis) - size;
      windows.share(call, axis, larger<Index>(total, 0));
      windows.after[axis] += smaller<Index>(total, 0);
    }
    is_plain = is_plain && windows.before[axis] == windows.after[axis] && extra[axis] < windows.stride[axis];
  }
  ConvSettings settings{windows.spatial,       true, true, windows.stride, windows.before, extra, windows.dilation,
                        call.whole("group", 1)};
  if (is_plain) return convolve(settings, x, call[1], call[2]);
  settings.padding = settings.output_padding = 0;
  for (int axis = 0; axis < windows.spatial; ++axis) windows.after[axis] -= extra[axis];
  return plus_any(windows.padded(convolve(settings, x, call[1], {}), 0, -1),
                  call.has(2) ? laid_along(call[2], 1, x.rank()) : Array());
}

struct Pooling : Windows {
  Pooling(const Call& call, In x)
      : Windows(call, x, extents_from(call.attribute("kernel_shape").wholes)), rounds_up(call.flag("ceil_mode")) {
    follow_auto_pad(call, x);
    rounds_up = rounds_up && call.word("auto_pad", "NOTSET") == "NOTSET";
    for (int axis = 0; axis < spatial; ++axis)
      is_native = is_native && before[axis] == after[axis] && before[axis] <= kernel[axis] / 2;
  }

  Pool native(bool counts_padding = false) const {
    return {spatial, 0, {kernel, stride, before, dilation, rounds_up, counts_padding}};
  }

  // With more padding at the end in place of `ceil_mode`. A window must start before the padding after the image.
  Pooling rounded_down() const {
    Pooling plain = *this;
    for (int axis = 0; rounds_up && axis < spatial; ++axis)
      plain.after[axis] = smaller(after[axis] + stride[axis] - 1, larger(reach(axis) - 1, after[axis]));
    return plain;
  }

  // Of an image that has been padded.
  Array largest(In x) const { return pool({spatial, 0, {kernel, stride, none(), dilation}}, false, x); }

  Array sums(In x) const {
    const Array planes = reshape(x, joined({x.size(0) * x.size(1), 1}, part(x.shape(), 2)));
    const Array y =
        convolve({spatial, false, true, stride, 0, 0, dilation}, planes, filled(joined({1, 1}, kernel), 1, x.type), {});
    return reshape(y, joined(part(x.shape(), 0, 2), part(y.shape(), 2)));
  }

  bool rounds_up;
  bool is_native = true;
};

// The number of each window's first largest element, among all of the input's.
Array places_of_largest(const Call& call, const Pooling& windows, In x, In largest) {
  Array numbers = count_up(x.count());
  if (call.flag("storage_order")) {
    Extents order = row_major_order(x.rank());
    std::reverse(&order[2], &order[2] + windows.spatial);
    numbers = permute(reshape(numbers, permute(x, order).shape()), order);
  }
  const Array padded[] = {windows.padded(x, not_a_number<double>), windows.padded(reshape(numbers, x.shape()), -1)};
  Array places = number(-1, DType::int64);
  for (Index tap = product(windows.kernel) - 1; tap >= 0; --tap) {
    Arrays at(std::begin(padded), std::end(padded));
    for (Index axis = windows.spatial - 1, rest = tap; axis >= 0; rest /= windows.kernel[axis--]) {
      const Index first = rest % windows.kernel[axis] * windows.dilation[axis];
      for (Array& each : at)
        each = slice_by(each, 2 + axis, first, first + (largest.size(2 + axis) - 1) * windows.stride[axis] + 1,
                        windows.stride[axis]);
    }
    places = where(equal(at[0], largest), at[1], places);
  }
  return places;
}

Array max_pool(Call& call) {
  const Array x = call[0].is_floating() ? call[0] : cast(call[0], DType::float32);
  const Pooling windows(call, x);
  const Pooling plain = windows.rounded_down();
  const Array y =
      windows.is_native ? pool(windows.native(), false, x) : plain.largest(plain.padded(x, -infinity<double>));
  if (call.wants(1)) call.add(places_of_largest(call, plain, x, y), DType::int64);
  return y;
}

Array average_pool(Call& call) {
  const Array x = call[0];
  const Pooling windows(call, x);
  const bool counts_padding = call.flag("count_include_pad");
  if (windows.is_native && product(windows.dilation) == 1) return pool(windows.native(counts_padding), true, x);
  const Pooling plain = windows.rounded_down();
  Pooling beyond = plain;
  for (int axis = 0; axis < plain.spatial; ++axis) beyond.after[axis] -= windows.after[axis];
  beyond.before = plain.none();
  const Array counted = windows.padded(filled(joined({1, 1}, part(x.shape(), 2)), 1, x.type), counts_padding ? 1 : 0);
  return plain.sums(plain.padded(x, 0)) / plain.sums(beyond.padded(counted, 0));
}

Array powers(const Call& call) {
  return map(Function::Pow, map(Function::Abs, call[0]), static_cast<double>(call.whole("p", 2)));
}
Array roots(const Call& call, In sums) { return map(Function::Pow, sums, 1 / static_cast<double>(call.whole("p", 2))); }

Array lp_pool(Call& call) {
  const Pooling plain = Pooling(call, call[0]).rounded_down();
  return roots(call, plain.sums(plain.padded(powers(call), 0)));
}

Array over_image(Reducing how, In x) {
  require(x.rank() > 2, x.shape(), " has no spatial axis");
  if (how == Reducing::mean && x.rank() <= 5) return pool(adaptive_pool_of(x.rank() - 2, 1), true, x);
  return reduce(how, x, axes_from(2, x.rank()), true);
}

}  // namespace

#define WEFT_WINDOWS "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER dilations kernel_shape pads strides "

void add_window_operators(Operators& all) {
  all["Conv"] = {convolution, WEFT_WINDOWS "group", "dw?w"};
  all["ConvTranspose"] = {transposed_convolution, WEFT_WINDOWS "group output_padding output_shape", "dw?w"};
  all["MaxPool"] = {max_pool, WEFT_WINDOWS "ceil_mode storage_order=0|1", "d", 2};
  all["AveragePool"] = {average_pool, WEFT_WINDOWS "ceil_mode count_include_pad"};
  all["LpPool"] = {lp_pool, WEFT_WINDOWS "ceil_mode p"};
  all["GlobalAveragePool"] = {[](Call& call) { return over_image(Reducing::mean, call[0]); }};
  all["GlobalMaxPool"] = {[](Call& call) { return over_image(Reducing::amax, call[0]); }};
  all["GlobalLpPool"] = {[](Call& call) { return roots(call, over_image(Reducing::sum, powers(call))); }, "p"};
}

#undef WEFT_WINDOWS

}  // namespace weft::detail::onnx::reading
