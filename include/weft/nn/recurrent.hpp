// Recurrent layers, and their cells, which take one step.
#pragma once

#include "weft/nn/recurrent_weights.hpp"
#include "weft/ops/cat.hpp"
#include "weft/ops/dropout.hpp"
#include "weft/ops/indexing.hpp"
#include "weft/ops/ranges.hpp"
#include "weft/ops/require.hpp"

namespace weft::nn { inline namespace WEFT_CONFIG {

using init::Nonlinearity;

struct RNNOptions {
  Index num_layers = 1;
  Nonlinearity nonlinearity = Nonlinearity::tanh;  ///< or relu
  bool bias = true;
  bool batch_first = false;
  double dropout = 0;  ///< between layers
  bool bidirectional = false;
};

struct GRUOptions {
  Index num_layers = 1;
  bool bias = true;
  bool batch_first = false;
  double dropout = 0;  ///< between layers
  bool bidirectional = false;
};

struct LSTMOptions {
  Index num_layers = 1;
  bool bias = true;
  bool batch_first = false;
  double dropout = 0;  ///< between layers
  bool bidirectional = false;
};

struct RNNCellOptions {
  bool bias = true;
  Nonlinearity nonlinearity = Nonlinearity::tanh;  ///< or relu
};

struct GRUCellOptions {
  bool bias = true;
};

struct LSTMCellOptions {
  bool bias = true;
};

/// An LSTM's hidden state and cell state, which have one shape: `LSTMState{h, c}`.
template <class T = float, class D = Cpu>
struct LSTMState {
  Tensor<AnyShape, T, D> h;
  Tensor<AnyShape, T, D> c;
};

template <class H, class C, class T, class D>
LSTMState(Tensor<H, T, D>, Tensor<C, T, D>) -> LSTMState<T, D>;

/// `lstm(nn::Padded{x, lengths})`: a batch whose sequences have these int64 lengths, [N]. Each gives what it would
/// alone, and its output is zeros after its end.
template <class X, class Lengths>
struct Padded {
  X x;
  Lengths lengths;
};

template <class X, class Lengths>
Padded(X, Lengths) -> Padded<X, Lengths>;

/// `auto [output, state] = lstm(x)`.
template <class Output, class State>
struct RecurrentResult {
  Output output;
  State state;
};

}}  // namespace weft::nn::WEFT_CONFIG

