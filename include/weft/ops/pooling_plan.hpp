// The shape rules of pooling, and the options that its ops share.
#pragma once

#include "weft/core/shape.hpp"
#include "weft/kernels/pooling.hpp"
#include "weft/tensor/apply.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

constexpr bool fits_axes(const Extents& values, int spatial) { return values.size() == 1 || values.size() == spatial; }

// [N, C, ...] or [C, ...] with `spatial` more axes, all made dyn. Only the batch may be empty.
constexpr Verdict image_rule(const Extents& x, int spatial) {
  if (x.size() != spatial + 1 && x.size() != spatial + 2) {
    return {"the input must be [N, C] or [C], and then the op's spatial axes", x.size(), spatial + 2};
  }
  for (const Index extent : part(x, x.size() - spatial - 1)) {
    if (extent == 0) return {"only the batch may be empty", 0, 1};
  }
  return joined(part(x, 0, x.size() - spatial), repeated(spatial, dyn));
}

// The lists are as the caller gave them.
struct PoolWindows {
  Extents kernel;
  Extents stride;  // empty for the kernel's size
  Extents padding;
  Extents dilation = 1;
  Index ceil_mode = 0, counts_padding = 1, has_divisor = 0;  // flags, as wide as the rest so that nothing is padded
  Index divisor = 0;

  constexpr const Extents& steps() const { return stride.empty() ? kernel : stride; }

  constexpr kernels::PoolAxis axis(int at, Index input, Index output) const {
    return {input, output, along(kernel, at), along(steps(), at), along(padding, at), along(dilation, at)};
  }
};

constexpr Verdict pool_rule(const Extents& x, int spatial, const PoolWindows& windows) {
  constexpr ErrorCode bad = ErrorCode::invalid_argument;
  constexpr Index most = Index{1} << (4 * sizeof(Index) - 1);  // so that the product of two options fits
  Verdict verdict = image_rule(x, spatial);
  if (verdict.problem != nullptr) return verdict;
  if (windows.has_divisor != 0 && windows.divisor == 0) return {"divisor_override must not be 0", 0, 1, bad};
  for (const Extents& list : {windows.kernel, windows.steps(), windows.padding, windows.dilation}) {
    if (!fits_axes(list, spatial))
      return {"an option needs one value, or one for each spatial axis", list.size(), spatial, bad};
  }
  for (int at = 0; at < spatial; ++at) {
    const kernels::PoolAxis axis = windows.axis(at, x[x.size() - spatial + at], 0);
    for (const Index value : {axis.kernel, axis.stride, axis.dilation}) {
      if (value < 1) return {"the kernel, the stride and the dilation must be positive", value, 1, bad};
      if (value > most) return {"the kernel, the stride or the dilation is too large", value, most, bad};
    }
    if (axis.padding < 0 || axis.padding > axis.kernel / 2) {
      return {"the padding must be from 0 to half the kernel", axis.padding, axis.kernel / 2, bad};
    }
    if (axis.input == dyn) continue;
    const Index padded = axis.input + 2 * axis.padding;
    const Index reach = (axis.kernel - 1) * axis.dilation + 1;
    const Index room = padded - reach + (windows.ceil_mode != 0 ? axis.stride - 1 : 0);
    if (room < 0) return {"the kernel is larger than the padded input", padded, reach};
    // A window that would start in the padding after the image is dropped.
    const Index last = room / axis.stride;
    const bool dropped = windows.ceil_mode != 0 && last * axis.stride >= axis.input + axis.padding;
    verdict.extents[x.size() - spatial + at] = dropped ? last : last + 1;
  }
  return verdict;
}

// `sizes` are the number of spatial axes, the kernel or dyn, the stride and the padding.
constexpr Verdict static_pool_rule(const Extents& x, const Extents& sizes) {
  const auto spatial = static_cast<int>(sizes[0]);
  return sizes[1] == dyn ? image_rule(x, spatial) : pool_rule(x, spatial, {sizes[1], sizes[2], sizes[3]});
}

