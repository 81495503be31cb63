// An optimizer's step over many parameters, in one pass.
//
// A rule is a function of packs, like an elementwise functor. Its `Setting`s lie in the device's memory, as the
// step counts do, so that a recorded launch sees them change. The first is always the learning rate.
#pragma once

#include "weft/kernels/context.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

inline constexpr int most_update_states = 3;

// The parameter, its gradient and its states have no gaps, and lie alike.
template <class T>
struct UpdateItem {
  T* parameter;
  const T* gradient;
  T* states[most_update_states];  // null where the options need none
  std::int64_t* steps;            // taken so far; the kernel adds one
  Index count;
};

// `Batch` is small where the stack is.
template <class Rule, class T, int Batch = 32>
struct Update {
  static constexpr const char* name = Rule::name;
  static constexpr bool precompiled = true;
  static constexpr int batch = Batch;

  const T* settings;
  int item_count;
  UpdateItem<T> items[detail::as_size(Batch)];
  const bool* skip = nullptr;  // if it is there and true, nothing changes

  constexpr Index operations() const {
    constexpr Index for_each_element = 10;  // roughly, whatever the rule
    Index count = 0;
    for (int i = 0; i < item_count; ++i) count += items[i].count;
    return for_each_element * count;
  }

  void buffers(BufferVisitor& visit) const {
    visit(settings, Rule::settings);
    visit(skip, 1);
    for (int i = 0; i < item_count; ++i) {
      const UpdateItem<T>& item = items[i];
      visit(item.parameter, item.count);
      visit(item.gradient, item.count);
      for (T* const& state : item.states) visit(state, item.count);
      visit(item.steps, 1);
    }
  }
};

// A running average of zeros decays into subnormal numbers and stays there, which some processors take a hundred
// times as long over. Nothing that small survives the addition of eps.
template <class V>
WEFT_INLINE V flush_tiny(V x) {
#if defined(__ARM_ARCH_PROFILE) && __ARM_ARCH_PROFILE == 'M'
  return x;  // a Cortex-M is no slower on them
#else
  return where(abs(x) < static_cast<typename V::Element>(sizeof(typename V::Element) == 4 ? 1e-37 : 1e-300), 0, x);
#endif
}

// Each rule is made once for a parameter, from the settings and the number of this step, counted from 1.
// `apply` gets the states that the options need, a bit for each in `has`, and returns the new parameter.
struct SgdUpdate {
  static constexpr const char* name = "SGD";
  enum Setting { lr, momentum, undamped, weight_decay, nesterov, settings };

  template <class V>
  struct Step {
    V rate, decay, carry, share;
    bool decays, looks_ahead;

    template <class T>
    WEFT_INLINE Step(const T* s, T step)
        : rate(-s[lr]),
          decay(s[weight_decay]),
          carry(s[momentum]),
          share(step == 1 ? 1 : s[undamped]),
          decays(s[weight_decay] != 0),
          looks_ahead(s[nesterov] != 0) {}

    WEFT_INLINE V apply(V p, V g, V* states, unsigned has) const {
      if (decays) g = fma(p, decay, g);
      if (has != 0) {
        states[0] = flush_tiny(fma(g, share, states[0] * carry));
        g = looks_ahead ? fma(states[0], carry, g) : states[0];
      }
      return fma(g, rate, p);
    }
  };
};

// Adam adds its weight decay to the gradient, and AdamW shrinks the parameter.
struct AdamUpdate {
  static constexpr const char* name = "Adam";
  enum Setting { lr, rest1, rest2, eps, weight_decay, shrinkage, settings };  // rest is 1 - beta

  template <class V>
  struct Step {
    V rate, unbias, first_share, second_share, floor, decay, shrink;
    bool decays;

    // 1 - beta^step, which a plain power would round badly while it is small.
    template <class T>
    WEFT_INLINE static V correction(T rest, T step) {
      return -expm1(log1p(V(-rest)) * step);
    }

    template <class T>
    WEFT_INLINE Step(const T* s, T step)
        : rate(-s[lr] / correction(s[rest1], step)),
          unbias(1 / sqrt(correction(s[rest2], step))),
          first_share(s[rest1]),
          second_share(s[rest2]),
          floor(s[eps]),
          decay(s[weight_decay]),
          shrink(V(-s[lr]) * s[shrinkage]),
          decays(s[weight_decay] != 0) {}

    WEFT_INLINE V apply(V p, V g, V* states, unsigned has) const {
      if (decays) g = fma(p, decay, g);
      states[0] = flush_tiny(fma(g - states[0], first_share, states[0]));
      V second = states[1] = flush_tiny(fma(g * g, second_share, fma(states[1], -second_share, states[1])));
      if ((has & 4U) != 0) second = states[2] = maximum(states[2], second);
      return fma(states[0] / fma(sqrt(second), unbias, floor), rate, fma(p, shrink, p));
    }
  };
};

// The states are the mean square, the momentum buffer and the mean gradient.
struct RmspropUpdate {
  static constexpr const char* name = "RMSprop";
  enum Setting { lr, rest, eps, weight_decay, momentum, settings };  // rest is 1 - alpha

  template <class V>
  struct Step {
    V rate, share, floor, decay, carry;
    bool decays;

    template <class T>
    WEFT_INLINE Step(const T* s, T /*step*/)
        : rate(-s[lr]),
          share(s[rest]),
          floor(s[eps]),
          decay(s[weight_decay]),
          carry(s[momentum]),
          decays(s[weight_decay] != 0) {}

    WEFT_INLINE V apply(V p, V g, V* states, unsigned has) const {
      if (decays) g = fma(p, decay, g);
      V spread = states[0] = flush_tiny(fma(g * g, share, fma(states[0], -share, states[0])));
      if ((has & 4U) != 0) {
        states[2] = flush_tiny(fma(g - states[2], share, states[2]));
        spread = maximum(fma(-states[2], states[2], spread), V(0));  // rounding must not make a variance negative
      }
      V move = g / (sqrt(spread) + floor);
      if ((has & 2U) != 0) move = states[1] = flush_tiny(fma(states[1], carry, move));
      return fma(move, rate, p);
    }
  };
};

struct AdagradUpdate {
  static constexpr const char* name = "Adagrad";
  enum Setting { lr, lr_decay, weight_decay, initial_sum, eps, settings };

  template <class V>
  struct Step {
    V rate, decay, start, floor;
    bool decays;

    template <class T>
    WEFT_INLINE Step(const T* s, T step)
        : rate(-s[lr] / fma(V(step - 1), V(s[lr_decay]), V(1))),
          decay(s[weight_decay]),
          start(step == 1 ? s[initial_sum] : 0),
          floor(s[eps]),
          decays(s[weight_decay] != 0) {}

    WEFT_INLINE V apply(V p, V g, V* states, unsigned /*has*/) const {
      if (decays) g = fma(p, decay, g);
      states[0] = fma(g, g, states[0] + start);
      return fma(g / (sqrt(states[0]) + floor), rate, p);
    }
  };
};

}}  // namespace weft::detail::kernels::WEFT_RELEASE
