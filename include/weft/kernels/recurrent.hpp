// The steps of one recurrent layer in one direction, after its input projection. Every array is dense and row-major.
#pragma once

#include "weft/kernels/context.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

enum class CellKind { tanh, relu, gru, lstm };

// In PyTorch's order, a GRU's gates are reset, update and new, and an LSTM's are input, forget, cell and output.
WEFT_INLINE constexpr Index gate_count(CellKind kind) {
  return kind == CellKind::lstm ? 4 : kind == CellKind::gru ? 3 : 1;
}

// States are kept in steps + 1 slots, and step t lies between the slots t and t + 1. So the states before all the
// steps are one matrix, and so are those after them.
struct Sequence {
  CellKind kind;
  bool reverse;
  Index steps, batch, hidden;

  WEFT_INLINE constexpr Index width() const { return gate_count(kind) * hidden; }
  WEFT_INLINE constexpr Index step_at(Index turn) const { return reverse ? steps - 1 - turn : turn; }
  WEFT_INLINE constexpr Index slot_before(Index step) const { return reverse ? step + 1 : step; }
  WEFT_INLINE constexpr Index slot_after(Index step) const { return reverse ? step : step + 1; }
  WEFT_INLINE constexpr Index first_slot() const { return reverse ? steps : 0; }
  WEFT_INLINE constexpr Index last_slot() const { return reverse ? 0 : steps; }

  constexpr Index states() const { return steps * batch * hidden; }
  constexpr Index gates() const { return steps * batch * width(); }
};

template <class T>
struct Recurrence {
  static constexpr const char* name = "recurrence";
  static constexpr bool precompiled = is_real<T>;

  Sequence sequence;
  const T* weight;  // [width, hidden]
  const T* bias;    // a GRU's [width], or null; the other cells have theirs in the projection
  T* gates;         // [steps, batch, width]: the input projection, which the gates replace
  T* states;        // [steps + 1, batch, hidden], with the first slot set
  T* memory;        // an LSTM's cell states, with the first slot set, or the hidden share of a GRU's new gate
  bool keeps;       // for a backward pass; if not, `memory` has one slot, and a GRU's and `gates` end undefined

  constexpr Index operations() const { return 2 * sequence.gates() * sequence.hidden; }

  // The same kernel on a small batch, with no pointer but its weights', for a capture to pack them by.
  void keep_weights(Recurrence& to) const {
    to.weight = weight;
    to.sequence.kind = sequence.kind;
    to.sequence.hidden = sequence.hidden;
    to.sequence.steps = 2;
    to.sequence.batch = smaller<Index>(sequence.batch, 4);  // fewer rows have another layout
  }

  void buffers(BufferVisitor& visit) const {
    visit(weight, sequence.width() * sequence.hidden);
    visit(bias, sequence.width());
    visit(gates, sequence.gates());
    visit(states, sequence.states());
    visit(memory, keeps ? sequence.states() : sequence.batch * sequence.hidden);
  }
};

template <class T>
struct RecurrenceGradient {
  static constexpr const char* name = "recurrence_gradient";
  static constexpr bool precompiled = is_real<T>;

  Sequence sequence;
  const T *weight, *gates, *states, *memory;  // as the forward pass left them
  const T* output_gradient;                   // [steps, batch, hidden], or null
  T* state_gradient;                          // [batch, hidden]: the last state's, which becomes the first's
  T* cell_gradient;                           // likewise, for an LSTM
  T* projection_gradient;                     // [steps, batch, width]
  T* product_gradient;                        // that of state x weight; the same array but for a GRU

  constexpr Index operations() const { return 2 * sequence.gates() * sequence.hidden; }

  void buffers(BufferVisitor& visit) const {
    visit(weight, sequence.width() * sequence.hidden);
    visit(gates, sequence.gates());
    visit(projection_gradient, sequence.gates());
    visit(states, sequence.states());
    visit(memory, sequence.states());
    visit(output_gradient, sequence.states());
    visit(state_gradient, sequence.batch * sequence.hidden);
    visit(cell_gradient, sequence.batch * sequence.hidden);
    visit(product_gradient, sequence.kind == CellKind::gru ? sequence.gates() : 0);
  }
};

}}  // namespace weft::detail::kernels::WEFT_RELEASE