// An image with new spatial extents.
constexpr Verdict resize_rule(const Extents& x, int spatial, const Extents& size, Index least) {
  Verdict verdict = image_rule(x, spatial);
  if (verdict.problem != nullptr) return verdict;
  if (!fits_axes(size, spatial)) {
    return {"the size needs one value, or one for each spatial axis", size.size(), spatial,
            ErrorCode::invalid_argument};
  }
  for (int at = 0; at < spatial; ++at) {
    const Index extent = verdict.extents[x.size() - spatial + at] = along(size, at);
    if (extent < least) return {"the size is too small", extent, least, ErrorCode::invalid_argument};
    if (extent > highest<Index> / 8 / larger<Index>(x[x.size() - spatial + at], 1)) {
      return {"the size is too large", extent, 1, ErrorCode::invalid_argument};
    }
  }
  return verdict;
}

constexpr Verdict static_adaptive_rule(const Extents& x, const Extents& spatial, const Extents& size) {
  return size.empty() ? image_rule(x, static_cast<int>(spatial[0]))
                      : resize_rule(x, static_cast<int>(spatial[0]), size, 0);
}

// A batch of images, with its spatial extents made dyn.
constexpr Verdict image_batch_rule(const Extents& x) {
  if (x.size() < 3 || x.size() > 5) return {"the input must be [N, C] and 1 to 3 spatial axes", x.size(), 4};
  return image_rule(x, x.size() - 2);
}

constexpr Verdict global_pool_rule(const Extents& x) {
  const Verdict verdict = image_batch_rule(x);
  return verdict.problem != nullptr ? verdict : part(x, 0, 2);
}

struct Pool {
  int spatial;
  int adaptive;  // the windows' `kernel` is then the result's size
  PoolWindows windows;

  WEFT_NOINLINE Verdict rule(const Extents& x) const {
    return adaptive != 0 ? resize_rule(x, spatial, windows.kernel, 0) : pool_rule(x, spatial, windows);
  }

  WEFT_COLD Failure refuse(const Call& call) const {
    if (adaptive != 0) return call.refuse(" to ", windows.kernel);
    return detail::refuse(call.op, call.verdict, "input ", call.shape(0), ", kernel ", windows.kernel, ", stride ",
                          windows.steps(), ", padding ", windows.padding, ", dilation ", windows.dilation);
  }

  Extents order(int rank) const { return channels_last_order(rank, rank - spatial - 1); }

  WEFT_NOINLINE kernels::Pooling plan(const Extents& input, const Extents& output) const {
    const int channel = input.size() - spatial - 1;
    const auto axis = [&](int from_end) -> kernels::PoolAxis {
      if (from_end > spatial) return {1, 1, 1, 1, 0, 1};
      const Index from = input[input.size() - from_end];
      const Index to = output[input.size() - from_end];
      if (adaptive == 0) return windows.axis(spatial - from_end, from, to);
      if (to > 0 && from % to == 0) return {from, to, from / to, from / to, 0, 1};
      return {from, to, kernels::PoolAxis::adaptive, 1, 0, 1};
    };
    return {product(input, 0, channel),  input[channel], axis(3), axis(2), axis(1),
            windows.counts_padding != 0, windows.divisor};
  }
};

inline Pool adaptive_pool_of(int spatial, const Extents& size) { return {spatial, 1, {size, {}, {}}}; }

// Takes in a stride and a padding that were template arguments. False after an error.
WEFT_NOINLINE inline bool fix_windows(const char* op, PoolWindows& windows, Index stride, Index padding) {
  if (!windows.stride.empty() || windows.padding != Extents(0)) {
    return fail(ErrorCode::invalid_argument, op, ": stride ", windows.stride, ", padding ", windows.padding,
                ": with the kernel as a template argument, these are template arguments too");
  }
  windows.stride = stride;
  windows.padding = padding;
  return true;
}

}}  // namespace weft::detail::WEFT_CONFIG
