// The operators that read shapes, make tensors, and view, join, cut and pad them.
#include "onnx/operators/common.hpp"
#include "weft/ops/pad.hpp"

namespace weft::detail::onnx::reading {
namespace {

// As Python takes the end of a slice.
Index clamped_place(Index place, Index extent) {
  return std::clamp<Index>(place < 0 ? place + extent : place, 0, extent);
}

Array shape(Call& call) {
  const Array x = call.stored(0).array;
  Wholes extents;
  for (Index axis = clamped_place(call.whole("start", 0), x.rank());
       axis < clamped_place(call.whole("end", max_rank), x.rank()); ++axis) {
    extents.push_back(x.size(axis));
  }
  call.type = DType::int64;
  return list_of(extents);
}

Array reshape_operator(Call& call) {
  const Array x = call.viewed(0);
  Extents extents = extents_from(call.read_wholes(call[1]));
  for (int axis = 0; axis < extents.size(); ++axis) {
    if (extents[axis] == 0 && !call.flag("allowzero")) extents[axis] = x.size(axis);
  }
  return reshape(x, extents);
}

Array flatten_operator(Call& call) {
  const Array x = call.viewed(0);
  const int axis = call.whole("axis", 1) == x.rank() ? x.rank() : x.axis(call.whole("axis", 1));
  return reshape(x, {product(x.shape(), 0, axis), product(x.shape(), axis)});
}

Array squeeze(Call& call) {
  const Array x = call.viewed(0);
  const Wholes axes = call.list("axes", 1);
  Extents kept;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const bool is_named = std::ranges::any_of(axes, [&](Index each) { return x.axis(each) == axis; });
    require(!is_named || x.size(axis) == 1, "axis ", axis, " of ", x.shape(), " is not 1");
    if (axes.empty() ? x.size(axis) != 1 : !is_named) kept.push_back(x.size(axis));
  }
  return reshape(x, kept);
}

Array unsqueeze_operator(Call& call) {
  const Array x = call.viewed(0);
  const Wholes axes = call.list("axes", 1);
  Extents extents = extents_from(Wholes(static_cast<std::size_t>(x.rank()) + axes.size(), dyn));
  for (const Index axis : axes) {
    const int at = wrap_axis(axis, extents.size());
    require(at >= 0 && extents[at] == dyn, "the axis ", axis, " is out of range, or named twice");
    extents[at] = 1;
  }
  for (int axis = 0, own = 0; axis < extents.size(); ++axis) {
    if (extents[axis] == dyn) extents[axis] = x.size(own++);
  }
  return reshape(x, extents);
}

Array transpose_operator(Call& call) {
  Wholes reversed = list_from(row_major_order(call.viewed(0).rank()));
  std::ranges::reverse(reversed);
  return permute(call.viewed(0), extents_from(call.wholes("perm", reversed)));
}

Extents given_extents(const Call& call, int input) {
  const Extents extents = extents_from(call.read_wholes(call[input]));
  check_extents("the shape", extents, sizeof(double));
  return extents;
}

Array tile(Call& call) {
  Array x = call[0];
  const Extents repeats = given_extents(call, 1);
  require(repeats.size() == x.rank(), "there are ", repeats.size(), " repeats for ", x.shape());
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (repeats[axis] == 1) continue;
    const Extents extents = x.shape();
    const Extents block{product(extents, 0, axis), 1, product(extents, axis)};
    const Array copies = expand(reshape(x, block), replaced(block, 1, repeats[axis]));
    check_extents("the result", {extents[axis], repeats[axis]}, 1);
    x = reshape(copies, replaced(extents, axis, extents[axis] * repeats[axis]));
  }
  return x;
}

Array concat(Call& call) {
  Arrays parts;
  for (int i = 0; i < call.count(); ++i) parts.push_back(call[i]);
  return cat(parts, call.whole("axis"));
}