namespace weft::detail { inline namespace WEFT_CONFIG {

// A tensor, or nn::Padded.
template <class X>
concept IsSequence = IsTensor<X> || requires(const X& x) { x.lengths; };

struct RecurrentPlan {
  CellKind kind;
  bool batch_first;
  double dropout;
};

inline CellKind rnn_kind(nn::Nonlinearity nonlinearity) {
  return nonlinearity == nn::Nonlinearity::relu ? CellKind::relu : CellKind::tanh;
}

// The weights of a layer or a cell with these options. There are none after an error.
template <class Options>
RecurrentWeights weights_for(const char* op, CellKind kind, Index input_size, Index hidden_size,
                             const Options& options) {
  if constexpr (requires { options.nonlinearity; }) {
    if (options.nonlinearity != nn::Nonlinearity::tanh && options.nonlinearity != nn::Nonlinearity::relu)
      return fail(ErrorCode::invalid_argument, op, ": the nonlinearity must be tanh or relu");
  }
  if constexpr (requires { options.num_layers; }) {
    if (!check_probability(op, "dropout", options.dropout)) return {};
    return describe_recurrent(op, kind, input_size, hidden_size, options.num_layers, options.bidirectional,
                              options.bias);
  } else {
    return describe_recurrent(op, kind, input_size, hidden_size, 1, false, options.bias);
  }
}

// `layer` is the rank of an unbatched input, the input features and the output features.
constexpr Verdict recurrent_rule(const Extents& x, const Extents& layer) {
  if (x.size() != layer[0] && x.size() != layer[0] + 1)
    return {"the input has the wrong number of axes", x.size(), layer[0] + 1};
  if (!agree(x.back(), layer[1])) return {"the input's last extent is not input_size", x.back(), layer[1]};
  return replaced(x, x.size() - 1, layer[2]);
}

template <class X, Index Rank, Index In, Index Out>
struct RecurrentShape : ShapeRule<recurrent_rule, ShapeOf<X>, Integers<Rank, In, Out>> {
  static_assert(same_extent<RecurrentShape::got, RecurrentShape::want>,
                "RNN, GRU or LSTM: the input must be [L, N, in] or [L, in], and a cell's [N, in] or [in]");
};

template <class T, class D>
bool check_recurrent(const char* op, const Any<T, D>& x, Index rank, const Any<T, D>& weight) {
  if (!usable(op, x, weight)) return false;
  const Index features = shape_of(weight).back();
  const Verdict verdict = recurrent_rule(shape_of(x), {rank, features, 0});
  return verdict.problem == nullptr || refuse(op, verdict, shape_of(x), " with input_size ", features);
}

template <class T, class D>
bool check_state(const char* op, const Any<T, D>& state, const Extents& wanted) {
  if (!usable_or_absent(op, state)) return false;
  return !state.valid() || shape_of(state) == wanted ||
         fail(ErrorCode::shape_mismatch, op, ": the state is ", shape_of(state), ", and must be ", wanted);
}

template <class T, class D>
WEFT_NOINLINE RecurrentRun<T, D> recurrence(const char* op, const RecurrentOp& layer, const Any<T, D>& x,
                                            const CellWeights<Any<T, D>>& w, const Any<T, D>& h, const Any<T, D>& c) {
  for (const Node* weight : {node_of(w.weight_ih), node_of(w.weight_hh)}) {
    const Quantized* quantized = quantized_of(weight);
    if (quantized == nullptr || quantized->ops->recur == nullptr) continue;
    const Handle given[] = {for_quantized(x),         for_quantized(w.weight_ih), for_quantized(w.weight_hh),
                            for_quantized(w.bias_ih), for_quantized(w.bias_hh),   for_quantized(h),
                            for_quantized(c)};
    Handle run[3];
    quantized->ops->recur(op, layer, given, run);
    return {from_quantized<T, D>(run[0]), from_quantized<T, D>(run[1]), from_quantized<T, D>(run[2])};
  }
  return apply(op, layer, x, w.weight_ih, w.weight_hh, w.bias_ih, w.bias_hh, h, c);
}

// One layer and direction of a padded batch. A reversed one turns each sequence within its own length.
template <class T, class D>
WEFT_NOINLINE RecurrentRun<T, D> padded_recurrence(const char* op, const RecurrentOp& layer, const Any<T, D>& x,
                                                   CellWeights<Any<T, D>> w, const Any<T, D>& h, const Any<T, D>& c,
                                                   const Places<D>& lengths) {
  if (!usable(op, x, lengths)) return {};
  const Index steps = shape_of(x)[0], batch = shape_of(x)[1];
  if (shape_of(lengths) != Extents(batch))
    return fail(ErrorCode::shape_mismatch, op, ": the lengths are ", shape_of(lengths), ", and must be [", batch, "]");
  if (!require_all("Padded: a length must be from 1 to the number of steps", (lengths >= 1) & (lengths <= steps)))
    return {};
  const Places<D> times = unsqueeze(erased(arange(x.device(), steps)), 1), rows = erased(arange(x.device(), batch));
  const Any<bool, D> is_real_step = unsqueeze(times < lengths, 2);
  const auto at_times = [&](const Any<T, D>& all, const Places<D>& when) {
    return index_select(flatten(all, 0, 1), 0, flatten(when * batch + rows, 0));
  };
  const auto in_order = [&](const Any<T, D>& all) -> Any<T, D> {
    return where(is_real_step,
                 layer.reverse ? reshaped(op, at_times(all, maximum(lengths - 1 - times, 0)), shape_of(all)) : all, 0);
  };
  Any<T, D> input = in_order(x);
  if (layer.kind ==
      CellKind::lstm) {  // one more feature marks the padding, where it shuts the input gate and opens the forget gate
    const Places<D> gate = floor_divide(erased(arange(x.device(), shape_of(w.weight_hh)[0])), shape_of(w.weight_hh)[1]);
    w.weight_ih = cat<1>(w.weight_ih, unsqueeze((cast<T>(gate == 1) - cast<T>(gate == 0)) * 1e30, 1));
    input = cat<2>(input, cast<T>(~is_real_step));
  }
  const RecurrentRun<T, D> run = recurrence(op, {layer.kind, false}, input, w, h, c);
  if (!run[0].valid()) return {};
  return {in_order(run[0]), at_times(run[0], lengths - 1), run[2]};
}

template <class Stored, class D>
CellWeights<Any<Wide<Stored>, D>> widened(const CellWeights<Any<Stored, D>>& weights) {
  const auto wide = [](const Any<Stored, D>& x) -> Any<Wide<Stored>, D> {
    if (is_half<Stored> && quantized_of(node_of(x)) != nullptr) return from_handle<Wide<Stored>, D>(handle_of(x));
    return operand<Any<Stored, D>>(x);
  };
  return {wide(weights.weight_ih), wide(weights.weight_hh), wide(weights.bias_ih), wide(weights.bias_hh)};
}

template <class T, class D, class Weights, class... Lengths>
WEFT_NOINLINE RecurrentRun<T, D> run_recurrent(const RecurrentPlan& plan, const Weights& weights, bool training,
                                               const Any<T, D>& input, const Any<T, D>& h, const Any<T, D>& c,
                                               const Lengths&... lengths) {
  const char* op = recurrent_name(plan.kind);
  if (weights.size() == 0) return fail_on_invalid(op);
  if (!check_recurrent(op, input, 2, widened(weights[0]).weight_ih)) return {};
  const bool batched = input.rank() == 3;
  const bool swaps = batched && plan.batch_first;
  Any<T, D> x = !batched ? unsqueeze(input, 1) : swaps ? transpose(input, 0, 1) : input;
  if (!usable(op, x, weights[0].weight_hh)) return {};
  const Extents slot{shape_of(x)[1], shape_of(weights[0].weight_hh).back()};
  const Extents state_extents = joined(weights.size(), batched ? slot : part(slot, 1));
  if (!check_state(op, h, state_extents) || !check_state(op, c, state_extents)) return {};

  // The last states pile up as [layers * directions * batch, hidden].
  Any<T, D> output, last_h, last_c;
  for (Index at = 0; at < weights.size(); ++at) {
    const auto own = [&](const Any<T, D>& state) {
      return state.valid() ? reshaped(op, select(state, 0, at), slot) : state;
    };
    const bool reverse = at % weights.directions != 0;
    if (!reverse && at > 0) x = dropout_any(op, output, plan.dropout, training, max_rank);
    const auto [steps, next_h, next_c] = [&] {
      if constexpr (sizeof...(Lengths) == 0)
        return recurrence(op, {plan.kind, reverse}, x, widened(weights[at]), own(h), own(c));
      if constexpr (sizeof...(Lengths) != 0)
        return padded_recurrence(op, {plan.kind, reverse}, x, widened(weights[at]), own(h), own(c), lengths...);
    }();
    if (!steps.valid()) return {};
    output = reverse ? cat<2>(output, steps) : steps;
    last_h = at > 0 ? cat<0>(last_h, next_h) : next_h;
    last_c = at > 0 && plan.kind == CellKind::lstm ? cat<0>(last_c, next_c) : next_c;
  }
  if (!batched || swaps) output = swaps ? transpose(output, 0, 1) : select(output, 1, 0);
  return {output, reshaped(op, last_h, state_extents),
          plan.kind == CellKind::lstm ? reshaped(op, last_c, state_extents) : last_c};
}

template <class T, class D>
WEFT_NOINLINE RecurrentRun<T, D> run_cell(const char* op, CellKind kind, const CellWeights<Any<T, D>>& weights,
                                          const Any<T, D>& x, const Any<T, D>& h, const Any<T, D>& c) {
  if (!check_recurrent(op, x, 1, weights.weight_ih) || !usable(op, weights.weight_hh)) return {};
  const Extents slot{x.rank() == 2 ? shape_of(x)[0] : 1, shape_of(weights.weight_hh).back()};
  const Extents wanted = part(slot, 2 - x.rank());
  if (!check_state(op, h, wanted) || !check_state(op, c, wanted)) return {};
  const auto as = [&](const Any<T, D>& state, const Extents& extents) {
    return state.valid() && shape_of(state) != extents ? reshaped(op, state, extents) : state;
  };
  const Any<T, D> step = reshaped(op, x, {1, slot[0], shape_of(x).back()});
  const auto [output, next_h, next_c] = recurrence(op, {kind, false}, step, weights, as(h, slot), as(c, slot));
  return {output, as(next_h, wanted), as(next_c, wanted)};
}

// Calls `run(x, h, c)` on erased operands. An LSTM's state is anything that binds to two tensors.
template <bool HasCell, class Model, IsTensor X, class State, class Run>
auto with_state(const Model& /*model*/, const X& x, const State& state, const Run& run) {
  using Own = Any<ElementOf<Model>, DeviceOf<Model>>;
  if constexpr (HasCell && !std::is_same_v<State, None>) {
    const auto& [h, c] = state;
    return run(operand<Own>(x), operand<Own>(h), operand<Own>(c));
  } else {
    return run(operand<Own>(x), operand<Own>(state), operand<Own>(None{}));
  }
}

template <bool HasCell, class S, class X, class T, class D>
auto state_after(RecurrentRun<T, D>& run) {
  if constexpr (HasCell) {
    return nn::LSTMState{result<AnyShape, X>(std::move(run[1])), result<AnyShape, X>(std::move(run[2]))};
  } else {
    return result<S, X>(std::move(run[1]));
  }
}

template <bool HasCell, Index In, class Model, IsTensor X, class State>
auto recurrent_forward(const Model& self, const X& x, const State& state, const auto&... lengths) {
  using Own = Any<ElementOf<Model>, DeviceOf<Model>>;
  auto run = with_state<HasCell>(self, x, state, [&](const auto&... operands) {
    return run_recurrent(self.weft_plan, self.all_weights, self.training(), operands..., lengths...);
  });
  auto output = result<typename RecurrentShape<X, 2, In, dyn>::Result, Own>(std::move(run[0]));
  auto last = state_after<HasCell, AnyShape, Own>(run);
  return nn::RecurrentResult<decltype(output), decltype(last)>{std::move(output), std::move(last)};
}

template <bool HasCell, Index In, class Model, class X, class Lengths, class State>
auto recurrent_forward(const Model& self, const nn::Padded<X, Lengths>& padded, const State& state) {
  return recurrent_forward<HasCell, In>(self, padded.x, state, places_of<X>(padded.lengths));
}

template <bool HasCell, Index In, Index Hidden, class Model, class X, class State>
auto cell_forward(const char* op, const Model& self, const X& x, const State& state) {
  using Own = Any<ElementOf<Model>, DeviceOf<Model>>;
  const auto weights = widened(CellWeights<Own>{self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh});
  auto run = with_state<HasCell>(
      self, x, state, [&](const auto&... operands) { return run_cell(op, self.weft_kind, weights, operands...); });
  return state_after<HasCell, typename RecurrentShape<X, 1, In, Hidden>::Result, Own>(run);
}

}}  // namespace weft::detail::WEFT_CONFIG

