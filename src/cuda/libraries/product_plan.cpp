#include "cuda/libraries/product_plan.hpp"

#include "cuda/libraries/plan_cache.hpp"
#include "cuda/libraries/strided.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

namespace {

constexpr Index most_blas_extent = highest<std::int32_t> - 8;  // leaves room for padding

}  // namespace

std::optional<BlasForm> blas_form(const Layout& layout) {
  const int row_axis = layout.rank() - 2;
  const std::optional<Index> step = single_stride(layout, row_axis);
  if (!step) return {};
  for (const bool by_rows : {true, false}) {
    const int along = by_rows ? row_axis + 1 : row_axis;
    const int across = by_rows ? row_axis : row_axis + 1;
    const Index length = layout.extents[along];
    const Index pitch = layout.extents[across] == 1 ? length : layout.strides[across];
    if ((length == 1 || layout.strides[along] == 1) && pitch >= length && pitch <= highest<std::int32_t>) {
      return BlasForm{by_rows, pitch, *step};
    }
  }
  return {};
}

ProductPlan plan_product(const ProductOperand (&operands)[3], bool on_tensor_cores, const LibraryLimits& limits) {
  const Extents& result = operands[2].layout.extents;
  const int row_axis = result.size() - 2;
  const Index count = product(result, 0, row_axis);
  Index m = result[row_axis];
  Index n = result[row_axis + 1];
  Index k = operands[0].layout.extents.back();

  std::optional<BlasForm> forms[3];
  bool by_rows[3];
  Index launches = 1;  // the library's, and one for each copy that it needs
  for (int i = 0; i < 3; ++i) {
    forms[i] = blas_form(operands[i].layout);
    by_rows[i] = i == 2 || (forms[i] ? forms[i]->by_rows : operands[i].layout.strides[row_axis] != 1);
    launches += forms[i] ? 0 : 1;
  }

  ProductPlan plan;
  const Index squares = count * divide_up(m, plain_side) * divide_up(n, plain_side);
  const Index rounds = divide_up(k, plain_depth);
  const bool is_small = rounds <= 4 && squares * rounds <= launches * limits.most_plain_rounds;
  plan.plain = is_small || larger(m, larger(n, k)) > most_blas_extent;
  if (plan.plain) return plan;

  const bool pads = on_tensor_cores && smaller(m, smaller(n, k)) >= limits.least_padded_side &&
                    static_cast<double>(count * m * n) * static_cast<double>(k) >= limits.least_padded_work;
  if (pads) {
    const Index unit = 16 / operands[0].element_bytes;
    if (!by_rows[0]) m = round_up(m, unit);
    if (by_rows[0] || !by_rows[1]) k = round_up(k, unit);
    n = round_up(n, unit);
  }
  const Extents matrices[] = {{m, k}, {k, n}, {m, n}};
  for (int i = 0; i < 3; ++i) {
    const auto& [layout, data, bytes] = operands[i];
    const Extents extents = joined(part(result, 0, row_axis), matrices[i]);
    const bool fits = forms[i] && forms[i]->by_rows == by_rows[i] && extents == layout.extents;
    if (fits && (!pads || (alignment_of(data, 16) == 16 && (forms[i]->pitch | forms[i]->step) * bytes % 16 == 0))) {
      continue;
    }
    const Layout dense = row_major_layout(extents);
    plan.copies[i] = by_rows[i] ? dense : transposed_layout(row_major_layout(transposed_layout(dense).extents));
  }
  return plan;
}

}}  // namespace weft::detail::gpu::WEFT_RELEASE
