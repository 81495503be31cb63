// LSTM, GRU and RNN: Weft's own op where it has the same cell, and otherwise one step at a time.
#include "onnx/operators/common.hpp"

namespace weft::detail::onnx::reading {
namespace {

using kernels::CellKind;

// One direction. Its results are the output [steps, batch, hidden], h and c.
class Direction {
 public:
  Direction(const Call& call, CellKind kind, Index number, In x)
      : call_(call), kind_(kind), x_(x), reverse_(number == 1 || call.word("direction", "") == "reverse") {
    const auto own = [&](int input, int axis) { return call.has(input) ? select(call[input], axis, number) : Array(); };
    const int state_axis = call.flag("layout") ? 1 : 0;
    weight_ = own(1, 0);
    recurrent_ = own(2, 0);
    hidden_ = recurrent_.size(1);
    if (const Array both = own(3, 0)) {
      bias_ = slice(both, 0, 0, both.size(0) / 2);
      recurrent_bias_ = slice(both, 0, both.size(0) / 2);
    }
    h_ = own(5, state_axis);
    c_ = own(6, state_axis);
    peepholes_ = own(7, 0);
    usual_ = kind == CellKind::lstm  ? Words{"Sigmoid", "Tanh", "Tanh"}
             : kind == CellKind::gru ? Words{"Sigmoid", "Tanh"}
                                     : Words{"Tanh"};
    for (std::size_t i = 0; i < usual_.size(); ++i) {
      activations_.push_back(
          call.has("activations") ? call.attribute("activations").words.at(number * usual_.size() + i) : usual_[i]);
    }
    if (call.has(4) && (!call[4].is_known || std::ranges::any_of(call.read_wholes(call[4]),
                                                                 [&](Index length) { return length != x.size(0); }))) {
      lengths_ = unsqueeze(call[4], 1);
    }
  }

  Arrays run() {
    const bool is_relu = activations_ == Words{"Relu"};
    const bool is_own = (activations_ == usual_ || is_relu) && !call_.has("clip") && !peepholes_ && !lengths_;
    if (!is_own || (kind_ == CellKind::gru && !call_.flag("linear_before_reset"))) return by_steps();
    return recurrence(
        is_relu ? CellKind::relu : kind_, reverse_,
        {x_, reordered(weight_), reordered(recurrent_), reordered(bias_), reordered(recurrent_bias_), h_, c_});
  }

 private:
  using Words = std::vector<std::string>;

  Array gate(In all, int axis, Index number) const {
    return all ? slice(all, axis, number * hidden_, (number + 1) * hidden_) : all;
  }

  // ONNX has the gates i, o, f, c and z, r, h. Weft has PyTorch's i, f, c, o and r, z, h.
  Array reordered(In all) const {
    if (!all || usual_.size() == 1) return all;
    require(all.size(0) == kernels::gate_count(kind_) * hidden_, all.shape(), " does not fit the hidden size ",
            hidden_);
    Arrays gates;
    for (const Index number : kind_ == CellKind::lstm ? Wholes{0, 2, 3, 1} : Wholes{1, 0, 2})
      gates.push_back(gate(all, 0, number));
    return cat(gates, 0);
  }

  Array activate(std::size_t which, In sum, bool clips = true) const {
    const double limit = call_.real("clip", 0);
    const Array x = clips && call_.has("clip") ? map(Function::Clamp, sum, -limit, limit) : sum;
    const std::string& name = activations_[which];
    if (name == "HardSigmoid") return map(Function::Clamp, x * 0.2 + 0.5, 0, 1);
    return map(name == "Sigmoid" ? Function::Sigmoid
               : name == "Tanh"  ? Function::Tanh
               : name == "Relu"  ? Function::Relu
                                 : Function::Softsign,
               x);
  }

