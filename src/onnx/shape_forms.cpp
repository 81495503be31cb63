// The ONNX forms of the ops that make, view, move and pick elements.
#include <algorithm>

#include "onnx/site.hpp"
#include "weft/ops/cat.hpp"
#include "weft/ops/embedding.hpp"
#include "weft/ops/indexing.hpp"
#include "weft/ops/matrix.hpp"
#include "weft/ops/pad.hpp"
#include "weft/ops/rearrange.hpp"

namespace weft::detail::onnx {
namespace {

constexpr std::int64_t to_the_end = highest<std::int64_t>;

Term expand_as(const Term& x, const Term& other) {
  return node("Expand", {x, node("Shape", {other}, {}, DType::int64)});
}

template <class W>
Term arange_form(Site& op) {
  const auto& range = op.options<ArangeOp<W, W>>();
  return node("Range", {op.number(&range.start, dtype_of<W>), op.number(&range.end, dtype_of<W>),
                        op.number(&range.step, dtype_of<W>)});
}

Term linspace_form(Site& op) {
  const auto& line = op.options<LinspaceOp<float>>();
  const Size steps = op.size(line.steps);
  const Term start = op.number(&line.start, DType::float64);
  const Term end = op.number(&line.end, DType::float64);
  const Term step = (end - start) / cast(op.builder.whole(most(steps - 1, 1)), DType::float64);
  const Term places = count_up(op.builder, steps);
  const Term from_end = end - cast(op.builder.whole(steps - 1) - places, DType::float64) * step;
  return where(places < op.builder.whole(most(steps / 2, 1)), start + cast(places, DType::float64) * step, from_end);
}

// True where the column is the row plus `offset`.
Term on_diagonal(Builder& builder, const Size& rows, const Size& columns, const Size& offset) {
  return equal(unsqueeze(count_up(builder, rows) + builder.whole(offset), {1}), count_up(builder, columns));
}

// ONNX can keep an extent by its place, and infer one more. Only the rest need arithmetic on shapes.
Term reshape_form(Site& op) {
  const Extents& extents = op.options<ReshapeOp>().extents;
  const Term x = op.stored(0);
  if (std::ranges::count(extents, 0) != 0)
    return node("Reshape", {x, op.builder.list(op.sizes(extents))}, {{"allowzero", 1}});
  Sizes sizes(extents.begin(), extents.end());
  std::vector<int> unknown;
  for (int axis = 0; axis < extents.size(); ++axis) {
    const Index& field = extents.begin()[axis];
    if (!op.varies(field)) continue;
    if (axis < op.rank(0) && op.is(field, op.extent(0, axis))) {
      op.size(field);
      sizes[axis] = 0;
    } else {
      unknown.push_back(axis);
    }
  }
  bool infers = false;
  for (const int axis : unknown) {
    const Index& field = extents.begin()[axis];
    const std::optional<Size> found = infers                   ? op.size(field)
                                      : axis != unknown.back() ? op.try_size(field)
                                                               : std::nullopt;
    sizes[axis] = found.value_or(-1);
    if (!found) op.ignore(field);
    infers = infers || !found;
  }
  return reshape(x, sizes);
}

Term spread_form(Site& op) {
  const auto& spread = op.options<SpreadOp>();
  Sizes sizes = op.sizes(spread.extents);
  for (int axis = 0, own = 0; axis < spread.extents.size(); ++axis) {
    if ((spread.added >> axis & 1U) == 0 && op.extent(0, own++).key() == sizes[axis].key()) sizes[axis] = 1;
  }
  const Term x = unsqueeze(op.stored(0), axes_in(static_cast<unsigned>(spread.added)));
  return std::ranges::all_of(sizes, [](const Size& size) { return size.is(1); }) ? x : expand(x, sizes);
}

Term slice_form(Site& op) {
  const auto& part = op.options<SliceOp>();
  const Size start = op.size(part.start);
  if (part.drop == 0) return slice(op.stored(0), part.axis, start, op.size(part.end), op.size(part.step));
  op.ignore(part.end);
  return node("Gather", {op.stored(0), op.builder.whole(start)}, {{"axis", part.axis}});
}

Term join_form(Site& op) {
  const auto& join = op.options<JoinOp<float, Cpu>>();
  const int axis = wrap_axis(join.axis, op.result_rank());
  std::vector<Term> parts;
  for (int i = 0; i < op.count(); ++i) {
    if (join.stacks != 0) parts.push_back(unsqueeze(op.stored(i), {axis}));
    if (op.rank(i) == op.result_rank()) parts.push_back(op.stored(i));
  }
  return node("Concat", parts, {{"axis", axis}});
}

Term pad_form(Site& op) {
  const auto& padding = op.options<PadOp>();
  const Sizes amounts = op.sizes(padding.amounts);
  const auto rank = static_cast<std::size_t>(op.rank(0));
  Sizes pads(2 * rank, 0);
  for (std::size_t i = 0; i < amounts.size(); ++i) pads[i % 2 * rank + rank - 1 - i / 2] = amounts[i];
  return pad(op.stored(0), pads, op.number(&padding.value, op.result_type()));
}

// Weft crops after it has padded, and ONNX before.
Term fold_form(Site& op) {
  const auto& fold = op.options<FoldOp>();
  const auto axis = static_cast<int>(fold.axis);
  const Size before = op.size(fold.before);
  const Size growth = op.size(fold.growth);
  const Size extent = op.extent(0, axis);
  if (fold.border == kernels::Border::circular) {
    const Term places = count_up(op.builder, extent + growth) - op.builder.whole(before);
    return node("Gather", {op.stored(0), node("Mod", {places, op.builder.whole(most(extent, 1))})}, {{"axis", axis}});
  }
  const Size after = growth - before;
  Sizes pads(2 * static_cast<std::size_t>(op.rank(0)), 0);
  pads[axis] = most(before, 0);
  pads[op.rank(0) + axis] = most(after, 0);
  const Term padded = pad(op.stored(0), pads, {}, fold.border == kernels::Border::reflect ? "reflect" : "edge");
  const Size start = most(before * -1, 0);
  return start.is(0) && least(after, 0).is(0) ? padded : slice(padded, axis, start, start + extent + growth);
}

Term flip_form(Site& op) {
  Term x = op.stored(0);
  for (const Index axis : op.options<FlipOp>().axes) x = op.rank(0) > 0 ? slice(x, axis, -1, -to_the_end, -1) : x;
  return x;
}

Term diagonal_form(Site& op) {
  const auto& diagonal = op.options<DiagonalOp>();
  const Size offset = op.size(*diagonal.arguments.begin());
  const Size above = most(offset, 0);
  const Size below = most(offset * -1, 0);
  if (!diagonal.extents.empty()) {
    if (op.rank(0) != 1) op.refuse("the op has no ONNX form");
    for (const Index& extent : diagonal.extents) op.ignore(extent);
    const Size side = op.extent(0, 0) + above + below;
    return where(on_diagonal(op.builder, side, side, offset), pad(op[0], {above, below}), 0);
  }
  const int down = wrap_axis(diagonal.arguments[1], op.rank(0));
  const int across = wrap_axis(diagonal.arguments[2], op.rank(0));
  Wholes order = axes_in(axes_mask({}, op.rank(0)) - (1U << down) - (1U << across));
  Sizes flat(order.size(), 0);
  flat.emplace_back(-1);
  order.insert(order.end(), {down, across});
  const Size columns = op.extent(0, across);
  const Size length = most(least(op.extent(0, down) - below, columns - above), 0);
  const Size start = below * columns + above;
  return slice(reshape(node("Transpose", {op.stored(0)}, {{"perm", order}}), flat), -1, start,
               start + length * (columns + 1), columns + 1);
}

Term elements_index(const Site& op, int input) { return op.rank(input) == 0 ? unsqueeze(op[input], {0}) : op[input]; }

Term gather_form(Site& op) {
  const Route& route = op.options<GatherOp>().route;
  if (route.slices) return node("Gather", {op.stored(0), reshape(op[1], {-1})}, {{"axis", route.axis}});
  return node("GatherElements", {op.stored(0), elements_index(op, 1)}, {{"axis", route.axis}});
}

Term scatter_form(Site& op) {
  const auto& scatter = op.options<ScatterOp>();
  if (!op.has(2)) op.refuse("the op has no ONNX form");
  const Term index = scatter.route.slices ? expand_as(op[0], op[1]) : elements_index(op, 0);
  return node("ScatterElements", {op[2], index, op[1]},
              {{"axis", scatter.route.axis}, {"reduction", scatter.adds ? "add" : "none"}});
}

Term places_form(Site& op) {
  Size count = 1;
  for (int axis = 0; axis < op.rank(0); ++axis) count = count * op.extent(0, axis);
  return reshape_as(count_up(op.builder, count), op.stored(0));
}

Term put_form(Site& op) {
  const auto flat = [&](int input) { return reshape(op.stored(input), {-1}); };
  return reshape_as(node("ScatterElements", {flat(0), flat(1), flat(2)}), op.stored(0));
}

}  // namespace

void add_shape_forms(Forms& forms) {
  forms["full"] = [](Site& op) {
    const auto& full = op.options<FullOp<float>>();
    return expand(op.number(&full.value, op.result_type()), op.sizes(full.extents));
  };
  forms["full_like"] = [](Site& op) {
    return expand_as(op.number(&op.options<FullLikeOp<float>>().value, op.result_type()), op.stored(0));
  };
  forms["arange"] = arange_form<double>;
  forms["whole_arange"] = arange_form<std::int64_t>;
  forms["linspace"] = linspace_form;
  forms["eye"] = [](Site& op) {
    const auto& eye = op.options<EyeOp<float>>();
    const Size rows = op.size(eye.rows);
    return on_diagonal(op.builder, rows, op.size(eye.columns), 0);
  };

  forms["reshape"] = reshape_form;
  forms["permute"] = [](Site& op) {
    Wholes order;
    for (const Index axis : op.options<PermuteOp>().axes) order.push_back(wrap_axis(axis, op.rank(0)));
    return order.empty() ? op.stored(0) : node("Transpose", {op.stored(0)}, {{"perm", order}});
  };
  forms["spread"] = spread_form;
  forms["slice"] = slice_form;
  forms["join"] = join_form;
  forms["pad"] = pad_form;
  forms["fold"] = fold_form;
  forms["flip"] = flip_form;
  forms["diagonal"] = diagonal_form;
  forms["triangle"] = [](Site& op) {
    const auto& triangle = op.options<TriangleOp>();
    return node("Trilu", {op[0], op.builder.whole(op.size(triangle.offset))}, {{"upper", 1 - triangle.lower}});
  };

  forms["gather"] = gather_form;
  forms["scatter"] = scatter_form;
  forms["embedding"] = [](Site& op) { return node("Gather", {op.stored(1), op[0]}); };
  forms["one_hot"] = [](Site& op) {
    return equal(unsqueeze(op[0], {-1}), count_up(op.builder, op.size(op.options<OneHotOp>().classes)));
  };

  forms["assign"] = [](Site& op) {
    return expand_as(op.has(1) ? op.stored(1) : op.number(&op.options<AssignOp>().number, op.result_type()),
                     op.stored(0));
  };
  forms["places"] = places_form;
  forms["put"] = put_form;
}

}  // namespace weft::detail::onnx