#define WEFT_RECURRENT_CONSTRUCTORS(Name)                                                       \
  Name() : Name(Name##Options{}) {}                                                             \
  explicit Name(const Name##Options& options) : Name(In, Hidden, options) {                     \
    static_assert(In != dyn && Hidden != dyn,                                                   \
                  #Name ": give the sizes, as " #Name "<in, hidden> or " #Name "(in, hidden)"); \
  }                                                                                             \
  static_assert(true)

#define WEFT_RECURRENT_LAYER(Name, cell_kind, has_cell)                                                \
  template <Index In = dyn, Index Hidden = dyn>                                                        \
  struct Name {                                                                                        \
    detail::RecurrentPlan weft_plan;                                                                   \
    detail::RecurrentWeights all_weights;                                                              \
    WEFT_MODULE(Name, weft_plan, all_weights);                                                         \
    WEFT_RECURRENT_CONSTRUCTORS(Name);                                                                 \
                                                                                                       \
    Name(Index input_size, Index hidden_size, const Name##Options& options = {})                       \
        : weft_plan{cell_kind, options.batch_first, options.dropout},                                  \
          all_weights(detail::weights_for(#Name, weft_plan.kind, input_size, hidden_size, options)) {} \
                                                                                                       \
    template <class State = detail::None>                                                              \
    static auto forward(auto& self, const detail::IsSequence auto& x, const State& state = {}) {       \
      return detail::recurrent_forward<has_cell, In>(self, x, state);                                  \
    }                                                                                                  \
                                                                                                       \
    static void weft_offer(auto& self, auto& plan) {                                                   \
      for (const auto& each : self.all_weights) plan.add_cell(each.weight_ih, each.weight_hh);         \
    }                                                                                                  \
  }

#define WEFT_RECURRENT_CELL(Name, cell_kind, has_cell)                                                   \
  template <Index In = dyn, Index Hidden = dyn>                                                          \
  struct Name {                                                                                          \
    detail::CellKind weft_kind;                                                                          \
    Param<> weight_ih, weight_hh, bias_ih, bias_hh;                                                      \
    WEFT_MODULE(Name, weft_kind, weight_ih, weight_hh, bias_ih, bias_hh);                                \
    WEFT_RECURRENT_CONSTRUCTORS(Name);                                                                   \
                                                                                                         \
    Name(Index input_size, Index hidden_size, const Name##Options& options = {})                         \
        : Name(cell_kind, detail::weights_for(#Name, cell_kind, input_size, hidden_size, options)[0]) {} \
                                                                                                         \
    template <class State = detail::None>                                                                \
    static auto forward(auto& self, const detail::IsSequence auto& x, const State& state = {}) {         \
      return detail::cell_forward<has_cell, In, Hidden>(#Name, self, x, state);                          \
    }                                                                                                    \
                                                                                                         \
    static void weft_offer(auto& self, auto& plan) { plan.add_cell(self.weight_ih, self.weight_hh); }    \
                                                                                                         \
   private:                                                                                              \
    Name(detail::CellKind given, const detail::CellWeights<Param<>>& all)                                \
        : weft_kind(given),                                                                              \
          weight_ih(all.weight_ih),                                                                      \
          weight_hh(all.weight_hh),                                                                      \
          bias_ih(all.bias_ih),                                                                          \
          bias_hh(all.bias_hh) {}                                                                        \
  }

namespace weft::nn { inline namespace WEFT_CONFIG {

/// `GRU<32, 128>`, `GRU<32, 128>{{.num_layers = 2}}` or `GRU(in, hidden, {...})`; `auto [output, state] = gru(x)`, or
/// `gru(x, state)` to go on from a state other than zeros. x is [L, N, In], or with `batch_first` [N, L, In], and the
/// output is alike, with directions * Hidden features. The state is [num_layers * directions, N, Hidden]. All three
/// may lack N. `all_weights[layer * directions + direction]` has weight_ih, weight_hh, bias_ih and bias_hh.
WEFT_RECURRENT_LAYER(GRU, detail::CellKind::gru, false);
WEFT_RECURRENT_LAYER(RNN, detail::rnn_kind(options.nonlinearity), false);

/// As `GRU`, with an `LSTMState`.
WEFT_RECURRENT_LAYER(LSTM, detail::CellKind::lstm, true);

/// One step: `h = cell(x)` or `h = cell(x, h)`, where x is [N, In] and h is [N, Hidden]. Both may lack N.
WEFT_RECURRENT_CELL(GRUCell, detail::CellKind::gru, false);
WEFT_RECURRENT_CELL(RNNCell, detail::rnn_kind(options.nonlinearity), false);

/// As `GRUCell`, with an `LSTMState`.
WEFT_RECURRENT_CELL(LSTMCell, detail::CellKind::lstm, true);

}}  // namespace weft::nn::WEFT_CONFIG

#undef WEFT_RECURRENT_CONSTRUCTORS
#undef WEFT_RECURRENT_LAYER
#undef WEFT_RECURRENT_CELL
