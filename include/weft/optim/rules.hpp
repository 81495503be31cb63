// PyTorch's optimizers, with its options and defaults. Each step is one fused pass.
#pragma once

#include "weft/optim/optimizer.hpp"

namespace weft::optim { inline namespace WEFT_CONFIG {

struct SGDOptions {
  double lr = 1e-3;
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;
  bool maximize = false;
};

struct AdamOptions {
  double lr = 1e-3;
  std::array<double, 2> betas = {0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 0;
  bool amsgrad = false;
  bool maximize = false;
};

struct AdamWOptions {
  double lr = 1e-3;
  std::array<double, 2> betas = {0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 1e-2;
  bool amsgrad = false;
  bool maximize = false;
};

struct RMSpropOptions {
  double lr = 1e-2;
  double alpha = 0.99;
  double eps = 1e-8;
  double weight_decay = 0;
  double momentum = 0;
  bool centered = false;
  bool maximize = false;
};

struct AdagradOptions {
  double lr = 1e-2;
  double lr_decay = 0;
  double weight_decay = 0;
  double initial_accumulator_value = 0;
  double eps = 1e-10;
  bool maximize = false;
};

}}  // namespace weft::optim::WEFT_CONFIG

namespace weft::detail { inline namespace WEFT_CONFIG {

// A fused rule names its states as PyTorch does. `needs` has a bit for each that the options use, and `settings`
// are in the order of its kernel's.
struct SgdRule {
  using Options = optim::SGDOptions;
  using Kernel = kernels::SgdUpdate;
  static constexpr const char* name = "SGD";
  static constexpr const char* state[] = {"momentum_buffer"};

  static unsigned needs(const Options& o) { return o.momentum != 0 ? 1 : 0; }

  static bool check(const Options& o) {
    if (o.nesterov && (o.momentum <= 0 || o.dampening != 0)) {
      return fail(ErrorCode::invalid_argument, "SGD: nesterov needs a momentum, and no dampening");
    }
    return check_option(name, "momentum", o.momentum) && check_option(name, "dampening", o.dampening) &&
           check_option(name, "weight_decay", o.weight_decay);
  }

  static std::array<double, Kernel::settings> settings(const Options& o) {
    return {o.lr, o.momentum, 1 - o.dampening, o.weight_decay, o.nesterov ? 1.0 : 0.0};
  }
};

template <bool Decoupled>
struct AdamRule {
  using Options = std::conditional_t<Decoupled, optim::AdamWOptions, optim::AdamOptions>;
  using Kernel = kernels::AdamUpdate;
  static constexpr const char* name = Decoupled ? "AdamW" : "Adam";
  static constexpr const char* state[] = {"exp_avg", "exp_avg_sq", "max_exp_avg_sq"};

  static unsigned needs(const Options& o) { return o.amsgrad ? 7 : 3; }

  static bool check(const Options& o) {
    return check_option(name, "betas[0]", o.betas[0], true) && check_option(name, "betas[1]", o.betas[1], true) &&
           check_option(name, "eps", o.eps) && check_option(name, "weight_decay", o.weight_decay);
  }

  static std::array<double, Kernel::settings> settings(const Options& o) {
    return {
        o.lr, 1 - o.betas[0], 1 - o.betas[1], o.eps, Decoupled ? 0 : o.weight_decay, Decoupled ? o.weight_decay : 0};
  }
};

struct RmspropRule {
  using Options = optim::RMSpropOptions;
  using Kernel = kernels::RmspropUpdate;
  static constexpr const char* name = "RMSprop";
  static constexpr const char* state[] = {"square_avg", "momentum_buffer", "grad_avg"};

  static unsigned needs(const Options& o) { return 1U | (o.momentum != 0 ? 2U : 0U) | (o.centered ? 4U : 0U); }

  static bool check(const Options& o) {
    return check_option(name, "alpha", o.alpha) && check_option(name, "eps", o.eps) &&
           check_option(name, "weight_decay", o.weight_decay) && check_option(name, "momentum", o.momentum);
  }

  static std::array<double, Kernel::settings> settings(const Options& o) {
    return {o.lr, 1 - o.alpha, o.eps, o.weight_decay, o.momentum};
  }
};

struct AdagradRule {
  using Options = optim::AdagradOptions;
  using Kernel = kernels::AdagradUpdate;
  static constexpr const char* name = "Adagrad";
  static constexpr const char* state[] = {"sum"};

  static unsigned needs(const Options& /*o*/) { return 1; }

  static bool check(const Options& o) {
    return check_option(name, "lr_decay", o.lr_decay) && check_option(name, "weight_decay", o.weight_decay) &&
           check_option(name, "initial_accumulator_value", o.initial_accumulator_value) &&
           check_option(name, "eps", o.eps);
  }

  static std::array<double, Kernel::settings> settings(const Options& o) {
    return {o.lr, o.lr_decay, o.weight_decay, o.initial_accumulator_value, o.eps};
  }
};

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft::optim { inline namespace WEFT_CONFIG {

/// Gradient descent, with `SGDOptions`: `optim::SGD optimizer(model, {.lr = 0.1, .momentum = 0.9})`.
WEFT_OPTIMIZER(SGD, detail::SgdRule);

/// Steps by the mean gradient over its root mean square, with `AdamOptions`. Weight decay is added to the gradient.
WEFT_OPTIMIZER(Adam, detail::AdamRule<false>);

/// `Adam` whose weight decay shrinks the parameters directly, with `AdamWOptions`.
WEFT_OPTIMIZER(AdamW, detail::AdamRule<true>);

/// Divides the gradient by its running root mean square, with `RMSpropOptions`.
WEFT_OPTIMIZER(RMSprop, detail::RmspropRule);

/// Divides the gradient by the root of the sum of all its squares so far, with `AdagradOptions`.
WEFT_OPTIMIZER(Adagrad, detail::AdagradRule);

WEFT_PRECOMPILE_CLASS(Optimizer, detail::SgdRule)
WEFT_PRECOMPILE_CLASS(Optimizer, detail::AdamRule<false>)
WEFT_PRECOMPILE_CLASS(Optimizer, detail::AdamRule<true>)

}}  // namespace weft::optim::WEFT_CONFIG
