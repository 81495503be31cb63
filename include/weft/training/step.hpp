// One training step of `fit`.
#pragma once

#include "weft/autodiff/tape.hpp"
#include "weft/optim/clipping.hpp"
#include "weft/training/guard.hpp"
#include "weft/training/run.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

template <class Model, class Optimizer, class Objective, class Guard, class Scaler, class Team>
struct TrainingStep {
  // Gives the figures, and the guard's sums.
  auto operator()(const auto& first, const auto&... rest) const {
    const Index samples = first.size(0);
    guard.back_up();
    Tape tape;
    auto figures = measure(objective, names, first, rest...);
    const auto& loss = std::get<0>(figures);
    if (!check_figure(loss)) return std::tuple(figures, typename Guard::Sums());
    Gradients gradients = differentiate(tape, loss, samples);
    if (options.max_grad_norm > 0) optim::clip_grad_norm(model, gradients, options.max_grad_norm);

    typename Guard::Sums sums = guard.measure(optimizer, loss, gradients, samples > 0);
    if constexpr (scales) guard.excuse_overflow(sums, *scaler, gradients);
    team.sum(sums);
    if (decide(sums, gradients, samples > 0)) optimizer.step(gradients);
    if constexpr (scales) scaler->update();
    return std::tuple(std::move(figures), std::move(sums));
  }

  // A read costs nothing in a plain step on the CPU, and an optimizer of another type may not know how to skip a step.
  bool decide(const typename Guard::Sums& sums, Gradients& gradients, bool has_samples) const {
    if (!files::IsOptimizer<Optimizer> || (!queues_work<DeviceOf<typename Guard::Sums>> && !options.capture)) {
      return guard.decide_on_host(sums, gradients, has_samples);
    }
    guard.decide_on_device(sums, gradients, has_samples);
    return true;
  }

  Gradients differentiate(Tape& tape, const auto& loss, Index samples) const {
    if constexpr (scales) {
      Gradients gradients = team.backward(tape, scaler->scale(loss), samples);
      scaler->unscale(gradients);
      return gradients;
    } else {
      return team.backward(tape, loss, samples);
    }
  }

  static constexpr bool scales = !std::is_null_pointer_v<Scaler>;

  Model& model;
  Optimizer& optimizer;
  Objective& objective;
  const training::FitOptions& options;
  std::vector<std::string>& names;
  Guard& guard;
  Scaler scaler;
  Team team;
};

}}  // namespace weft::detail::WEFT_CONFIG
