// Matrix products.
#pragma once

#include "weft/kernels/matmul.hpp"
#include "weft/ops/primitives.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// a x b + bias, for matrices that fit and whose leading axes broadcast. Its gradients are products again.
struct ProductOp {
  static constexpr const char* name = "product";
  static constexpr int required = 2;
  bool flip_a = false, flip_b = false;  // which of the two are read with their last two axes swapped

  Verdict rule(const Extents& a, const Extents& b, const Extents& /*bias*/) const {
    const Extents matrix{a[a.size() - (flip_a ? 1 : 2)], b[b.size() - (flip_b ? 2 : 1)]};
    if (a.size() == 2 && b.size() == 2) return matrix;
    return joined(broadcast_rule(part(a, 0, a.size() - 2), part(b, 0, b.size() - 2)).extents, matrix);
  }

  template <class T, class D>
  Any<T, D> forward(Call& call, const Any<T, D>& a, const Any<T, D>& b, const Any<T, D>& bias) const {
    const Any<T, D> row = row_major(call.op, bias);
    Any<T, D> c = call.allocate<T>(a);
    kernels::Matmul<T> kernel;
    const auto read = [&](const Layout& x, bool flip, Index& rows, Index& row_step, Index& columns,
                          Index& column_step) {
      const int across = x.rank() - (flip ? 2 : 1);
      const int down = x.rank() - (flip ? 1 : 2);
      rows = x.extents[down];
      row_step = x.strides[down];
      columns = x.extents[across];
      column_step = x.strides[across];
    };
    read(layout_of(a), flip_a, kernel.m, kernel.a_row, kernel.k, kernel.a_column);
    read(layout_of(b), flip_b, kernel.k, kernel.b_row, kernel.n, kernel.b_column);
    if (call.extents.size() > 2) {
      kernel.batch = part(call.extents, 0, call.extents.size() - 2);
      const auto batch_strides = [&](const Layout& x) {
        return broadcast_strides({part(x.extents, 0, x.rank() - 2), x.strides}, kernel.batch);
      };
      kernel.a_batch = batch_strides(layout_of(a));
      kernel.b_batch = batch_strides(layout_of(b));
    }
    kernel.a = data_of(a);
    kernel.b = data_of(b);
    kernel.bias = data_of(row);
    kernel.c = data_of(c);
    if (!usable_or_absent(call.op, row) || !launch(c, call.op, kernel)) return {};
    return saving(call, c, {for_input(1, a), for_input(0, b)});
  }

  void backward(auto& pass) const {
    auto g = pass.take_gradient();
    const auto give = [&](int input, const auto& left, const auto& right, ProductOp flips) {
      pass.give(input, sum_to(pass.op(), matrix_product(pass.op(), left, right, flips), pass.shape(input)));
    };
    if (pass.wants(0)) flip_a ? give(0, pass.saved(1), g, {flip_b, true}) : give(0, g, pass.saved(1), {false, !flip_b});
    if (pass.wants(1)) flip_b ? give(1, g, pass.saved(0), {true, flip_a}) : give(1, pass.saved(0), g, {!flip_a, false});
    if (pass.wants(2)) pass.give(2, sum_to(pass.op(), std::move(g), pass.shape(2)));
  }
};

template <class T, class D>
WEFT_NOINLINE Any<T, D> matrix_product(const char* op, const Any<T, D>& a, const Any<T, D>& b, ProductOp flips,
                                       const Any<T, D>& bias = absent<T, D>()) {
  return apply(op, flips, a, b, bias);
}

