// The rows of a batch never meet, so each task takes its own through all the steps, with no barrier between them.
#pragma once

#include "weft/kernels/cpu/fusion.hpp"
#include "weft/kernels/cpu/math/exponential.hpp"
#include "weft/kernels/cpu/parallel.hpp"
#include "weft/kernels/cpu/product.hpp"
#include "weft/kernels/cpu/recurrent_stream.hpp"
#include "weft/kernels/cpu/scratch.hpp"
#include "weft/kernels/recurrent.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

// One row of one step, as the forward pass writes it and the backward pass reads it.
template <class T>
struct CellRow {
  Index hidden;
  T* gates;
  const T* state_before;
  T* state;
  const T* memory_before;
  T* memory;
};

template <class T>
WEFT_INLINE CellRow<T> cell_row(const Sequence& sequence, Index step, Index row, T* gates, T* states, T* memory,
                                bool keeps) {
  const Index before = (sequence.slot_before(step) * sequence.batch + row) * sequence.hidden;
  const Index after = (sequence.slot_after(step) * sequence.batch + row) * sequence.hidden;
  const auto memory_at = [&](Index at) {
    return memory == nullptr ? memory : memory + (keeps ? at : row * sequence.hidden);
  };
  return {sequence.hidden,   gates + (step * sequence.batch + row) * sequence.width(),
          states + before,   states + after,
          memory_at(before), memory_at(after)};
}

// Each function has a loop of its own, whose short, independent turns the processor overlaps.
template <class T>
WEFT_NOINLINE void apply_sigmoid(const T* from, Index size, T* to) {
  for_each_vector<T>(size, [=](Index at, auto count) { store(to + at, sigmoid(load(from + at, count)), count); });
}

template <class T>
WEFT_NOINLINE void apply_tanh(const T* from, Index size, T* to) {
  for_each_vector<T>(size, [=](Index at, auto count) { store(to + at, tanh(load(from + at, count)), count); });
}

template <class T>
void advance_lstm(CellRow<T> row) {
  const Index n = row.hidden;
  apply_sigmoid(row.gates, 2 * n, row.gates);
  apply_tanh(row.gates + 2 * n, n, row.gates + 2 * n);
  apply_sigmoid(row.gates + 3 * n, n, row.gates + 3 * n);
  for_each_vector<T>(n, [=](Index at, auto count) {
    const auto gate = [&](int number) { return load(row.gates + number * n + at, count); };
    const Pack<T> cell = fma(gate(1), load(row.memory_before + at, count), gate(0) * gate(2));
    store(row.memory + at, cell, count);
    store(row.state + at, gate(3) * tanh(cell), count);
  });
}

// The reset gate scales the hidden share alone, so `product` stays apart from the projection.
template <class T>
void advance_gru(CellRow<T> row, const T* product) {
  const Index n = row.hidden;
  for_each_vector<T>(2 * n, [=](Index at, auto count) {
    store(row.gates + at, sigmoid(load(row.gates + at, count) + load(product + at, count)), count);
  });
  for_each_vector<T>(n, [=](Index at, auto count) {
    const auto gate = [&](int number) { return load(row.gates + number * n + at, count); };
    const Pack<T> share = load(product + 2 * n + at, count);
    const Pack<T> fresh = tanh(fma(gate(0), share, gate(2)));
    store(row.state + at, fma(gate(1), load(row.state_before + at, count) - fresh, fresh), count);
    store(row.gates + 2 * n + at, fresh, count);
    store(row.memory + at, share, count);
  });
}

template <class T>
void advance_relu(CellRow<T> row) {
  for_each_vector<T>(row.hidden, [=](Index at, auto count) {
    store(row.state + at, at_least(load(row.gates + at, count), 0), count);
  });
}

// Where one row's gradients go. `state` holds the one for the state after the step.
template <class T>
struct CellGradients {
  T *state, *cell, *projection, *product;
};

