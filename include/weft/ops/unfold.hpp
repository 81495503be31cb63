// Sliding windows: cutting them out of signals and images, and adding them up again.
#pragma once

#include "weft/kernels/fourier.hpp"
#include "weft/ops/pad.hpp"

namespace weft { inline namespace WEFT_CONFIG {

/// Each has one number, or one for each of the two axes.
struct UnfoldOptions {
  Extents dilation = 1;
  Extents padding = 0;
  Extents stride = 1;
};

}}  // namespace weft::WEFT_CONFIG

namespace weft::detail { inline namespace WEFT_CONFIG {

// [planes, size] to [planes, extents...], whose four axes go through a plane by `strides`. Its transpose adds them
// back.
struct WindowsOp {
  static constexpr const char* name = "windows";
  Extents counts, strides;
  Index size;
  Index adds = 0;

  Verdict rule(const Extents& x) const { return adds != 0 ? Extents{x[0], size} : joined(x[0], counts); }

  template <class T, class D>
  Any<T, D> forward(Call& call, const Any<T, D>& x) const {
    static_assert(is_real<T>, "windows take floating-point elements: use cast<float>(x)");
    const Any<T, D> dense = row_major(call.op, x);
    if (adds == 0) {
      const Any<T, D> view = raw_view(call.op, dense, {call.extents, joined(size, strides)});
      return view.valid() ? from_handle<T, D>(copied_node<T, T, D>(call.op, *node_of(view), {})) : view;
    }
    Any<T, D> y = call.allocate<T>(dense);
    return product(call.extents) == 0 ? y
                                      : call.launch(y, kernels::AddWindows<T>{data_of(dense), data_of(y),
                                                                              call.extents[0], size, counts, strides});
  }

