// The operators that read and write at listed places.
#include "onnx/operators/common.hpp"

namespace weft::detail::onnx::reading {
namespace {

Array gather_operator(Call& call) {
  const Array x = call.viewed(0);
  const Array index = call[1];
  if (const Quantized* table = quantized_of(x.node.get()))
    return {table->ops->rows("Gather", *x.node, dynamic::at_home(wrapped(index, x.size(0))).node), DType::float32};
  const int axis = x.axis(call.whole("axis", 0));
  if (index.is_known && index.rank() == 0) return select(x, axis, call.whole_input(1, 0));
  const Array slices = index_select(x, axis, flatten(wrapped(index, x.size(axis))));
  return reshape(slices, joined(joined(part(x.shape(), 0, axis), index.shape()), part(x.shape(), axis + 1)));
}

Array gather_elements(Call& call) {
  const Index axis = call.whole("axis", 0);
  return gather(call[0], axis, wrapped(call[1], call[0].size(axis)));
}

// The last axis of `index` lists a place along each of `extents`. This gives their row-major numbers, or -1 for a place
// that does not exist, which the op that takes it then refuses.
Array flat_places(In index, const Extents& extents) {
  const Array limits = list_of(list_from(extents));
  const Array places = where(index < 0, index + limits, index);
  const Array is_outside = cast(map(Function::LogicalOr, places < 0, limits <= places), DType::int64);
  const Array numbers = reduce(Reducing::sum, places * list_of(list_from(dense_strides(extents))), -1, false);
  return where(equal(reduce(Reducing::sum, is_outside, -1, false), 0), numbers, -1);
}

Array gather_nd(Call& call) {
  const Array x = call[0];
  const Array index = call[1];
  const Extents extents = x.shape();
  const Index batch_axes = call.whole("batch_dims", 0);
  require(batch_axes >= 0 && batch_axes < index.rank() && batch_axes + index.size(-1) <= x.rank(), "the indices ",
          index.shape(), " do not fit ", extents);
  const auto first = static_cast<int>(batch_axes);
  const auto end = static_cast<int>(first + index.size(-1));
  require(part(index.shape(), 0, first) == part(extents, 0, first), "the indices ", index.shape(),
          " have another batch than ", extents);
  const Array places = flat_places(index, part(extents, first, end));
  const Array starts = reshape(count_up(product(extents, 0, first)) * static_cast<double>(product(extents, first, end)),
                               joined(part(extents, 0, first), repeated(places.rank() - first, 1)));
  const Array rows = index_select(reshape(x, {product(extents, 0, end), product(extents, end)}), 0,
                                  flatten(where(places < 0, places, places + starts)));
  return reshape(rows, joined(places.shape(), part(extents, end)));
}

Array scattered(Call& call, In x, Index axis, In index, In source) {
  const DType type = x.type == DType::boolean ? DType::int64 : x.type;
  return cast(scatter(cast(x, type), axis, index, cast(source, type), call.word("reduction", "none") == "add"), x.type);
}

Array scatter_elements(Call& call) {
  const Index axis = call.whole("axis", 0);
  return scattered(call, call[0], axis, wrapped(call[1], call[0].size(axis)), call[2]);
}

Array scatter_nd(Call& call) {
  const Extents extents = call[0].shape();
  require(call[1].size(-1) <= extents.size(), "the indices ", call[1].shape(), " do not fit ", extents);
  const auto end = static_cast<int>(call[1].size(-1));
  const Array places = flatten(flat_places(call[1], part(extents, 0, end)));
  const Extents block{places.count(), product(extents, end)};
  const Array rows = reshape(call[0], replaced(block, 0, product(extents, 0, end)));
  return reshape(scattered(call, rows, 0, expand(unsqueeze(places, 1), block), reshape(call[2], block)), extents);
}

Array one_hot(Call& call) {
  const Index depth = call.whole_input(1, 0);
  const Array index = cast(call[0], DType::int64);
  const Array is_hot =
      equal(unsqueeze(call.opset() >= 11 ? wrapped(index, depth) : index, index.rank()), count_up(depth));
  call.type = call.stored(2).type;
  return move_axis(where(is_hot, select(call[2], 0, 1), select(call[2], 0, 0)), -1, call.whole("axis", -1));
}

Array reverse_sequence(Call& call) {
  const Array x = call[0];
  const int time = x.axis(call.whole("time_axis", 0));
  const Array steps = laid_along(count_up(x.size(time)), time, x.rank());
  const Array lengths = laid_along(call[1], x.axis(call.whole("batch_axis", 1)), x.rank());
  return gather(x, time, expand(where(steps < lengths, lengths - 1 - steps, steps), x.shape()));
}

}  // namespace

void add_indexing_operators(Operators& all) {
  all["Gather"] = {gather_operator, "axis", "=-"};
  all["GatherElements"] = {gather_elements, "axis", "=-"};
  all["GatherND"] = {gather_nd, "batch_dims", "=-"};
  all["Scatter"] = all["ScatterElements"] = {scatter_elements, "axis reduction=none|add", "--d"};
  all["ScatterND"] = {scatter_nd, "reduction=none|add", "--d"};
  all["OneHot"] = {one_hot, "axis", "---"};
  all["ReverseSequence"] = {reverse_sequence, "batch_axis=0|1 time_axis=0|1", "d-"};
}

}  // namespace weft::detail::onnx::reading