template <class T>
void retreat_lstm(CellRow<const T> row, CellGradients<T> to) {
  const Index n = row.hidden;
  for_each_vector<T>(n, [=](Index at, auto count) {
    const auto gate = [&](int number) { return load(row.gates + number * n + at, count); };
    const Pack<T> input = gate(0), forget = gate(1), fresh = gate(2), output = gate(3);
    const Pack<T> squashed = tanh(load(row.memory + at, count));
    const Pack<T> passed = load(to.state + at, count) * output;
    const Pack<T> cell = fma(passed, fma(-squashed, squashed, 1), load(to.cell + at, count));
    const Pack<T> written = cell * input;
    const Pack<T> kept = cell * forget;
    store(to.projection + at, written * fresh * (1 - input), count);
    store(to.projection + n + at, kept * load(row.memory_before + at, count) * (1 - forget), count);
    store(to.projection + 2 * n + at, written * fma(-fresh, fresh, 1), count);
    store(to.projection + 3 * n + at, passed * squashed * (1 - output), count);
    store(to.cell + at, kept, count);
  });
}

// It leaves in `to.state` the part of the gradient that bypasses the weight.
template <class T>
void retreat_gru(CellRow<const T> row, CellGradients<T> to) {
  const Index n = row.hidden;
  for_each_vector<T>(n, [=](Index at, auto count) {
    const auto gate = [&](int number) { return load(row.gates + number * n + at, count); };
    const Pack<T> reset = gate(0), update = gate(1), fresh = gate(2);
    const Pack<T> state = load(to.state + at, count);
    const Pack<T> replaced = state * (1 - update);
    const Pack<T> for_fresh = replaced * fma(-fresh, fresh, 1);
    const Pack<T> for_share = for_fresh * reset;
    const Pack<T> for_reset = for_share * load(row.memory + at, count) * (1 - reset);
    const Pack<T> for_update = replaced * update * (load(row.state_before + at, count) - fresh);
    store(to.projection + at, for_reset, count);
    store(to.projection + n + at, for_update, count);
    store(to.projection + 2 * n + at, for_fresh, count);
    store(to.product + at, for_reset, count);
    store(to.product + n + at, for_update, count);
    store(to.product + 2 * n + at, for_share, count);
    store(to.state + at, state * update, count);
  });
}

template <class T>
void retreat_plain(CellRow<const T> row, CellGradients<T> to, bool is_relu) {
  for_each_vector<T>(row.hidden, [=](Index at, auto count) {
    const Pack<T> y = load(row.state + at, count);
    const Pack<T> state = load(to.state + at, count);
    store(to.projection + at, is_relu ? where(y <= 0, 0, state) : state * fma(-y, y, 1), count);
  });
}

// Calls `body(first row, rows, weights, workspace)` for each task. `weight`, [k, n], is packed once if `packs`.
template <class T, class Body>
void for_each_strand(Context& context, const Sequence& sequence, Matrix<T> weight, Index k, Index n, bool packs,
                     const Body& body) {
  if (sequence.steps == 0 || sequence.batch == 0 || sequence.hidden == 0) return;
  const Team team = team_for(context, Gate::recurrent, work_of(sequence.steps * sequence.batch, k * n));
  const PackedWeights<T> room(context, packs ? packed_size<T>(k, n) : 0);
  const Scratch<T> workspace(context, packs ? 0 : product_workspace<T>(sequence.batch, n, k), team.workers);
  if (!room || !workspace) return;
  if (room.needs_filling()) pack_panels(weight, k, n, room.data());
  if (only_packs(context)) return;
  const Panels<T> weights = packs ? packed_panels<T>(room.data(), k, n) : Panels<T>(weight);

  // A task reads the whole weight at every step, so tasks are as tall as the team allows.
  const Index even = round_up(divide_up(sequence.batch, team.workers), sequence.batch > 3 ? 4 : 1);
  const Index rows = capped(context, Cap::recurrent_rows, even_block(even, 96, 4));
  for_each_task(context, team, divide_up(sequence.batch, rows), [&](Index task, int worker) {
    body(task * rows, smaller(rows, sequence.batch - task * rows), weights, workspace.data(worker));
  });
}

