// The ops behind a quantized weight. Their gradients reach the input and the bias.
#pragma once

#include "weft/ops/activation.hpp"
#include "weft/ops/cat.hpp"
#include "weft/ops/convolution.hpp"
#include "weft/ops/embedding.hpp"
#include "weft/ops/recurrent.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

template <class D>
using Blocks = Any<std::int32_t, D>;

// A plan that reads the blocks must notice when the weight is rebound.
template <class D>
Blocks<D> blocks_of(const Node& weight) {
  note_dependence(weight);
  return from_handle<std::int32_t, D>(Handle::share(&quantized_of(&weight)->blocks()));
}

struct QuantizedProductOp {
  static constexpr const char* name = "quantized_product";
  static constexpr int required = 2;
  kernels::BlockShape shape;
  bool goes_back;

  Verdict rule(const Extents& x, const Extents& /*blocks*/, const Extents& bias) const {
    return linear_rule(x, goes_back ? Extents{shape.depth, shape.rows} : Extents{shape.rows, shape.depth}, bias);
  }

  Failure refuse(const Call& call) const {
    return detail::refuse(call.op, call.verdict, "input ", call.shape(0), ", weight ",
                          Extents{shape.rows, shape.depth});
  }

  template <class D>
  Any<float, D> forward(Call& call, const Any<float, D>& x, const Blocks<D>& blocks, const Any<float, D>& bias) const {
    const Any<float, D> rows = row_major(call.op, x);
    const Any<float, D> offsets = row_major(call.op, bias);
    if (!usable_or_absent(call.op, rows, offsets)) return {};
    Any<float, D> y = call.allocate<float>(x);
    const kernels::QuantizedProduct kernel{data_of(rows), data_of(blocks), data_of(offsets),
                                           data_of(y),    shape,           product(call.extents, 0, x.rank() - 1),
                                           goes_back};
    return launch(y, call.op, kernel) ? saving(call, y, {blocks}) : Any<float, D>();
  }

  template <class D>
  void backward(Pass<float, D>& pass) const {
    if (pass.wants(0))
      pass.give(0, apply(pass.op(), QuantizedProductOp{shape, !goes_back}, pass.gradient(),
                         saved_as<std::int32_t>(pass, 0), absent<float, D>()));
    if (pass.wants(2)) pass.give(2, sum_to(pass.op(), pass.gradient(), pass.shape(2)));
  }
};

// With no index, it gives all the rows.
struct QuantizedRowsOp {
  static constexpr const char* name = "quantized_rows";
  static constexpr int required = 1;
  kernels::BlockShape shape;

  Verdict rule(const Extents& /*blocks*/, const Extents& index) const {
    return joined(index == left_out ? Extents(shape.rows) : index, shape.depth);
  }

  template <class D>
  Any<float, D> forward(Call& call, const Blocks<D>& blocks, const Places<D>& index) const {
    const Places<D> list = row_major(call.op, index);
    if (!usable_or_absent(call.op, list)) return {};
    Any<float, D> y = call.allocate<float>(blocks);
    return call.launch(y, kernels::QuantizedRows{data_of(blocks), data_of(list), data_of(y), shape,
                                                 product(call.extents, 0, call.extents.size() - 1)});
  }
};

struct QuantizedConvolutionOp {
  static constexpr const char* name = "quantized_convolution";
  static constexpr int required = 2;
  ConvolutionOp plain;
  Extents weight;
  kernels::BlockShape shape;

  Verdict rule(const Extents& x, const Extents& /*blocks*/, const Extents& bias) const {
    return plain.rule(x, weight, bias);
  }
  Failure refuse(const Call& call) const {
    return detail::refuse(call.op, call.verdict, "input ", call.shape(0), ", weight ", weight);
  }

  template <class D>
  Any<float, D> forward(Call& call, const Any<float, D>& x, const Blocks<D>& blocks, const Any<float, D>& bias) const {
    const ConvSettings& settings = plain.settings;
    const Any<float, D> offsets = row_major(call.op, bias);
    if (!usable_or_absent(call.op, offsets)) return {};
    Any<float, D> y = call.allocate<float>(x, channels_last_order(x.rank(), x.rank() - settings.rank - 1));
    const kernels::ConvolutionShape windows = settings.transposed
                                                  ? conv_shape(settings, call.extents, weight, shape_of(x))
                                                  : conv_shape(settings, shape_of(x), weight, call.extents);
    const kernels::QuantizedConvolution kernel{data_of(x),
                                               data_of(blocks),
                                               data_of(offsets),
                                               data_of(y),
                                               shape,
                                               windows,
                                               image_strides(layout_of(x), settings.rank),
                                               settings.transposed};
    return launch(y, call.op, kernel) ? saving(call, y, {blocks}) : Any<float, D>();
  }

