// Convolution and pooling.
#include "onnx/operators/windows.hpp"
#include "weft/ops/pad.hpp"

namespace weft::detail::onnx::reading {
namespace {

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

void add_window_operators(Operators& all) {
  all["Conv"] = {[](Call& call) { return convolved_as(call, call[0], call[1], call[2]); }, WEFT_WINDOWS "group",
                 "dw?w"};
  all["ConvTranspose"] = {transposed_convolution, WEFT_WINDOWS "group output_padding output_shape", "dw?w"};
  all["MaxPool"] = {max_pool, WEFT_WINDOWS "ceil_mode storage_order=0|1", "d", 2};
  all["AveragePool"] = {average_pool, WEFT_WINDOWS "ceil_mode count_include_pad"};
  all["LpPool"] = {lp_pool, WEFT_WINDOWS "ceil_mode p"};
  all["GlobalAveragePool"] = {[](Call& call) { return over_image(Reducing::mean, call[0]); }};
  all["GlobalMaxPool"] = {[](Call& call) { return over_image(Reducing::amax, call[0]); }};
  all["GlobalLpPool"] = {[](Call& call) { return roots(call, over_image(Reducing::sum, powers(call))); }, "p"};
}

}  // namespace weft::detail::onnx::reading
