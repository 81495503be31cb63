// Matrix products.
#pragma once

#include "weft/kernels/matmul.hpp"
#include "weft/ops/primitives.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// Which operands of a product are read with their last two axes swapped.
struct Flips {
  bool a = false;
  bool b = false;
};

// a x b + bias, for matrices that fit and whose leading axes broadcast. Its gradients are products again.
template <class T, class D>
WEFT_NOINLINE Any<T, D> multiply(const char* op, const Any<T, D>& a, const Any<T, D>& b, Flips flips,
                                 const Any<T, D>& bias = absent<T, D>()) {
  const Any<T, D> row = row_major(op, bias);
  if (!usable(op, a, b) || !usable_or_absent(op, row)) return {};
  kernels::Matmul<T> kernel{};
  const auto read = [](const Layout& x, bool flip, Index& rows, Index& row_step, Index& columns, Index& column_step) {
    const int across = x.rank() - (flip ? 2 : 1);
    const int down = x.rank() - (flip ? 1 : 2);
    rows = x.extents[down];
    row_step = x.strides[down];
    columns = x.extents[across];
    column_step = x.strides[across];
  };
  read(layout_of(a), flips.a, kernel.m, kernel.a_row, kernel.k, kernel.a_column);
  read(layout_of(b), flips.b, kernel.k, kernel.b_row, kernel.n, kernel.b_column);
  if (a.rank() > 2 || b.rank() > 2) {
    const Layout a_batch{part(a.shape(), 0, a.rank() - 2), a.strides()};
    const Layout b_batch{part(b.shape(), 0, b.rank() - 2), b.strides()};
    kernel.batch = broadcast_rule(a_batch.extents, b_batch.extents).extents;
    kernel.a_batch = broadcast_strides(a_batch, kernel.batch);
    kernel.b_batch = broadcast_strides(b_batch, kernel.batch);
  }
  Any<T, D> c = allocate<T>(op, a, joined(kernel.batch, {kernel.m, kernel.n}));
  kernel.a = data_of(a);
  kernel.b = data_of(b);
  kernel.bias = data_of(row);
  kernel.c = data_of(c);
  if (!launch(c, op, kernel)) return {};

  const auto backward = [op, flips, a_extents = a.shape(), b_extents = b.shape()](auto& pass) {
    const auto g = pass.gradient();
    if (pass.wants(0)) {
      const auto other = pass.saved(1);
      auto whole = flips.a ? multiply(op, other, g, {flips.b, true}) : multiply(op, g, other, {false, !flips.b});
      pass.give(0, sum_to(op, std::move(whole), a_extents));
    }
    if (pass.wants(1)) {
      const auto other = pass.saved(0);
      auto whole = flips.b ? multiply(op, g, other, {true, flips.a}) : multiply(op, other, g, {!flips.a, false});
      pass.give(1, sum_to(op, std::move(whole), b_extents));
    }
    if (pass.wants(2)) pass.give(2, sum_to(op, g, g.shape().back()));
  };
  record(op, c, {a, b, bias}, {for_input(1, a), for_input(0, b)}, backward);
  return c;
}

// All the rows of `x`, of any rank from 1, times one matrix, as a single product. The result has `extents`.
template <class T, class D>
Any<T, D> multiply_rows(const char* op, const Any<T, D>& x, const Any<T, D>& matrix, bool flip, const Any<T, D>& bias,
                        const Extents& extents) {
  const Any<T, D> rows = x.rank() == 2 ? x : reshaped(op, x, {product(x.shape(), 0, x.rank() - 1), x.shape().back()});
  Any<T, D> y = multiply(op, rows, matrix, {false, flip}, bias);
  return y.shape() == extents || !y.valid() ? y : reshaped(op, y, extents);
}

constexpr Verdict matmul_rule(const Extents& a, const Extents& b) {
  if (a.empty() || b.empty()) return {"each side needs at least one axis", 0, 1};
  const Index inner = b[larger(b.size() - 2, 0)];
  if (!agree(a.back(), inner)) return {"the inner extents differ", a.back(), inner};
  Verdict verdict = broadcast_rule(part(a, 0, a.size() - 2), part(b, 0, b.size() - 2));
  if (a.size() > 1) verdict.extents.push_back(a[a.size() - 2]);
  if (b.size() > 1) verdict.extents.push_back(b.back());
  return verdict;
}