Array split(Call& call) {
  const Array x = call[0];
  const Index axis = call.whole("axis", 0);
  const Index extent = x.size(axis);
  Wholes sizes = call.list("split", 1);
  if (sizes.empty()) {
    const Index count = call.has("num_outputs") ? call.positive("num_outputs") : std::ssize(call.step.outputs);
    require(count == std::ssize(call.step.outputs) && (call.has("num_outputs") || extent % count == 0), x.shape(),
            " does not split into ", count, " outputs");
    for (Index i = 0, each = (extent + count - 1) / count; i < count; ++i)
      sizes.push_back(std::clamp<Index>(extent - i * each, 0, each));
  }
  for (const Array& part : split_by(x, axis, sizes)) call.add(part);
  return {};
}

Array slice_operator(Call& call) {
  Array x = call[0];
  const Wholes starts = call.list("starts", 1);
  const Wholes ends = call.list("ends", 2);
  const Wholes axes = call.list("axes", 3);
  const Wholes steps = call.list("steps", 4);
  for (std::size_t i = 0; i < starts.size(); ++i) {
    const Index axis = axes.empty() ? static_cast<Index>(i) : axes.at(i);
    const Index step = steps.empty() ? 1 : larger(steps.at(i), -highest<Index>);
    if (step >= 0) {
      x = slice_by(x, axis, starts[i], ends.at(i), step);
      continue;
    }
    const Index last = x.size(axis) - 1;
    const auto mirrored = [&](Index place, Index least) {
      return last - larger(smaller(place < 0 ? place + last + 1 : place, last), least);
    };
    x = slice_by(along_axis(Along::flip, x, axis), axis, larger<Index>(mirrored(starts[i], 0), 0),
                 mirrored(ends.at(i), -1), -step);
  }
  return x;
}

Array pad_operator(Call& call) {
  const Array x = call[0];
  Wholes amounts = call.list("pads", 1);
  if (call.has(3)) {
    const Wholes axes = call.read_wholes(call[3]);
    const Wholes given = std::exchange(amounts, Wholes(2 * static_cast<std::size_t>(x.rank())));
    for (std::size_t i = 0; i < axes.size(); ++i) {
      amounts[x.axis(axes[i])] = given.at(i);
      amounts[x.rank() + x.axis(axes[i])] = given.at(axes.size() + i);
    }
  }
  const std::string_view mode = call.word("mode", "constant");
  if (mode != "constant")
    return pad(x, amounts, mode == "edge" ? PadMode::replicate : mode == "wrap" ? PadMode::circular : PadMode::reflect);
  const Array value = call[2];
  if (!value || value.count() == 0) return pad(x, amounts, PadMode::constant, call.real("value", 0));
  if (value.is_known && x.is_floating()) return pad(x, amounts, PadMode::constant, call.real_input(2, 0));
  return where(pad(filled(x.shape(), 1, DType::boolean), amounts, PadMode::constant),
               pad(x, amounts, PadMode::constant), reshape(value, {}));
}

Array center_crop_pad(Call& call) {
  const Array x = call[0];
  const Extents extents = given_extents(call, 1);
  const Wholes axes = call.wholes("axes", list_from(row_major_order(x.rank())));
  require(std::ssize(axes) == extents.size(), "there are ", extents.size(), " extents for ", axes.size(), " axes");
  Wholes amounts(2 * static_cast<std::size_t>(x.rank()));
  for (int i = 0; i < extents.size(); ++i) {
    const Index more = extents[i] - x.size(axes[i]);
    amounts[x.axis(axes[i])] = more / 2;
    amounts[x.rank() + x.axis(axes[i])] = more - more / 2;
  }
  return pad(x, amounts, PadMode::constant);
}

Array depth_to_space(Call& call) {
  const Array x = call[0];
  const Index side = call.positive("blocksize");
  require(x.rank() == 4 && x.size(1) % (side * side) == 0, x.shape(), " does not fit the block size ", side);
  const Index n = x.size(0), c = x.size(1) / (side * side), h = x.size(2), w = x.size(3);
  const Array moved = call.word("mode", "DCR") == "DCR"
                          ? permute(reshape(x, {n, side, side, c, h, w}), {0, 3, 4, 1, 5, 2})
                          : permute(reshape(x, {n, c, side, side, h, w}), {0, 1, 4, 2, 5, 3});
  return reshape(moved, {n, c, h * side, w * side});
}

