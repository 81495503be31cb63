// The field that holds a recurrent module's weights. How many there are is an option, so they lie in the device's
// memory, which needs no heap. Their keys are PyTorch's, from weight_ih_l0 to bias_hh_l1_reverse.
#pragma once

#include "weft/nn/module.hpp"
#include "weft/ops/recurrent.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// [gates * hidden, in], [gates * hidden, hidden], and twice [gates * hidden] or absent.
template <class X>
struct CellWeights {
  X weight_ih, weight_hh, bias_ih, bias_hh;
};

// Describes the weights of each layer and direction, in PyTorch's order.
struct RecurrentWeights {
  Index gates, input_size, hidden_size, layers, directions;
  bool bias;

  Index size() const { return layers * directions; }

  CellWeights<nn::Param<>> operator[](Index at) const {
    // After an error, extents that `build` refuses.
    if (size() == 0) return {{{dyn, dyn}, {}}, {{dyn, dyn}, {}}, {dyn, {}}, {dyn, {}}};
    const nn::Initializer first = nn::init::fan_in_uniform(hidden_size);
    const Index width = gates * hidden_size;
    return {{{width, at < directions ? input_size : directions * hidden_size}, first},
            {{width, hidden_size}, first},
            {Extents(width), first, bias},
            {Extents(width), first, bias}};
  }
};

// With no weights after an error.
inline RecurrentWeights describe_recurrent(const char* op, CellKind kind, Index input_size, Index hidden_size,
                                           Index layers, bool bidirectional, bool bias) {
  constexpr Index most = highest<Index> / 4;
  if (input_size < 0 || hidden_size <= 0 || hidden_size > most || layers <= 0 || layers > 0xFFFF) {
    return fail(ErrorCode::invalid_argument, op, ": input_size ", input_size, ", hidden_size ", hidden_size,
                " and num_layers ", layers, " must be positive, and not too large to count");
  }
  return {kernels::gate_count(kind), input_size, hidden_size, layers, bidirectional ? 2 : 1, bias};
}

template <>
struct Field<RecurrentWeights> {
  static constexpr bool is_plain = false;

  template <class T, class D>
  struct Built : List<CellWeights<Any<T, D>>> {
    Index directions = 1;
  };

  template <class T, class D>
  static Built<T, D> make(const auto& source, auto& maker) {
    const auto tensor = [&](const auto& from) { return Field<nn::Param<>>::make<T, D>(from, maker); };
    if (source.size() == 0) return fail_on_invalid("build");
    Built<T, D> all;
    all.directions = source.directions;
    for (Index at = 0; at < source.size(); ++at) {
      const auto& from = source[at];
      CellWeights<Any<T, D>> made{tensor(from.weight_ih), tensor(from.weight_hh), tensor(from.bias_ih),
                                  tensor(from.bias_hh)};
      if (!made.weight_ih.valid() || !all.make_room("build", node_of(made.weight_ih)->device, source.size() - at))
        return {};
      all.push(std::move(made));
    }
    return all;
  }

  // The keys stand directly under the module's, without the field's name.
  static void visit(auto& visitor, const Path* path, auto& first, auto&... others) {
    if (((others.size() != first.size() || others.directions != first.directions) || ...)) {
      return static_cast<void>(fail_on_structure(visitor.op, path->parent));
    }
    // After an error there are no weights. An invalid one stands for them, so that the model is not trained or saved.
    const auto invalid = [&](auto... tensors) { Field<nn::Param<>>::visit(visitor, path, tensors...); };
    if (first.size() == 0) invalid(decltype(first[0].weight_ih){}, decltype(others[0].weight_ih){}...);
    for (Index at = 0; at < first.size(); ++at) {
      const auto tensor = [&](const char* stem, auto&... tensors) {
        Text name;
        append(name, {stem, "_l", at / first.directions, at % first.directions != 0 ? "_reverse" : ""});
        const Path child{path->parent, name.c_str(), 0};
        Field<nn::Param<>>::visit(visitor, &child, tensors...);
      };
      tensor("weight_ih", first[at].weight_ih, others[at].weight_ih...);
      tensor("weight_hh", first[at].weight_hh, others[at].weight_hh...);
      tensor("bias_ih", first[at].bias_ih, others[at].bias_ih...);
      tensor("bias_hh", first[at].bias_hh, others[at].bias_hh...);
    }
  }
};

}}  // namespace weft::detail::WEFT_CONFIG
