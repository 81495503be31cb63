// The operators on the integer kernels, which only reading/lowering.cpp makes. All activations are uint8.
#include "onnx/operators/windows.hpp"
#include "onnx/reading/integer_step.hpp"

namespace weft::detail::onnx::reading {
namespace {

using kernels::IntegerFilters;
using kernels::strip_rows;

Array bytes(Call& call, int input = 0) {
  call.type = call.step.integer->out;
  return call.stored(input).array;
}

integer::Coding in_steps(const IntegerStep& step, integer::Coding coding) {
  return {coding.scale / step.scale, coding.zero};
}

std::array<integer::Window, 3> listed(const Windows& windows) {
  std::array<integer::Window, 3> all{};
  for (int axis = 0; axis < windows.spatial; ++axis) {
    const auto at = [&](const Extents& list) { return convert<std::int32_t>(static_cast<double>(list[axis])); };
    all.at(static_cast<std::size_t>(axis)) = {at(windows.kernel), at(windows.stride), at(windows.before),
                                              at(windows.after), at(windows.dilation)};
  }
  return all;
}

Array layer(Call& call) {
  const IntegerStep& step = *call.step.integer;
  const Array x = bytes(call);
  integer::Layer how = step.layer;
  if (!step.is_linear) {
    Windows windows(call, x, part(step.filter_extents, 2));
    windows.follow_auto_pad(call, x);
    how.windows = listed(windows);
  }
  require(x.rank() > 0 && x.size(step.is_linear ? -1 : 1) == step.filter_extents[1] * how.groups, x.shape(),
          " does not fit the weight ", step.filter_extents);
  return dynamic::integer_layer(how, step.is_linear, step.out, x, step.packed, call[1], call.stored(2).array);
}

Array sum(Call& call) {
  const IntegerStep& step = *call.step.integer;
  const Extents extents = broadcast(bytes(call).shape(), bytes(call, 1).shape());
  const auto operand = [&](int input) {
    return bytes(call, input).shape() == extents ? bytes(call, input) : expand(bytes(call, input), extents);
  };
  return dynamic::rescale(in_steps(step, step.input), in_steps(step, step.other), step.range, step.out, operand(0),
                          operand(1));
}

Array largest(Call& call) {
  const Array x = bytes(call);
  return dynamic::integer_pool({false, listed(Pooling(call, x).rounded_down())}, DType::uint8, x);
}

Array averaged(Call& call, const std::array<integer::Window, 3>& windows) {
  const IntegerStep& step = *call.step.integer;
  const float taps = static_cast<float>(windows[0].kernel) * static_cast<float>(windows[1].kernel) *
                     static_cast<float>(windows[2].kernel);
  return dynamic::integer_pool({true, windows, step.input.zero, step.input.scale / (step.scale * taps), step.range},
                               step.out, bytes(call));
}

Array window_average(Call& call) { return averaged(call, listed(Pooling(call, bytes(call)))); }

// Over the axes of a ReduceMean or, with no such attribute, over the image.
Array mean(Call& call) {
  const IntegerStep& step = *call.step.integer;
  const Array x = bytes(call);
  const Extents image = axes_from(2, x.rank());
  const Extents axes = call.has("axes") ? extents_from(call.wholes("axes")) : image;
  require(!axes.empty(), x.shape(), " has no spatial axis");
  if (x.rank() < 3 || x.rank() > 5 || x.count() == 0 || product(x.shape(), 2) > (1 << 23) ||
      axes_mask(axes, x.rank()) != axes_mask(image, x.rank())) {
    const Array y = reduce(Reducing::mean, dynamic::rescale(step.input, {}, {}, DType::float32, x, {}), axes,
                           call.flag("keepdims", true));
    return step.out == DType::uint8 ? dynamic::quantize(y, step.scale, step.range) : y;
  }
  std::array<integer::Window, 3> windows{};
  for (const Index axis : image)
    windows.at(static_cast<std::size_t>(axis - 2)).kernel = static_cast<std::int32_t>(x.size(axis));
  const Array y = averaged(call, windows);
  return call.flag("keepdims", true) ? y : reshape(y, part(x.shape(), 0, 2));
}

// Writes one filter's lane of its strip. Its weights are int8, in the order [channels, taps].
void pack_filter(IntegerStep& step, const IntegerFilters& form, const std::vector<std::int32_t>& weights,
                 std::int32_t zero, Index number, std::int32_t* lane) {
  const Index taps = form.runs * form.taps_in_run, channels = std::ssize(weights) / taps;
  std::vector<std::int8_t> laid(static_cast<std::size_t>(4 * form.runs * form.run_words));
  std::int32_t total = 0;
  for (Index tap = 0; tap < taps; ++tap) {
    std::int8_t* const to =
        laid.data() + tap / form.taps_in_run * 4 * form.run_words + tap % form.taps_in_run * channels;
    for (Index c = 0; c < channels; ++c) total += (to[c] = static_cast<std::int8_t>(weights[c * taps + tap])) - zero;
  }
  for (std::size_t at = 0; at < laid.size(); at += 2) {
    // Two weights of unlike signs cannot go further than either alone.
    step.layer.has_small_pairs = step.layer.has_small_pairs && std::abs(laid[at] + laid[at + 1]) <= 128;
  }
  for (Index word = 0; word < form.runs * form.run_words; ++word)
    std::memcpy(lane + (IntegerFilters::head_lines + word) * strip_rows, &laid[4 * word], 4);
  step.layer.has_weight_zeros = step.layer.has_weight_zeros || zero != 0;

  // A bias that was stored as a whole number of the sum's steps becomes that number again.
  const auto scale = static_cast<float>(step.weights.scales[number]);
  double bias = step.weights.biases[number];
  if (step.out == DType::uint8) {
    bias /= scale;
    if (std::abs(bias - std::round(bias)) <= 3e-7 * std::abs(bias)) bias = std::round(bias);
  }
  lane[IntegerFilters::sums * strip_rows] = total * 256 + (zero & 0xFF);
  lane[IntegerFilters::scales * strip_rows] = std::bit_cast<std::int32_t>(scale / step.scale);
  lane[IntegerFilters::biases * strip_rows] = std::bit_cast<std::int32_t>(static_cast<float>(bias));
}

}  // namespace

void pack(Step& step) {
  IntegerStep& own = *step.integer;
  const Array values = own.weights.values;
  const Layout& layout = values.node->layout;
  const Index filters = values.size(0), groups = own.is_linear ? 1 : step.whole("group", 1);
  kernels::ConvolutionShape shape{1, groups, values.size(1), filters / groups, {}};
  for (int axis = 2; axis < values.rank(); ++axis) shape.axes[3 - values.rank() + axis].kernel = values.size(axis);
  if (const Attribute* dilations = step.find("dilations"); dilations != nullptr && !dilations->wholes.empty())
    shape.axes[2].dilation = dilations->wholes.back();
  const IntegerFilters form(shape);

  own.filter_extents = layout.extents;
  own.layer = {static_cast<std::int32_t>(filters),
               static_cast<std::int32_t>(groups),
               {},
               own.input.zero,
               own.range,
               false,
               true};
  own.packed = dynamic::known_array(DType::int32, form.words());
  auto* const words = dynamic::known_elements<std::int32_t>(own.packed);
  std::fill_n(words, form.words(), 0);

  const bool is_signed = values.type == DType::int8;
  const Layout within{part(layout.extents, 1), part(layout.strides, 1)};
  Wholes places(static_cast<std::size_t>(within.count()));
  for (Index at = 0; at < within.count(); ++at) places[at] = within.offset_of(at);
  std::vector<std::int32_t> weights(places.size());
  for (Index filter = 0; filter < filters; ++filter) {
    const std::uint8_t* const first = static_cast<const std::uint8_t*>(values.node->data) + filter * layout.strides[0];
    for (std::size_t at = 0; at < places.size(); ++at) weights[at] = (first[places[at]] ^ (is_signed ? 128 : 0)) - 128;
    const auto zero = static_cast<std::int32_t>(own.weights.zeros[filter] - (is_signed ? 0 : 128));
    pack_filter(own, form, weights, zero, filter, words + form.offset(filter / form.filters, filter % form.filters));
  }
  own.weights = {};
}

void add_integer_operators(Operators& all) {
  const auto add = [&](const char* name, Array (*run)(Call&)) { all[name] = {run, "", "-"}; };
  add(" Quantize", [](Call& call) {
    call.type = DType::uint8;
    return dynamic::quantize(cast(call[0], DType::float32), call.step.integer->scale, call.step.integer->range);
  });
  add(" Rescale", [](Call& call) {
    const IntegerStep& step = *call.step.integer;
    return dynamic::rescale(in_steps(step, step.input), {}, step.range, step.out, bytes(call), {});
  });
  add(" Same", [](Call& call) { return call.stored(0).array; });
  add(" ToBytes", [](Call& call) { return call.type = DType::uint8, call[0] + 128; });
  add(" FromBytes", [](Call& call) { return call.type = DType::int8, call[0] - 128; });
  add(" IntegerLayer", layer);
  add(" IntegerAdd", sum);
  add(" IntegerMaxPool", largest);
  add(" IntegerAveragePool", window_average);
  add(" IntegerMean", mean);
}

}  // namespace weft::detail::onnx::reading
