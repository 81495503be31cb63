// The primitives that view, move, pick and reduce elements.
#include "graph/primitives/typed.hpp"
#include "weft/ops/cat.hpp"
#include "weft/ops/indexing.hpp"
#include "weft/ops/pad.hpp"
#include "weft/ops/rearrange.hpp"
#include "weft/ops/reduction.hpp"
#include "weft/ops/scan.hpp"
#include "weft/ops/softmax.hpp"
#include "weft/ops/sort.hpp"

namespace weft::detail::dynamic {
namespace {

Array reduce_body(Reducing how, In x, List axes, bool keep) {
  switch (how) {
    case Reducing::sum: return on_numbers(x, [&](const auto& y) { return sum(y, axes, keep); });
    case Reducing::mean: return on_floats(x, [&](const auto& y) { return mean(y, axes, keep); });
    case Reducing::amax: return on_numbers(x, [&](const auto& y) { return amax(y, axes, keep); });
    case Reducing::amin: return on_numbers(x, [&](const auto& y) { return amin(y, axes, keep); });
    case Reducing::prod: return on_numbers(x, [&](const auto& y) { return prod(y, axes, keep); });
    case Reducing::argmax: return on_numbers(x, [&](const auto& y) { return argmax(y, axes, keep); });
    case Reducing::argmin: return on_numbers(x, [&](const auto& y) { return argmin(y, axes, keep); });
    default: return on_floats(x, [&](const auto& y) { return logsumexp(y, axes, keep); });
  }
}

Array along_body(Along how, In x, Index axis) {
  switch (how) {
    case Along::softmax: return on_floats(x, [&](const auto& y) { return softmax(y, axis); });
    case Along::log_softmax: return on_floats(x, [&](const auto& y) { return log_softmax(y, axis); });
    case Along::cumsum: return on_numbers(x, [&](const auto& y) { return cumsum(y, axis); });
    case Along::cumprod: return on_numbers(x, [&](const auto& y) { return cumprod(y, axis); });
    case Along::flip: return on_all(x, [&](const auto& y) { return flip(y, axis); });
    default: return on_numbers(x, [&](const auto& y) { return argsort(y, axis, {how == Along::descending_places}); });
  }
}

// Bytes are viewed and picked as they are.
Array on_stored(In x, const auto& body) { return on<float, double, std::int64_t, bool, std::uint8_t>(x, body); }

Array cat_body(const Arrays& parts, Index axis) {
  return on_all(parts.at(0), [&]<class X>(const X& first) {
    std::vector<X> all;
    for (const Array& part : parts) all.push_back(typed(part, first));
    return weft::cat(all, axis);
  });
}

}  // namespace

#ifdef WEFT_HAS_CUDA
inline namespace on_cuda {
#else
inline namespace on_cpu {
#endif

void install_movement() {
  reshape.bodies[kind] = [](In x, List to) {
    return on_stored(x, [&](const auto& y) { return weft::reshape(y, to); });
  };
  permute.bodies[kind] = [](In x, List axes) {
    return on_stored(x, [&](const auto& y) { return weft::permute(y, axes); });
  };
  expand.bodies[kind] = [](In x, List to) { return on_stored(x, [&](const auto& y) { return weft::expand(y, to); }); };
  slice_by.bodies[kind] = [](In x, Index axis, Index start, Index end, Index step) {
    return on_all(x, [&](const auto& y) { return weft::slice(y, axis, start, end, step); });
  };
  select.bodies[kind] = [](In x, Index axis, Index index) {
    return on_stored(x, [&](const auto& y) { return weft::select(y, axis, index); });
  };
  cat.bodies[kind] = cat_body;
  pad_last.bodies[kind] = [](In x, List amounts, PadMode mode, double value) {
    return on_all(x, [&](const auto& y) { return weft::pad(y, amounts, {mode, value}); });
  };
  gather.bodies[kind] = [](In x, Index axis, In index) {
    return on_all(x, [&](const auto& y) { return weft::gather(y, axis, typed<std::int64_t>(index)); });
  };
  index_select.bodies[kind] = [](In x, Index axis, In index) {
    return on_stored(x, [&](const auto& y) { return weft::index_select(y, axis, typed<std::int64_t>(index)); });
  };
  scatter.bodies[kind] = [](In x, Index axis, In index, In source, bool adds) {
    const auto places = typed<std::int64_t>(index);
    return on_numbers(x, [&](const auto& y) {
      return adds ? scatter_add(y, axis, places, typed(source, y)) : weft::scatter(y, axis, places, typed(source, y));
    });
  };
  reduce.bodies[kind] = reduce_body;
  along_axis.bodies[kind] = along_body;
}

}  // namespace on_cuda or on_cpu
}  // namespace weft::detail::dynamic
