// Attention on 16-bit floats. Each thread widens one head at a time, and runs the float kernel on it.
#pragma once

#include "weft/kernels/cpu/attention.hpp"
#include "weft/kernels/cpu/widening.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

// One thread's float copy of a head. The copies have no batch strides, so they stand for whichever head was read last.
template <IsHalf T>
class WideHead {
 public:
  WEFT_INLINE WideHead(const Attention<T>& its_source, float* room) : source_(its_source), room_(room) {
    const Attention<T>& from = source_;
    kernel = {from.batch,
              from.queries,
              from.keys,
              from.depth,
              from.value_depth,
              place<const float>(from.query, from.queries, from.depth),
              place<const float>(from.key, from.keys, from.depth),
              place<const float>(from.value, from.keys, from.value_depth),
              place<const float>(from.bias, bias_rows(), from.keys),
              from.allowed,
              from.causal,
              from.scale,
              from.dropout,
              from.seed,
              place<float>(from.out, from.queries, from.value_depth),
              from.statistics};
  }

  // Room for one matrix, if there is such.
  template <class U, class V>
  WEFT_INLINE Heads<U> place(const Heads<V>& like, Index rows, Index columns) {
    Heads<U> own{nullptr, like.strides};
    if (like.data == nullptr) return own;
    const int rank = source_.batch.size();
    for (int axis = 0; axis < rank; ++axis) own.strides[axis] = 0;
    own.strides[rank] = rows > 1 || !std::is_const_v<U> ? columns : 0;
    own.strides[rank + 1] = 1;
    if (room_ != nullptr) own.data = room_ + used;
    used += round_up(larger<Index>(rows * columns, 1), 16);
    return own;
  }

  template <class U, class V>
  WEFT_INLINE void widen(const Heads<U>& to, const Heads<V>& from, Index head, Index rows, Index columns) const {
    const int rank = source_.batch.size();
    if (from.data == nullptr) return;
    convert_matrix<float, T>({from.data + offset(from, head), from.strides[rank], from.strides[rank + 1]}, rows,
                             columns, const_cast<float*>(to.data), columns);
  }

  WEFT_INLINE void narrow(const Heads<T>& to, const Heads<float>& from, Index head, Index first, Index rows,
                          Index columns) const {
    const Index pitch = to.strides[source_.batch.size()];
    if (to.data != nullptr)
      convert_matrix<T, float>({from.data + first * columns, columns, 1}, rows, columns,
                               to.data + offset(to, head) + first * pitch, pitch);
  }

  WEFT_INLINE void read(Index head) const {
    widen(kernel.query, source_.query, head, kernel.queries, kernel.depth);
    widen(kernel.key, source_.key, head, kernel.keys, kernel.depth);
    widen(kernel.value, source_.value, head, kernel.keys, kernel.value_depth);
    widen(kernel.bias, source_.bias, head, bias_rows(), kernel.keys);
  }

  Attention<float> kernel;
  Index used = 0;

 private:
  WEFT_INLINE Index bias_rows() const {
    return source_.bias.data != nullptr && source_.bias.strides[source_.batch.size()] != 0 ? source_.queries : 1;
  }

  template <class V>
  WEFT_INLINE Index offset(const Heads<V>& heads, Index head) const {
    Index sum = 0;
    for (int axis = source_.batch.size() - 1; head > 0; head /= source_.batch[axis--])
      sum += head % source_.batch[axis] * heads.strides[axis];
    return sum;
  }

  const Attention<T>& source_;
  float* room_;
};

template <IsHalf T>
void run(const Attention<T>& kernel, Context& context) {
  constexpr Index side = ScoreBlock<float>::side;
  const Team team = attention_team(context, kernel);
  const WideHead<T> measured(kernel, nullptr);
  const Scratch<float> copies(context, measured.used, team.workers);
  if (!copies) return;
  const Scratch<float> room(context, AttentionForward<float>(WideHead<T>(kernel, copies.data()).kernel, nullptr).used,
                            team.workers);
  if (!room) return;
  const Index blocks = divide_up(kernel.queries, side);
  for_each_range(context, team, Cap::attention_heads, product(kernel.batch) * blocks, 1,
                 [&](Index begin, Index end, int worker) {
                   const WideHead<T> wide(kernel, copies.data(worker));
                   AttentionForward<float> pass(wide.kernel, room.data(worker));
                   for (Index number = begin; number < end; ++number) {
                     const Index first = number % blocks * side;
                     pass.head = number / blocks;
                     if (number == begin || first == 0) wide.read(pass.head);
                     pass.attend(first);
                     wide.narrow(kernel.out, wide.kernel.out, pass.head, first, smaller(side, kernel.queries - first),
                                 kernel.value_depth);
                   }
                 });
}

template <IsHalf T>
void run(const AttentionGradient<T>& kernel, Context& context) {
  const Attention<T>& forward = kernel.forward;
  const Index queries = forward.queries, keys = forward.keys, depth = forward.depth, value_depth = forward.value_depth;
  const auto gradients_in = [&](WideHead<T>& wide) WEFT_INLINE_LAMBDA -> AttentionGradient<float> {
    return {wide.kernel,
            wide.template place<const float>(kernel.out, queries, value_depth),
            wide.template place<float>(kernel.query, queries, depth),
            wide.template place<float>(kernel.key, keys, depth),
            wide.template place<float>(kernel.value, keys, value_depth),
            wide.template place<float>(kernel.bias, queries, keys)};
  };
  const Team team = attention_team(context, forward);
  WideHead<T> measured(forward, nullptr);
  gradients_in(measured);
  const Scratch<float> copies(context, measured.used, team.workers);
  if (!copies) return;
  WideHead<T> first(forward, copies.data());
  const Scratch<float> room(context, AttentionBackward<float>(gradients_in(first), nullptr).used, team.workers);
  if (!room) return;
  for_each_range(context, team, Cap::attention_heads, product(forward.batch), 1,
                 [&](Index begin, Index end, int worker) {
                   WideHead<T> wide(forward, copies.data(worker));
                   const AttentionGradient<float> own = gradients_in(wide);
                   AttentionBackward<float> pass(own, room.data(worker));
                   for (pass.head = begin; pass.head < end; ++pass.head) {
                     wide.read(pass.head);
                     wide.widen(own.forward.out, forward.out, pass.head, queries, value_depth);
                     wide.widen(own.out, kernel.out, pass.head, queries, value_depth);
                     wide.widen(own.bias, kernel.bias, pass.head, queries, keys);
                     pass.differentiate_head();
                     wide.narrow(kernel.query, own.query, pass.head, 0, queries, depth);
                     wide.narrow(kernel.key, own.key, pass.head, 0, keys, depth);
                     wide.narrow(kernel.value, own.value, pass.head, 0, keys, value_depth);
                     wide.narrow(kernel.bias, own.bias, pass.head, 0, queries, keys);
                   }
                 });
}

}}  // namespace weft::detail::kernels::WEFT_ISA
