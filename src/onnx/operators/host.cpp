// The operators that read values on the host: those whose result's size depends on values, and those on bits.
#include <numeric>

#include "onnx/operators/common.hpp"
#include "weft/ops/selection.hpp"

namespace weft::detail::onnx::reading {
namespace {

// The row-major numbers of the elements that are not 0.
Wholes true_places(const Call& call, In x) {
  Wholes places;
  for (Index at = 0; const Index truth : call.read_wholes(cast(x, DType::boolean))) {
    if (truth != 0) places.push_back(at);
    ++at;
  }
  return places;
}

Array non_zero(Call& call) {
  const Extents extents = call[0].shape();
  const Wholes places = true_places(call, call[0]);
  Wholes all;
  for (int axis = 0; axis < extents.size(); ++axis) {
    const Index inner = product(extents, axis + 1);
    for (const Index place : places) all.push_back(place / inner % extents[axis]);
  }
  call.type = DType::int64;
  return reshape(list_of(all), {extents.size(), places.size()});
}

Array compress(Call& call) {
  return index_select(call.has("axis") ? call[0] : flatten(call[0]), call.whole("axis", 0),
                      list_of(true_places(call, call[1])));
}

Box<float> box_of(const double* numbers, bool by_center) {
  Box<float> box{};
  for (const int i : {0, 1}) {
    const auto a = static_cast<float>(numbers[i]);
    const auto b = static_cast<float>(numbers[2 + i]);
    box.low[i] = by_center ? a - b / 2 : smaller(a, b);
    box.high[i] = by_center ? a + b / 2 : larger(a, b);
  }
  return box;
}

Array non_max_suppression(Call& call) {
  const Extents extents = call[1].shape();
  require(extents.size() == 3 && call[0].shape() == Extents{extents[0], extents[2], 4}, "the boxes ", call[0].shape(),
          " do not fit the scores ", extents);
  const Reals boxes = call.read_reals(call[0]);
  const Reals scores = call.read_reals(call[1]);
  const Index most = call.whole_input(2, 0);
  const double most_overlap = call.real_input(3, 0);
  const double least_score = call.real_input(4, -infinity<double>);
  Wholes chosen;
  for (Index row = 0; row < extents[0] * extents[1] && !scores.empty(); ++row) {
    const double* own = scores.data() + row * extents[2];
    Wholes order;
    for (Index i = 0; i < extents[2]; ++i) {
      if (own[i] > least_score) order.push_back(i);
    }
    std::ranges::stable_sort(order, [&](Index a, Index b) { return own[a] > own[b]; });
    std::vector<Box<float>> kept;
    for (auto next = order.begin(); next != order.end() && std::ssize(kept) < most; ++next) {
      const Box<float> box =
          box_of(boxes.data() + 4 * (row / extents[1] * extents[2] + *next), call.flag("center_point_box"));
      if (std::ranges::any_of(kept, [&](const auto& other) { return box.overlap(other) > most_overlap; })) continue;
      kept.push_back(box);
      chosen.insert(chosen.end(), {row / extents[1], row % extents[1], *next});
    }
  }
  call.type = DType::int64;
  return reshape(list_of(chosen), {chosen.size() / 3, 3});
}

using Bits = std::uint64_t;

// A narrower type is widened with its sign, and the result is cut back to it.
Array on_bits(const Call& call, Bits (*combine)(Bits, Bits)) {
  const auto operand = [&](int input) { return cast(call.stored(input).array, DType::int64); };
  require(!call.stored(0).array.is_floating(), "it takes integers");
  const Extents extents = broadcast(operand(0).shape(), operand(call.count() - 1).shape());
  Wholes values = call.read_wholes(expand(operand(0), extents));
  const Wholes others = call.read_wholes(expand(operand(call.count() - 1), extents));
  for (std::size_t i = 0; i < values.size(); ++i)
    values[i] = static_cast<Index>(combine(static_cast<Bits>(values[i]), static_cast<Bits>(others[i])));
  return reshape(list_of(values), extents);
}

Array bit_shift(Call& call) {
  if (call.attribute("direction").words.at(0) == "LEFT")
    return on_bits(call, [](Bits a, Bits by) -> Bits { return by < 64 ? a << by : 0; });
  return on_bits(call, [](Bits a, Bits by) -> Bits { return by < 64 ? a >> by : 0; });
}

}  // namespace

void add_host_operators(Operators& all) {
  all["NonZero"] = {non_zero, "", "-"};
  all["Compress"] = {compress, "axis", "=-"};
  all["NonMaxSuppression"] = {non_max_suppression, "center_point_box=0|1", "--?---"};
  all["BitwiseAnd"] = {[](Call& call) { return on_bits(call, [](Bits a, Bits b) { return a & b; }); }, "", "--"};
  all["BitwiseOr"] = {[](Call& call) { return on_bits(call, [](Bits a, Bits b) { return a | b; }); }, "", "--"};
  all["BitwiseXor"] = {[](Call& call) { return on_bits(call, [](Bits a, Bits b) { return a ^ b; }); }, "", "--"};
  all["BitwiseNot"] = {[](Call& call) { return on_bits(call, [](Bits a, Bits /*same*/) { return ~a; }); }, "", "-"};
  all["BitShift"] = {bit_shift, "direction=LEFT|RIGHT", "--"};
}

}  // namespace weft::detail::onnx::reading
