// One recurrent layer in one direction, as a single op. The layers of nn/recurrent.hpp are its public face.
#pragma once

#include "weft/kernels/recurrent.hpp"
#include "weft/ops/matmul.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

using kernels::CellKind;

constexpr const char* recurrent_name(CellKind kind) {
  return kind == CellKind::lstm ? "LSTM" : kind == CellKind::gru ? "GRU" : "RNN";
}

// [gates * hidden, in], [gates * hidden, hidden], and twice [gates * hidden] or absent.
template <class X>
struct CellWeights {
  X weight_ih, weight_hh, bias_ih, bias_hh;
};

// Only an LSTM has a `c`. For the other cells it is absent.
template <class T, class D>
struct RecurrentRun {
  Any<T, D> output, h, c;
};

template <class T, class D>
Any<T, D> raw_slot(const char* op, const Any<T, D>& slots, Index slot) {
  return raw_window(op, slots, {0, slot, 1, 1, true});
}

// Sets `to`, which it returns, to `from`, or to zeros if that is absent.
template <class T, class D>
Any<T, D> copy_or_zeros(const char* op, const Any<T, D>& to, const Any<T, D>& from) {
  return (from.valid() ? copy_elements(op, to, from) : fill_elements(op, to, 0)) ? to : Any<T, D>();
}

// The inputs are the projection, the hidden weight, a GRU's hidden bias, h and c.
template <class T, class D>
WEFT_NOINLINE void recurrence_backward(const char* op, const kernels::Sequence& sequence, const Pass<T, D>& pass) {
  const Any<T, D> none = absent<T, D>();
  const Any<T, D> weight = row_major(op, pass.saved(0));
  const Any<T, D> gates = pass.saved(1);
  const Any<T, D> states = pass.saved(2);
  const Any<T, D> memory = pass.saved(3);
  const Any<T, D> for_output = row_major(op, pass.gradient(0));
  const Extents slot{sequence.batch, sequence.hidden};
  const Any<T, D> for_h = copy_or_zeros(op, allocate<T>(op, gates, slot), pass.gradient(1));
  const Any<T, D> for_c =
      sequence.kind == CellKind::lstm ? copy_or_zeros(op, allocate<T>(op, gates, slot), pass.gradient(2)) : none;
  Any<T, D> for_projection = allocate<T>(op, gates, gates.shape());
  const Any<T, D> for_product = sequence.kind == CellKind::gru ? allocate<T>(op, gates, gates.shape()) : for_projection;
  if (!usable(op, weight, for_h, for_projection, for_product) || !usable_or_absent(op, for_output, for_c)) return;
  const kernels::RecurrenceGradient<T> kernel{sequence,
                                              data_of(weight),
                                              data_of(gates),
                                              data_of(states),
                                              data_of(memory),
                                              data_of(for_output),
                                              data_of(for_h),
                                              data_of(for_c),
                                              data_of(for_projection),
                                              data_of(for_product)};
  if (!launch(gates, op, kernel)) return;

  const Index rows = sequence.steps * sequence.batch;
  const Any<T, D> products = raw_view(op, for_product, {{rows, sequence.width()}, {sequence.width(), 1}});
  if (pass.wants(1)) {
    const Any<T, D> before =
        raw_view(op, states, {{rows, sequence.hidden}, {sequence.hidden, 1}}, sequence.slot_before(0) * product(slot));
    pass.give_raw(1, multiply(op, products, before, {true, false}));
  }
  if (pass.wants(2)) pass.give_raw(2, sum_to(op, products, sequence.width()));
  pass.give_raw(0, std::move(for_projection));
  pass.give_raw(3, for_h);
  pass.give_raw(4, for_c);
}

