// The attributes of convolutions and poolings.
#pragma once

#include "onnx/operators/common.hpp"
#include "weft/ops/pad.hpp"

namespace weft::detail::onnx::reading {

#define WEFT_WINDOWS "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER dilations kernel_shape pads strides "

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

// With the attributes of a Conv.
inline Array convolved_as(const Call& call, In x, In weight, In bias) {
  Windows windows(call, x, part(weight.shape(), 2));
  windows.follow_auto_pad(call, x);
  const bool is_even = windows.before == windows.after;
  const ConvSettings settings{
      windows.spatial,       false, true, windows.stride, is_even ? windows.before : Extents(0), 0, windows.dilation,
      call.whole("group", 1)};
  return convolve(settings, is_even ? x : windows.padded(x, 0), weight, bias);
}

}  // namespace weft::detail::onnx::reading
