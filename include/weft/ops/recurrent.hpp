// One recurrent layer in one direction, as a single op. The layers of nn/recurrent.hpp are its public face.
#pragma once

#include "weft/kernels/recurrent.hpp"
#include "weft/ops/activation.hpp"
#include "weft/ops/cat.hpp"
#include "weft/ops/math.hpp"
#include "weft/ops/matmul.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

using kernels::CellKind;

constexpr const char* recurrent_name(CellKind kind) {
  return kind == CellKind::lstm ? "LSTM" : kind == CellKind::gru ? "GRU" : "RNN";
}

auto raw_slot(const char* op, const auto& slots, Index slot) { return raw_window(op, slots, {0, slot, 1, 1, true}); }

// Sets `to`, which it returns, to `from`, or to zeros if that is absent.
template <class T, class D>
Any<T, D> copy_or_zeros(const char* op, const Any<T, D>& to, const Any<T, D>& from) {
  return (from.valid() ? copy_elements(op, to, from) : fill_elements(op, to, 0)) ? to : Any<T, D>();
}

// The output, h and c. Only an LSTM has a `c`, and for the other cells it is absent.
template <class T, class D>
using RecurrentRun = std::array<Any<T, D>, 3>;

// The steps, from the inputs' projections. Nothing else reads those, their own gradient included, so the kernel may
// write over them. Only a GRU has a bias here.
struct StepsOp {
  static constexpr const char* name = "recurrent_steps";
  static constexpr int required = 2;
  kernels::Sequence sequence;

  template <class T, class D>
  RecurrentRun<T, D> forward(Call& call, const Any<T, D>& gates, const Any<T, D>& weight_hh, const Any<T, D>& bias_hh,
                             const Any<T, D>& h, const Any<T, D>& c) const {
    const char* op = call.op;
    const Any<T, D> none = absent<T, D>();
    const Extents slot{sequence.batch, sequence.hidden};
    const bool keeps = will_record(gates, weight_hh, bias_hh, h, c);
    const Any<T, D> weight = row_major(op, weight_hh);
    const Any<T, D> bias = row_major(op, bias_hh);
    const Any<T, D> states = allocate<T>(op, gates, joined(sequence.steps + 1, slot));
    const Extents kept = joined(keeps ? sequence.steps + 1 : 1, slot);
    const Any<T, D> memory = kernels::gate_count(sequence.kind) > 1 ? allocate<T>(op, gates, kept) : none;
    if (!usable(op, weight, states) || !usable_or_absent(op, bias, memory)) return {};
    const bool has_cell = sequence.kind == CellKind::lstm;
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
    return saving(call, run, {weight_hh, gates, states, memory});
  }

  template <class T, class D>
  WEFT_NOINLINE void backward(Pass<T, D>& pass) const {
    const char* op = pass.op();
    const Any<T, D> weight = row_major(op, pass.saved(0));
    const Any<T, D> gates = pass.saved(1);
    const Any<T, D> states = pass.saved(2);
    const Any<T, D> memory = pass.saved(3);
    const Any<T, D> for_output = row_major(op, pass.gradient(0));
    const Extents slot{sequence.batch, sequence.hidden};
    const Any<T, D> for_h = copy_or_zeros(op, allocate<T>(op, gates, slot), pass.gradient(1));
    const bool has_cell = sequence.kind == CellKind::lstm;
    const auto for_c = has_cell ? copy_or_zeros(op, allocate<T>(op, gates, slot), pass.gradient(2)) : absent<T, D>();
    Any<T, D> for_gates = allocate<T>(op, gates, gates.shape());
    const Any<T, D> for_product = sequence.kind == CellKind::gru ? allocate<T>(op, gates, gates.shape()) : for_gates;
    if (!usable(op, weight, for_h, for_gates, for_product) || !usable_or_absent(op, for_output, for_c)) return;
    const kernels::RecurrenceGradient<T> kernel{
        sequence,       data_of(weight), data_of(gates),     data_of(states),     data_of(memory), data_of(for_output),
        data_of(for_h), data_of(for_c),  data_of(for_gates), data_of(for_product)};
    if (!launch(gates, op, kernel)) return;

    const Index rows = sequence.steps * sequence.batch;
    const Any<T, D> products = raw_view(op, for_product, {{rows, sequence.width()}, {sequence.width(), 1}});
    if (pass.wants(1)) {
      const Any<T, D> before = raw_view(op, states, {{rows, sequence.hidden}, {sequence.hidden, 1}},
                                        sequence.slot_before(0) * product(slot));
      pass.give_raw(1, matrix_product(op, products, before, {true, false}));
    }
    if (pass.wants(2)) pass.give_raw(2, sum_to(op, products, sequence.width()));
    pass.give_raw(0, std::move(for_gates));
    pass.give_raw(3, for_h);
    pass.give_raw(4, for_c);
  }
};