  // The next h and c.
  Arrays step(In given) const {
    const Array own = linear(h_, recurrent_, recurrent_bias_);
    const auto sum = [&](Index number) { return gate(given, 1, number) + gate(own, 1, number); };
    if (usual_.size() == 1) return {activate(0, sum(0)), c_};
    if (kind_ == CellKind::gru) {
      const Array update = activate(0, sum(0));
      const Array reset = activate(0, sum(1));
      const Array kept = call_.flag("linear_before_reset")
                             ? reset * gate(own, 1, 2)
                             : linear(reset * h_, gate(recurrent_, 0, 2), gate(recurrent_bias_, 0, 2));
      return {(1 - update) * activate(1, gate(given, 1, 2) + kept) + update * h_, c_};
    }
    const auto peeping = [&](Index number, In c) {
      return activate(0, peepholes_ ? sum(number) + gate(peepholes_, 0, number) * c : sum(number));
    };
    const Array c = peeping(2, c_) * c_ + peeping(0, c_) * activate(1, sum(3));
    return {peeping(1, c) * activate(2, c, false), c};
  }

  // Past a row's length its state stays, and its output is 0.
  Arrays by_steps() {
    const Index steps = x_.size(0);
    const Array zeros = filled({x_.size(1), hidden_}, 0, x_.type);
    if (!h_) h_ = zeros;
    if (!c_) c_ = zeros;
    const Array projected = linear(x_, weight_, bias_);
    Arrays outputs(static_cast<std::size_t>(steps));
    for (Index count = 0; count < steps; ++count) {
      const Index at = reverse_ ? steps - 1 - count : count;
      const Arrays next = step(select(projected, 0, at));
      const Array is_live = lengths_ ? static_cast<double>(at) < lengths_ : Array();
      outputs[at] = unsqueeze(is_live ? where(is_live, next[0], 0) : next[0], 0);
      h_ = is_live ? where(is_live, next[0], h_) : next[0];
      c_ = is_live ? where(is_live, next[1], c_) : next[1];
    }
    return {steps > 0 ? cat(outputs, 0) : filled(joined(0, zeros.shape()), 0, x_.type), h_, c_};
  }

  const Call& call_;
  CellKind kind_;
  Array x_;
  bool reverse_;
  Array weight_, recurrent_, bias_, recurrent_bias_, h_, c_, peepholes_, lengths_;
  Index hidden_;
  Words usual_, activations_;
};

template <CellKind Kind>
Array recurrent(Call& call) {
  const bool batch_first = call.flag("layout");
  const Index directions = call.word("direction", "") == "bidirectional" ? 2 : 1;
  require(call[0].rank() == 3 && call[1].rank() == 3 && call[2].rank() == 3 && call[1].size(0) == directions,
          "the input ", call[0].shape(), " and the weights ", call[1].shape(),
          " must have 3 axes, and fit the direction");
  const Array x = batch_first ? transpose(call[0], 0, 1) : call[0];
  std::vector<Arrays> runs;
  for (Index number = 0; number < directions; ++number) runs.push_back(Direction(call, Kind, number, x).run());
  const auto stacked = [&](std::size_t result, int axis) {
    const Array first = unsqueeze(runs[0][result], axis);
    return directions == 1 ? first : cat({first, unsqueeze(runs[1][result], axis)}, axis);
  };
  for (std::size_t state = 1; state < call.step.outputs.size(); ++state) call.add(stacked(state, batch_first ? 1 : 0));
  return batch_first ? move_axis(stacked(0, 1), 2, 0) : stacked(0, 1);
}

}  // namespace

#define WEFT_RECURRENT                                                                                           \
  "activations=Sigmoid|Tanh|Relu|Softsign|HardSigmoid clip direction=forward|reverse|bidirectional hidden_size " \
  "layout=0|1 "

void add_recurrent_operators(Operators& all) {
  all["LSTM"] = {recurrent<CellKind::lstm>, WEFT_RECURRENT "input_forget=0", "dww?w---w", 3};
  all["GRU"] = {recurrent<CellKind::gru>, WEFT_RECURRENT "linear_before_reset", "dww?w--", 2};
  all["RNN"] = {recurrent<CellKind::tanh>, WEFT_RECURRENT, "dww?w--", 2};
}

#undef WEFT_RECURRENT

}  // namespace weft::detail::onnx::reading
