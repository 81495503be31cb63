// What `fit` takes after its options.
#pragma once

#include <tuple>

#include "weft/autodiff/tape.hpp"
#include "weft/io/checkpoint.hpp"
#include "weft/optim/plateau.hpp"
#include "weft/training/loop.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// Anything else is a part of the checkpoints.
template <class Part>
struct Extra {
  static auto parts(Part& part) { return std::tie(part); }
  static void notify(Part& /*part*/, const Notice& /*notice*/) {}
};

template <class Loader>
struct Validation {
  Loader& loader;
};

template <class X>
inline constexpr bool is_validation = false;
template <class Loader>
inline constexpr bool is_validation<Validation<Loader>> = true;

template <class Loader>
struct Extra<Validation<Loader>> {
  // Its epoch keys any random transforms.
  static auto parts(Validation<Loader>& validation) {
    return std::tuple(io::named("validation_loader", validation.loader));
  }
  static void notify(Validation<Loader>& /*part*/, const Notice& /*notice*/) {}
};

// How a run in one process does what parallel.hpp does on many.
struct OneRank {
  static constexpr Loop<>::Ranks ranks() { return {0, 1}; }
  static void sum(const char* /*topic*/, std::span<double> /*values*/) {}
  static void sum(const IsTensor auto& /*x*/) {}
  static void take_first(std::span<std::uint64_t> /*words*/) {}
  static void join(std::vector<std::uint64_t>& /*words*/) {}
  static Status first_failure(const Status& own) { return own; }
  static Status compare(const auto& /*model*/) { return {}; }
  static void share_buffers() {}
  static Gradients backward(Tape& tape, const auto& loss, Index /*samples*/) { return tape.backward(loss); }
  static Status save(const std::string& path, auto&... parts) { return io::save_checkpoint(path, parts...); }
  static Status load(const std::string& path, auto&... parts) { return io::load_checkpoint(path, parts...); }
};

inline OneRank find_team() { return {}; }

template <class First, class... Rest>
auto find_team(First& first, Rest&... rest) {
  if constexpr (requires { Extra<First>::team(first); }) {
    return Extra<First>::team(first);
  } else {
    return find_team(rest...);
  }
}

inline std::nullptr_t find_scaler() { return nullptr; }

// The GradScaler among the extras, or null.
template <class First, class... Rest>
auto find_scaler(First& first, Rest&... rest) {
  if constexpr (requires(Gradients& gradients) { first.unscale(gradients); }) {
    return &first;
  } else {
    return find_scaler(rest...);
  }
}

// `Action` is a reference where the caller gave an lvalue.
template <Moment When, class Action>
struct Hook {
  Action action;
};

template <Moment When, class Action>
struct Extra<Hook<When, Action>> {
  static constexpr bool is_callback = std::is_invocable_v<Action&, training::Run&>;
  static constexpr bool is_schedule = requires(Action& action) { action.step(); };
  static constexpr bool is_plateau = requires(Action& action) { action.step(0.5); };
  static_assert(is_callback || is_schedule || is_plateau, "this takes a schedule, or a function of a training::Run&");
  static_assert(!is_plateau || When == Moment::validation, "a schedule that watches a figure goes in each_validation");

  static auto parts(Hook<When, Action>& hook) {
    if constexpr (is_callback) {
      return std::tuple();
    } else {
      return std::tie(hook.action);
    }
  }

  static void notify(Hook<When, Action>& hook, const Notice& notice) {
    if (notice.moment != When) return;
    if constexpr (is_callback) {
      hook.action(notice.run);
    } else if constexpr (is_schedule) {
      hook.action.step();
    } else if (notice.maximizes == (hook.action.mode() == optim::PlateauMode::max)) {
      hook.action.step(notice.monitored);
    } else {
      fail(ErrorCode::invalid_argument, "fit: ReduceLROnPlateau needs PlateauMode::", notice.maximizes ? "max" : "min",
           " for the figure that the run watches");
    }
  }
};

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft::training { inline namespace WEFT_CONFIG {

/// For `fit`: the batches on which the objective is measured, in eval mode and with no tape.
template <class Loader>
detail::Validation<Loader> validate_on(Loader& loader) {
  return {loader};
}

/// For `fit`: steps a schedule, which then joins the checkpoints, or calls `action(run)`, after each step.
template <class Action>
detail::Hook<detail::Moment::step, Action> each_step(Action&& action) {
  return {std::forward<Action>(action)};
}

/// As `each_step`, after each epoch and its validation.
template <class Action>
detail::Hook<detail::Moment::epoch, Action> each_epoch(Action&& action) {
  return {std::forward<Action>(action)};
}

/// As `each_step`, after each validation. `ReduceLROnPlateau` gets the figure that is minimized or maximized.
template <class Action>
detail::Hook<detail::Moment::validation, Action> each_validation(Action&& action) {
  return {std::forward<Action>(action)};
}

}}  // namespace weft::training::WEFT_CONFIG