// One step, from the input's and the state's shares of the gates.
template <class T, class D>
void advance_cell(CellKind kind, const Any<T, D>& given, const Any<T, D>& own, Any<T, D>& h, Any<T, D>& c) {
  const Index hidden = shape_of(h)[1];
  const auto gate = [&](const Any<T, D>& all, Index number) { return narrow(all, 1, number * hidden, hidden); };
  if (kind == CellKind::gru) {
    const Any<T, D> news = tanh(gate(given, 2) + sigmoid(gate(given, 0) + gate(own, 0)) * gate(own, 2));
    h = news + sigmoid(gate(given, 1) + gate(own, 1)) * (h - news);
  } else if (const Any<T, D> sums = given + own; kind == CellKind::lstm) {
    c = sigmoid(gate(sums, 1)) * c + sigmoid(gate(sums, 0)) * tanh(gate(sums, 2));
    h = sigmoid(gate(sums, 3)) * tanh(c);
  } else {
    h = kind == CellKind::relu ? relu(sums) : tanh(sums);
  }
}

// x is [steps, batch, in]. h and c are [batch, hidden], or absent for zeros. The output is [steps, batch, hidden].
struct RecurrentOp {
  static constexpr const char* name = "recurrent";
  static constexpr const char* operands[] = {"input", "weight_ih", "weight_hh", "bias_ih", "bias_hh", "h", "c"};
  static constexpr int required = 3;
  CellKind kind;
  bool reverse;

  Verdict rule(const Extents& x, const Extents& weight_ih, const Extents& weight_hh, const Extents& bias_ih,
               const Extents& bias_hh, const Extents& h, const Extents& c) const {
    const Index hidden = weight_hh.size() == 2 ? weight_hh[1] : 0;
    const Index width = kernels::gate_count(kind) * hidden;
    const auto fits = [](const Extents& given, const Extents& wanted) { return given == left_out || given == wanted; };
    if (!fits(weight_hh, {width, hidden})) return {"weight_hh must be [gates * hidden, hidden]", 0, 1};
    if (!fits(weight_ih, {width, x[2]})) return {"weight_ih must be [gates * hidden, in]", 0, 1};
    if (!fits(bias_ih, width) || !fits(bias_hh, width)) return {"a bias must be [gates * hidden]", 0, 1};
    if (!fits(h, {x[1], hidden}) || !fits(c, {x[1], hidden})) return {"a state must be [batch, hidden]", 0, 1};
    return replaced(x, 2, hidden);
  }

  auto forward(Call& call, const auto&... tensors) const { return run(call.op, tensors...); }

  // A GRU's reset gate comes between its biases. The other cells need only their sum.
  template <class T, class D>
  RecurrentRun<T, D> run(const char* op, const Any<T, D>& x, const Any<T, D>& weight_ih, const Any<T, D>& weight_hh,
                         const Any<T, D>& bias_ih, const Any<T, D>& bias_hh, const Any<T, D>& h,
                         const Any<T, D>& c) const {
    if constexpr (!freestanding) {
      if (is_nested() && shape_of(x)[0] > 0) return run_by_ops(op, x, weight_ih, weight_hh, bias_ih, bias_hh, h, c);
    }
    const bool joins = kind != CellKind::gru && bias_hh.valid();
    const Any<T, D> gates = linear_any(x, weight_ih, !joins ? bias_ih : bias_ih.valid() ? bias_ih + bias_hh : bias_hh);
    const StepsOp steps{{kind, reverse, shape_of(x)[0], shape_of(x)[1], shape_of(weight_hh)[1]}};
    return apply(op, steps, gates, weight_hh, joins ? absent<T, D>() : bias_hh, h, c);
  }

  // For at least one step. This has every derivative, and takes quantized weights.
  template <class T, class D>
  WEFT_COLD RecurrentRun<T, D> run_by_ops(const char* op, const Any<T, D>& x, const Any<T, D>& weight_ih,
                                          const Any<T, D>& weight_hh, const Any<T, D>& bias_ih,
                                          const Any<T, D>& bias_hh, const Any<T, D>& h, const Any<T, D>& c) const {
    const Any<T, D> given = linear_any(x, weight_ih, bias_ih);
    const Index steps = shape_of(x)[0];
    const auto or_zeros = [&](const Any<T, D>& state) {
      return state.valid() ? state : filled<T>(op, given, {shape_of(x)[1], shape_of(weight_hh)[1]}, 0);
    };
    RecurrentRun<T, D> all{Any<T, D>(), or_zeros(h), kind == CellKind::lstm ? or_zeros(c) : c};
    List<Any<T, D>> outputs;
    if (!usable(op, given) || !outputs.make_room(op, node_of(given)->device, steps)) return {};
    while (outputs.size() < steps) outputs.push({});
    for (Index count = 0; count < steps && all[1].valid(); ++count) {
      const Index step = reverse ? steps - 1 - count : count;
      advance_cell<T, D>(kind, select(given, 0, step), linear_any(all[1], weight_hh, bias_hh), all[1], all[2]);
      outputs[step] = all[1];
    }
    all[0] = stack_any(std::span<const Any<T, D>>(outputs.begin(), outputs.end()), 0);
    return all;
  }
};

}}  // namespace weft::detail::WEFT_CONFIG