// All the rows of `x`, of any rank from 1, times one matrix, as a single product.
template <class T, class D>
Any<T, D> rows_product(const Call& call, const Any<T, D>& x, const Any<T, D>& matrix, bool flip,
                       const Any<T, D>& bias) {
  const Extents& extents = shape_of(x);
  if (x.rank() == 2 && call.extents.size() == 2) return matrix_product(call.op, x, matrix, {false, flip}, bias);
  const Any<T, D> rows = reshaped(call.op, x, {product(extents, 0, x.rank() - 1), extents.back()});
  return reshaped(call.op, matrix_product(call.op, rows, matrix, {false, flip}, bias), call.extents);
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

struct MatmulOp {
  static constexpr const char* name = "matmul";
  static constexpr auto rule = matmul_rule;

  static Failure refuse(const Call& call) {
    return detail::refuse(name, call.verdict, call.shape(0), " x ", call.shape(1));
  }

  template <class T, class D>
  Any<T, D> forward(Call& call, const Any<T, D>& a, const Any<T, D>& b) const {
    if (b.rank() <= 2)
      return rows_product(call, a, b.rank() == 2 ? b : reshaped(name, b, {b.numel(), 1}), false, absent<T, D>());
    if (a.rank() > 1) return matrix_product(name, a, b, {});
    return reshaped(name, matrix_product(name, reshaped(name, a, {1, a.numel()}), b, {}), call.extents);
  }
};

template <class T, class D>
WEFT_NOINLINE Any<T, D> matmul_any(const Any<T, D>& a, const Any<T, D>& b) {
  static_assert(!std::is_same_v<T, bool>, "matmul: the elements must be numbers: use cast<float>(x)");
  return apply("matmul", MatmulOp{}, a, b);
}

constexpr Verdict linear_rule(const Extents& x, const Extents& weight, const Extents& bias) {
  if (x.empty()) return {"the input needs at least one axis", 0, 1};
  if (weight.size() != 2) return {"the weight must be [out, in]", weight.size(), 2};
  if (!agree(x.back(), weight[1])) return {"the input's last extent is not the input features", x.back(), weight[1]};
  if (bias.size() != 1) return {"the bias must be [out]", bias.size(), 1};
  if (!agree(bias[0], weight[0])) return {"the bias must be [out]", bias[0], weight[0]};
  return replaced(x, x.size() - 1, weight[0]);
}

struct LinearOp {
  static constexpr const char* name = "linear";
  static constexpr const char* operands[] = {"input", "weight", "bias"};
  static constexpr int required = 2;
  static constexpr auto rule = linear_rule;

  auto forward(Call& call, const auto& x, const auto& weight, const auto& bias) const {
    return rows_product(call, x, weight, true, bias);
  }
};

template <class T, class D>
WEFT_NOINLINE Any<T, D> linear_any(const Any<T, D>& x, const Any<T, D>& weight, const Any<T, D>& bias) {
  if constexpr (is_floating<T>) {
    if (const Quantized* quantized = quantized_of(node_of(weight)); quantized != nullptr && !quantized->is_transposed)
      return from_quantized<T, D>(quantized->ops->linear(for_quantized(x), *node_of(weight), for_quantized(bias)));
  }
  return apply("linear", LinearOp{}, x, weight, bias);
}

WEFT_PRECOMPILE(matrix_product)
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
      detail::matmul_any(detail::operand<detail::AsStored<A>>(a), detail::operand<detail::AsStored<A>>(b)));
}

/// x times the transposed weight, plus the bias: [..., in], [out, in] and [out] give [..., out].
template <detail::IsTensor X, detail::IsTensor W, detail::MaybeTensor B = detail::None>
auto linear(const X& x, const W& weight, const B& bias = {}) {
  using Rule =
      detail::ShapeRule<detail::linear_rule, detail::ShapeOf<X>, detail::ShapeOf<W>, detail::ShapeOr<B, Shape<dyn>>>;
  static_assert(detail::same_extent<Rule::got, Rule::want>,
                "linear: the input must be [..., in], the weight [out, in], and the bias [out]");
  if constexpr (detail::same_kind<X, W>) {
    return detail::result<typename Rule::Result, X>(detail::linear_any(detail::operand<detail::AsStored<X>>(x),
                                                                       detail::operand<detail::AsStored<X>>(weight),
                                                                       detail::operand<detail::AsStored<X>>(bias)));
  } else {
    return Tensor<typename Rule::Result, detail::ElementOf<W>, detail::DeviceOf<W>>();
  }
}

}}  // namespace weft::WEFT_CONFIG