  template <class D>
  void backward(Pass<float, D>& pass) const {
    const Any<float, D> g = pass.gradient();
    QuantizedConvolutionOp back{{plain.settings, pass.shape(0)}, weight, shape};
    back.plain.settings.transposed = !plain.settings.transposed;
    if (pass.wants(0)) pass.give(0, apply(pass.op(), back, g, saved_as<std::int32_t>(pass, 0), absent<float, D>()));
    if (pass.wants(2))
      pass.give(2, sum_over(pass.op(), g, {axes_mask({}, g.rank()) - (1U << (g.rank() - plain.settings.rank - 1))}));
  }
};

WEFT_COLD inline bool refuse_quantized(const char* op, const Node& weight) {
  return fail(ErrorCode::unsupported, op, ": the weight ", weight.layout.extents,
              " is quantized: use dequantize(weight), or give its key to the option skip");
}

template <class D>
Handle quantized_linear(const Handle& x, const Node& weight, const Handle& bias) {
  if (weight.layout.rank() != 2) return refuse_quantized("linear", weight), Handle();
  return handle_of(apply("linear", QuantizedProductOp{quantized_of(&weight)->shape, false}, from_handle<float, D>(x),
                         blocks_of<D>(weight), from_handle<float, D>(bias)));
}

template <class D>
Handle quantized_rows(const char* op, const Node& weight, const Handle& index) {
  const Quantized& quantized = *quantized_of(&weight);
  if (!index.is_absent() && (weight.layout.rank() != 2 || quantized.is_transposed))
    return refuse_quantized(op, weight), Handle();
  const Any<float, D> rows =
      apply(op, QuantizedRowsOp{quantized.shape}, blocks_of<D>(weight), from_handle<std::int64_t, D>(index));
  if (!index.is_absent()) return handle_of(rows);
  return handle_of(quantized.is_transposed ? transpose(rows, 0, 1) : with_shape(op, rows, weight.layout.extents));
}

template <class D>
Handle quantized_convolution(const ConvSettings& settings, const Handle& x, const Node& weight, const Handle& bias) {
  const QuantizedConvolutionOp op{{settings}, weight.layout.extents, quantized_of(&weight)->shape};
  return handle_of(apply(conv_name(settings.rank, settings.transposed), op, from_handle<float, D>(x),
                         blocks_of<D>(weight), from_handle<float, D>(bias)));
}

// Where many steps share a weight_hh that fits in the cache as floats, it is widened for the fused kernel. Otherwise
// each step is made of ops.
template <class D>
void quantized_recurrence(const char* op, const RecurrentOp& layer, const Handle* operands, Handle* results) {
  const auto at = [&](int input) { return from_handle<float, D>(operands[input]); };
  if (!usable(op, at(0), at(2))) return;
  const Index steps = shape_of(at(0))[0];
  const auto extents = [&](int input) -> const Extents& {
    return operands[input] ? operands[input]->layout.extents : left_out;
  };
  const Verdict verdict =
      layer.rule(extents(0), extents(1), extents(2), extents(3), extents(4), extents(5), extents(6));
  if (verdict.problem != nullptr)
    return static_cast<void>(
        refuse(op, verdict, "input ", extents(0), ", weight_ih ", extents(1), ", weight_hh ", extents(2)));
  const bool is_plain = quantized_of(operands[2].get()) == nullptr;
  RecurrentRun<float, D> run;
  if (is_plain || steps == 0 || (!freestanding && steps >= 4 && at(2).numel() <= 256 * 1024)) {
    const Handle weight_hh = is_plain ? operands[2] : quantized_rows<D>(op, *operands[2], Handle::absent());
    run = layer.run(op, at(0), at(1), from_handle<float, D>(weight_hh), at(3), at(4), at(5), at(6));
  } else {
    run = layer.run_by_ops(op, at(0), at(1), at(2), at(3), at(4), at(5), at(6));
  }
  for (const Any<float, D>& each : run) *results++ = handle_of(each);
}

}}  // namespace weft::detail::WEFT_CONFIG