Array space_to_depth(Call& call) {
  const Array x = call[0];
  const Index side = call.positive("blocksize");
  const Index n = x.size(0), c = x.size(1), h = x.size(2) / side, w = x.size(3) / side;
  const Array moved = permute(reshape(x, {n, c, h, side, w, side}), {0, 3, 5, 1, 2, 4});
  return reshape(moved, {n, c * side * side, h, w});
}

Array constant_of_shape(Call& call) {
  const Array value = call.has("value") ? call.attribute("value").tensor : number(0, DType::float32);
  call.type = value.type;
  return expand(reshape(cast(value, dynamic::widened(value.type)), {}), given_extents(call, 0));
}

Array range(Call& call) {
  const double step = call.real_input(2, 1);
  const double count = std::ceil((call.real_input(1, 0) - call.real_input(0, 0)) / step);
  require(step != 0 && count < 0x1p40, "it has no end, or is too long");
  const auto scalar = [&](int input) { return reshape(call[input], {}); };
  return cast(count_up(static_cast<Index>(larger(count, 0.0))), call[0].type) * scalar(2) + scalar(0);
}

// Each element's column less its row.
Array diagonals_of(In x) { return count_up(x.size(-1)) - unsqueeze(count_up(x.size(-2)), 1); }

Array eye_like(Call& call) {
  require(call[0].rank() == 2, call[0].shape(), " is no matrix");
  if (call.has("dtype")) call.type = type_of_code(call.whole("dtype"));
  return cast(equal(diagonals_of(call[0]), static_cast<double>(call.whole("k", 0))), call.type);
}

Array triangle(Call& call) {
  const Array diagonals = diagonals_of(call[0]);
  const Array offset = call.has(1) ? reshape(call[1], {}) : number(0, DType::int64);
  return where(call.flag("upper", true) ? offset <= diagonals : diagonals <= offset, call[0], 0);
}

}  // namespace

Arrays split_by(const Array& x, Index axis, const Wholes& sizes) {
  Arrays parts;
  Index start = 0;
  for (const Index size : sizes) {
    require(size >= 0 && size <= x.size(axis) - start, "the sizes do not add up to axis ", axis, " of ", x.shape());
    parts.push_back(slice(x, axis, start, start + size));
    start += size;
  }
  require(start == x.size(axis), "the sizes do not add up to axis ", axis, " of ", x.shape());
  return parts;
}

void add_shape_operators(Operators& all) {
  all["Shape"] = {shape, "start end", "-"};
  all["Size"] = {
      [](Call& call) { return call.type = DType::int64, reshape(list_of({call.stored(0).array.count()}), {}); }, "",
      "-"};
  all["Reshape"] = {reshape_operator, "allowzero", "=-"};
  all["Flatten"] = {flatten_operator, "axis", "="};
  all["Squeeze"] = {squeeze, "axes", "=?-"};
  all["Unsqueeze"] = {unsqueeze_operator, "axes", "=?-"};
  all["Transpose"] = {transpose_operator, "perm", "="};
  all["Expand"] = {[](Call& call) { return expand(call[0], broadcast(call[0].shape(), given_extents(call, 1))); }, "",
                   "=-"};
  all["Tile"] = {tile, "", "=-"};
  all["Concat"] = {concat, "axis", "=*"};
  all["Split"] = {split, "axis num_outputs split", "=?-", any_count};
  all["Slice"] = {slice_operator, "axes starts ends", "=?----"};
  all["Pad"] = {pad_operator, "mode=constant|reflect|edge|wrap pads value", "=?---"};
  all["CenterCropPad"] = {center_crop_pad, "axes", "=-"};
  all["DepthToSpace"] = {depth_to_space, "blocksize mode=DCR|CRD", "="};
  all["SpaceToDepth"] = {space_to_depth, "blocksize", "="};
  all["ConstantOfShape"] = {constant_of_shape, "value", "-"};
  all["Range"] = {range, "", "---"};
  all["EyeLike"] = {eye_like, "dtype k", "-"};
  all["Trilu"] = {triangle, "upper", "=?-"};
}

}  // namespace weft::detail::onnx::reading