template <class T, class D>
WEFT_NOINLINE Any<T, D> matmul_any(const Any<T, D>& a, const Any<T, D>& b) {
  static_assert(!std::is_same_v<T, bool>, "matmul: the elements must be numbers: use cast<float>(x)");
  const char* op = "matmul";
  if (!usable(op, a, b)) return {};
  const Verdict verdict = matmul_rule(a.shape(), b.shape());
  if (verdict.problem != nullptr) return refuse(op, verdict, a.shape(), " x ", b.shape());
  if (b.rank() <= 2) {
    const Any<T, D> matrix = b.rank() == 2 ? b : reshaped(op, b, {b.numel(), 1});
    return multiply_rows(op, a, matrix, false, absent<T, D>(), verdict.extents);
  }
  if (a.rank() > 1) return multiply(op, a, b, {});
  return reshaped(op, multiply(op, reshaped(op, a, {1, a.numel()}), b, {}), verdict.extents);
}

constexpr Verdict linear_rule(const Extents& x, const Extents& weight, const Extents& bias) {
  if (x.empty()) return {"the input needs at least one axis", 0, 1};
  if (weight.size() != 2) return {"the weight must be [out, in]", weight.size(), 2};
  if (!agree(x.back(), weight[1])) return {"the input's last extent is not the input features", x.back(), weight[1]};
  if (bias.size() != 1) return {"the bias must be [out]", bias.size(), 1};
  if (!agree(bias[0], weight[0])) return {"the bias must be [out]", bias[0], weight[0]};
  return replaced(x, x.size() - 1, weight[0]);
}

template <class T, class D>
WEFT_NOINLINE Any<T, D> linear_any(const Any<T, D>& x, const Any<T, D>& weight, const Any<T, D>& bias) {
  const char* op = "linear";
  if (!usable(op, x, weight) || !usable_or_absent(op, bias)) return {};
  const Verdict verdict = linear_rule(x.shape(), weight.shape(), bias.valid() ? bias.shape() : Extents(dyn));
  if (verdict.problem != nullptr) {
    return refuse(op, verdict, "input ", x.shape(), ", weight ", weight.shape(), ", bias ",
                  bias.valid() ? Piece(bias.shape()) : Piece("none"));
  }
  return multiply_rows(op, x, weight, true, bias, verdict.extents);
}

WEFT_PRECOMPILE(multiply)
WEFT_PRECOMPILE(matmul_any)
WEFT_PRECOMPILE(linear_any)

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// [..., m, k] x [..., k, n] gives [..., m, n]. The leading axes broadcast, and a side with one axis is a vector.
template <detail::IsTensor A, detail::IsTensor B>
auto matmul(const A& a, const B& b) {
  using Rule = detail::ShapeRule<detail::matmul_rule, detail::ShapeOf<A>, detail::ShapeOf<B>>;
  static_assert(detail::same_extent<Rule::got, Rule::want>,
                "matmul: the inner extents must be equal, and the leading ones must broadcast");
  return detail::result<typename Rule::Result, A>(
      detail::matmul_any(detail::operand<detail::Native<A>>(a), detail::operand<detail::Native<A>>(b)));
}

/// x times the transposed weight, plus the bias: [..., in], [out, in] and [out] give [..., out].
template <detail::IsTensor X, detail::IsTensor W, detail::MaybeTensor B = detail::None>
auto linear(const X& x, const W& weight, const B& bias = {}) {
  using Rule =
      detail::ShapeRule<detail::linear_rule, detail::ShapeOf<X>, detail::ShapeOf<W>, detail::ShapeOr<B, Shape<dyn>>>;
  static_assert(detail::same_extent<Rule::got, Rule::want>,
                "linear: the input must be [..., in], the weight [out, in], and the bias [out]");
  if constexpr (detail::same_kind<X, W>) {
    return detail::result<typename Rule::Result, X>(detail::linear_any(detail::operand<detail::Native<X>>(x),
                                                                       detail::operand<detail::Native<X>>(weight),
                                                                       detail::operand<detail::Native<X>>(bias)));
  } else {
    return Tensor<typename Rule::Result, detail::ElementOf<W>, detail::DeviceOf<W>>();
  }
}

}}  // namespace weft::WEFT_CONFIG