  void backward(auto& pass) const {
    pass.give(0, apply(pass.op(), WindowsOp{counts, strides, size, 1 - adds}, pass.gradient()));
  }
};

// [..., length] to [..., frames, width].
template <class T, class D>
Any<T, D> cut_frames(const char* op, const Any<T, D>& x, Index width, Index step) {
  if (!usable(op, x)) return {};
  const Extents batch = part(shape_of(x), 0, x.rank() - 1);
  const Index length = shape_of(x).back(), frames = (length - width) / step + 1;
  if (length < width)
    return fail(ErrorCode::shape_mismatch, op, ": the signal has ", length, " samples, and a frame needs ", width);
  const WindowsOp windows{{1, 1, frames, width}, {0, 0, step, 1}, length};
  return reshaped(op, apply(op, windows, reshaped(op, x, {product(batch), length})), joined(batch, {frames, width}));
}

// [..., frames, width] to [..., (frames - 1) * step + width].
template <class T, class D>
Any<T, D> add_frames(const char* op, const Any<T, D>& x, Index step) {
  if (!usable(op, x)) return {};
  const Extents batch = part(shape_of(x), 0, x.rank() - 2), counts = joined({1, 1}, part(shape_of(x), x.rank() - 2));
  const WindowsOp windows{counts, {0, 0, step, 1}, (counts[2] - 1) * step + counts[3], 1};
  return reshaped(op, apply(op, windows, reshaped(op, x, joined(product(batch), counts))), joined(batch, windows.size));
}

// The windows of an image of `sizes`, once it is padded. Their counts are empty after an error.
WEFT_NOINLINE inline WindowsOp image_windows(const char* op, const Extents& sizes, const Extents& kernel,
                                             const UnfoldOptions& options) {
  for (const Extents* list : {&sizes, &kernel, &options.dilation, &options.padding, &options.stride}) {
    const Index least = list == &options.padding ? 0 : 1;
    if (list->empty() || list->size() > 2 || smaller((*list)[0], list->back()) < least ||
        larger((*list)[0], list->back()) > (1 << 30))
      return fail(ErrorCode::invalid_argument, op, ": ", *list, " must be one or two numbers of at least ", least);
  }
  Index padded[2], places[2];
  for (int i = 0; i < 2; ++i) {
    padded[i] = along(sizes, i) + 2 * along(options.padding, i);
    const Index room = padded[i] - (along(kernel, i) - 1) * along(options.dilation, i) - 1;
    if (room < 0) return fail(ErrorCode::shape_mismatch, op, ": a window of ", kernel, " does not fit in ", sizes);
    places[i] = room / along(options.stride, i) + 1;
  }
  return {
      {kernel[0], kernel.back(), places[0], places[1]},
      {options.dilation[0] * padded[1], options.dilation.back(), options.stride[0] * padded[1], options.stride.back()},
      padded[0] * padded[1]};
}

template <class T, class D>
WEFT_NOINLINE Any<T, D> unfold_any(const Any<T, D>& x, const Extents& kernel, const UnfoldOptions& options) {
  const char* op = "unfold";
  if (!usable(op, x)) return {};
  if (x.rank() != 3 && x.rank() != 4)
    return fail(ErrorCode::shape_mismatch, op, ": ", shape_of(x), " must be [N, C, H, W] or [C, H, W]");
  const Extents front = part(shape_of(x), 0, x.rank() - 2), &margins = options.padding;
  const WindowsOp windows = image_windows(op, part(shape_of(x), x.rank() - 2), kernel, options);
  if (windows.counts.empty()) return {};
  const Any<T, D> padded =
      margins[0] + margins.back() > 0 ? pad(x, {margins.back(), margins.back(), margins[0], margins[0]}) : x;
  const Any<T, D> y = apply(op, windows, reshaped(op, padded, {product(front), windows.size}));
  return reshaped(op, y,
                  joined(replaced(front, front.size() - 1, front.back() * product(windows.counts, 0, 2)),
                         product(windows.counts, 2)));
}

template <class T, class D>
WEFT_NOINLINE Any<T, D> fold_any(const Any<T, D>& x, const Extents& sizes, const Extents& kernel,
                                 const UnfoldOptions& options) {
  const char* op = "fold";
  WindowsOp windows = image_windows(op, sizes, kernel, options);
  if (windows.counts.empty() || !usable(op, x)) return {};
  const Index taps = product(windows.counts, 0, 2), places = product(windows.counts, 2);
  if ((x.rank() != 2 && x.rank() != 3) || shape_of(x).back() != places || shape_of(x)[x.rank() - 2] % taps != 0)
    return fail(ErrorCode::shape_mismatch, op, ": ", shape_of(x), " must be [N, C * ", taps, ", ", places,
                "], with or without N");
  const Extents front = joined(part(shape_of(x), 0, x.rank() - 2), shape_of(x)[x.rank() - 2] / taps),
                &margins = options.padding;
  windows.adds = 1;
  const Any<T, D> sums = apply(op, windows, reshaped(op, x, joined(product(front), windows.counts)));
  const Any<T, D> padded =
      reshaped(op, sums, joined(front, {sizes[0] + 2 * margins[0], sizes.back() + 2 * margins.back()}));
  return narrow(narrow(padded, -2, margins[0], sizes[0]), -1, margins.back(), sizes.back());
}

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// [N, C, H, W] to [N, C * kernel elements, places]: each window of an image as a column. N may be left out.
template <detail::IsTensor X>
auto unfold(const X& x, const Extents& kernel_size, const UnfoldOptions& options = {}) {
  return detail::result<AnyShape, X>(detail::unfold_any(detail::operand<X>(x), kernel_size, options));
}

/// The transpose of `unfold`: adds the columns back into images of `output_size`.
template <detail::IsTensor X>
auto fold(const X& x, const Extents& output_size, const Extents& kernel_size, const UnfoldOptions& options = {}) {
  return detail::result<AnyShape, X>(detail::fold_any(detail::operand<X>(x), output_size, kernel_size, options));
}

}}  // namespace weft::WEFT_CONFIG