// x is [steps, batch, in]. h and c are [batch, hidden], or absent for zeros. The output is [steps, batch, hidden].
template <class T, class D>
WEFT_NOINLINE RecurrentRun<T, D> recurrence(const char* op, CellKind kind, bool reverse, const Any<T, D>& x,
                                            const CellWeights<Any<T, D>>& weights, const Any<T, D>& h,
                                            const Any<T, D>& c) {
  const auto& [weight_ih, weight_hh, bias_ih, bias_hh] = weights;
  if (!usable(op, x, weight_ih, weight_hh) || !usable_or_absent(op, bias_ih, bias_hh, h, c)) return {};
  const kernels::Sequence sequence{kind, reverse, x.shape()[0], x.shape()[1],
                                   weight_hh.rank() == 2 ? weight_hh.shape()[1] : 0};
  const Extents slot{sequence.batch, sequence.hidden};
  const auto fits = [op](const char* name, const Any<T, D>& given, const Extents& wanted) -> bool {
    return !given.valid() || given.shape() == wanted ||
           fail(ErrorCode::shape_mismatch, op, ": ", name, " is ", given.shape(), ", and must be ", wanted);
  };
  if (!fits("weight_hh", weight_hh, {sequence.width(), sequence.hidden}) ||
      !fits("for this input, weight_ih", weight_ih, {sequence.width(), x.shape()[2]}) ||
      !fits("bias_ih", bias_ih, sequence.width()) || !fits("bias_hh", bias_hh, sequence.width()) ||
      !fits("h", h, slot) || !fits("c", c, slot)) {
    return {};
  }

  // A GRU's reset gate comes between its biases. The other cells need only their sum.
  const Any<T, D> none = absent<T, D>();
  const bool joins = kind != CellKind::gru && bias_hh.valid();
  const Any<T, D> outer_bias = !joins ? bias_ih : bias_ih.valid() ? bias_ih + bias_hh : bias_hh;
  const Any<T, D>& inner_bias = joins ? none : bias_hh;

  // Nothing else reads the projection, its own gradient included, so the kernel may write over it.
  const Any<T, D> gates = linear_any(x, weight_ih, outer_bias);
  const bool keeps = will_record(gates, weight_hh, inner_bias, h, c);
  const Any<T, D> weight = row_major(op, weight_hh);
  const Any<T, D> bias = row_major(op, inner_bias);
  const Any<T, D> states = allocate<T>(op, gates, joined(sequence.steps + 1, slot));
  const Any<T, D> memory =
      kernels::gate_count(kind) > 1 ? allocate<T>(op, gates, joined(keeps ? sequence.steps + 1 : 1, slot)) : none;
  if (!usable(op, weight, states) || !usable_or_absent(op, bias, memory)) return {};
  const bool has_cell = kind == CellKind::lstm;
  if (!copy_or_zeros(op, raw_slot(op, states, sequence.first_slot()), h).valid()) return {};
  if (has_cell && !copy_or_zeros(op, raw_slot(op, memory, keeps ? sequence.first_slot() : 0), c).valid()) return {};
  const kernels::Recurrence<T> kernel{sequence,        data_of(weight), data_of(bias), data_of(gates),
                                      data_of(states), data_of(memory), keeps};
  if (!launch(gates, op, kernel)) return {};

  // The last state is a copy, so that carrying it on, or resetting it in place, leaves the output alone.
  const auto copy_of = [&](const Any<T, D>& slots, Index at) {
    return copy_or_zeros(op, allocate<T>(op, slots, slot), raw_slot(op, slots, at));
  };
  RecurrentRun<T, D> run{raw_window(op, states, {0, sequence.slot_after(0), sequence.steps}),
                         copy_of(states, sequence.last_slot()),
                         has_cell ? copy_of(memory, keeps ? sequence.last_slot() : 0) : none};
  const Variable results[] = {run.output, run.h, run.c};
  const Variable inputs[] = {gates, weight_hh, inner_bias, h, c};
  const Save saves[] = {weight_hh, gates, states, memory};
  record_many<T, D>(op, {results, has_cell ? 3U : 2U}, inputs, saves,
                    [op, sequence](auto& pass) { recurrence_backward(op, sequence, pass); });
  return run;
}

}}  // namespace weft::detail::WEFT_CONFIG