template <class T>
void run(const Recurrence<T>& kernel, Context& context) {
  const Sequence& sequence = kernel.sequence;
  if constexpr (stream::is_built<T>) {
    if (stream::serves(sequence)) return stream::run(kernel, context);
  }
  const Index hidden = sequence.hidden;
  const Index width = sequence.width();
  const bool is_gru = sequence.kind == CellKind::gru;
  const bool dots = lanes<T> != 1 && sequence.batch <= 3 && hidden >= 16;
  const Scratch<T> products(context, is_gru ? sequence.batch * width : 0);
  if (!products) return;

  const auto strand = [&](Index first, Index rows, const Panels<T>& weights, T* workspace) {
    for (Index turn = 0; turn < sequence.steps; ++turn) {
      const auto row_at = [&](Index row) {
        return cell_row(sequence, sequence.step_at(turn), row, kernel.gates, kernel.states, kernel.memory,
                        kernel.keeps);
      };
      const CellRow<T> top = row_at(first);
      T* const sums = is_gru ? products.data() + first * width : top.gates;
      Lookahead lookahead{{Lookahead::of(top.state, rows * hidden),
                           Lookahead::of(top.memory, top.memory != nullptr ? rows * hidden : 0)}};
      const Product<T> product{rows,  width,       hidden,  {top.state_before, hidden, 1},      weights, sums,
                               width, kernel.bias, !is_gru, kernel.keeps ? &lookahead : nullptr};
      dots ? multiply_by_dots(product) : multiply(product, workspace);
      for (Index i = 0; i < rows; ++i) {
        const CellRow<T> row = row_at(first + i);
        switch (sequence.kind) {
          case CellKind::tanh: apply_tanh(row.gates, hidden, row.state); break;
          case CellKind::relu: advance_relu(row); break;
          case CellKind::gru: advance_gru(row, sums + i * width); break;
          case CellKind::lstm: advance_lstm(row); break;
        }
      }
    }
  };
  const bool packs = !freestanding && !dots && (sequence.steps > 1 || packing_of(context) != Packing::none);
  for_each_strand<T>(context, sequence, {kernel.weight, 1, hidden}, hidden, width, packs, strand);
}

template <class T>
void run(const RecurrenceGradient<T>& kernel, Context& context) {
  const Sequence& sequence = kernel.sequence;
  const Index hidden = sequence.hidden;
  const Index width = sequence.width();
  const bool is_gru = sequence.kind == CellKind::gru;

  const auto strand = [&](Index first, Index rows, const Panels<T>& weights, T* workspace) {
    T* const carried = kernel.state_gradient + first * hidden;
    for (Index turn = sequence.steps - 1; turn >= 0; --turn) {
      const Index step = sequence.step_at(turn);
      const Index top = step * sequence.batch + first;
      if (kernel.output_gradient != nullptr) {
        const T* const given = kernel.output_gradient + top * hidden;
        for_each_vector<T>(rows * hidden, [=](Index at, auto count) {
          store(carried + at, load(carried + at, count) + load(given + at, count), count);
        });
      }
      for (Index i = 0; i < rows; ++i) {
        const auto row = cell_row(sequence, step, first + i, kernel.gates, kernel.states, kernel.memory, true);
        const CellGradients<T> to{
            carried + i * hidden,
            kernel.cell_gradient != nullptr ? kernel.cell_gradient + (first + i) * hidden : nullptr,
            kernel.projection_gradient + (top + i) * width, kernel.product_gradient + (top + i) * width};
        switch (sequence.kind) {
          case CellKind::lstm: retreat_lstm(row, to); break;
          case CellKind::gru: retreat_gru(row, to); break;
          default: retreat_plain(row, to, sequence.kind == CellKind::relu);
        }
      }
      const Matrix<T> sums{kernel.product_gradient + top * width, width, 1};
      // What the next turn reads was written long ago.
      const Index next = sequence.step_at(larger<Index>(turn - 1, 0));
      const auto row = cell_row(sequence, next, first, kernel.gates, kernel.states, kernel.memory, true);
      Lookahead lookahead{
          {Lookahead::of(row.gates, rows * width),
           Lookahead::of(row.memory_before, row.memory != nullptr ? rows * hidden : 0),
           Lookahead::of(kernel.projection_gradient + (next * sequence.batch + first) * width, rows * width)}};
      multiply<T>({rows, hidden, width, sums, weights, carried, hidden, nullptr, is_gru, &lookahead}, workspace);
    }
  };
  const bool packs = !freestanding && sequence.batch > 1 && sequence.steps > 1;
  for_each_strand<T>(context, sequence, {kernel.weight, hidden, 1}, width, hidden, packs, strand);
}

}}  // namespace weft::detail::kernels::WEFT_ISA
