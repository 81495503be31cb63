// The training loop.
#pragma once

#include "weft/autodiff/tape.hpp"
#include "weft/capture/capture.hpp"
#include "weft/nn/state.hpp"
#include "weft/optim/clipping.hpp"
#include "weft/training/extras.hpp"

namespace weft::detail::inline WEFT_CONFIG {

// Sets the mode of every module of a model while it lives, and then gives each its own back.
template <class Model>
class ModeScope {
 public:
  ModeScope(Model& model, bool training) : model_(model) {
    for_each_mode([&](auto& mode) {
      modes_.push_back(mode);
      mode = training;
    });
  }
  ModeScope(const ModeScope&) = delete;
  ModeScope& operator=(const ModeScope&) = delete;
  ~ModeScope() {
    std::size_t next = 0;
    for_each_mode([&](auto& mode) {
      if (next < modes_.size()) mode = static_cast<bool>(modes_[next++]);
    });
  }

 private:
  template <class Action>
  struct Modes : Visitor {
    Action& action;
    void module(const Path* /*path*/, auto& each) const { action(each.weft_training); }
  };

  template <class Action>
  void for_each_mode(Action action) {
    visit_modules(Modes<Action>{{"fit"}, action}, nullptr, model_);
  }

  Model& model_;
  std::vector<bool> modes_;
};

// So that the next batch is the first of an epoch.
void start_epoch(auto& loader) {
  if (loader.position() != 0) loader.set_epoch(loader.epoch() + (loader.position() == loader.size() ? 1 : 0));
}

// The loss and the metrics of a batch, as a tuple of tensors. The first call adds the metrics' names to the loss's.
auto measure(auto& objective, std::vector<std::string>& names, const auto&... batch) {
  auto result = objective(batch...);
  if constexpr (IsTensor<decltype(result)>) {
    return std::tuple(std::move(result));
  } else {
    const auto split = [&]<class Loss, class... X>(const Loss& loss, const training::Metric<X>&... metrics) {
      static_assert(IsTensor<Loss>, "fit: the objective must return a loss, or a tuple of a loss and Metric values");
      if (names.size() == 1) (names.emplace_back(metrics.name), ...);
      return std::tuple(loss, metrics.value...);
    };
    return std::apply(split, result);
  }
}

template <class S, class T, class D>
double read_figure(const Tensor<S, T, D>& figure) {
  if (figure.valid() && figure.numel() != 1) {
    return fail(ErrorCode::shape_mismatch, "fit: a loss or a metric has the shape ", figure.shape(),
                ", and must have one element");
  }
  return static_cast<double>(erased(figure).item());
}

// The figures of batches, kept until they are needed so that a GPU is not waited for at each.
template <class Tensors>
class Unread {
 public:
  // Whether it is time to `drain`.
  bool add(Tensors figures, Index samples) {
    batches_.emplace_back(std::move(figures), samples);
    return std::is_same_v<DeviceOf<std::tuple_element_t<0, Tensors>>, Cpu> || batches_.size() >= most;
  }

  // Calls `use(values, samples)` for each batch.
  void drain(const auto& use) {
    for (const auto& [figures, samples] : batches_) {
      use(std::apply([](const auto&... figure) { return std::array{read_figure(figure)...}; }, figures), samples);
    }
    batches_.clear();
  }

 private:
  static constexpr std::size_t most = 64;
  std::vector<std::pair<Tensors, Index>> batches_;
};

template <class Model, class Optimizer, class Objective, class Scaler, class Team>
struct TrainingStep {
  auto operator()(const auto& first, const auto&... rest) const {
    Tape tape;
    auto figures = measure(objective, names, first, rest...);
    const auto& loss = std::get<0>(figures);
    // Where reading the loss costs nothing, a bad one leaves the parameters as they were.
    if (std::is_same_v<DeviceOf<std::remove_cvref_t<decltype(loss)>>, Cpu> && !options.capture &&
        team.ranks().size == 1 && !is_finite(read_figure(loss))) {
      return figures;
    }
    Gradients gradients = differentiate(tape, loss, first.size(0));
    if (options.max_grad_norm > 0) optim::clip_grad_norm(model, gradients, options.max_grad_norm);
    optimizer.step(gradients);
    if constexpr (scales) scaler->update();
    return figures;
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
  Scaler scaler;
  Team team;
};

template <class Model, class Optimizer, class Loader, class Objective, class... Extras>
class Fit final : Loop {
  using Step = TrainingStep<Model, Optimizer, Objective, decltype(find_scaler(std::declval<Extras&>()...)),
                            decltype(find_team(std::declval<Extras&>()...))>;
  static_assert((0 + ... + is_validation<Extras>) <= 1, "fit: there can be only one validate_on");

 public:
  Fit(Model& model, Optimizer& optimizer, Loader& loader, Objective& objective, const training::FitOptions& options,
      Extras&... extras)
      : Loop(options, epoch_of(loader), find_team(extras...).ranks()),
        step_{model, optimizer, objective, options, names_, find_scaler(extras...), find_team(extras...)},
        loader_(loader),
        extras_(extras...) {}

  Result<training::Run> run() {
    std::optional<ModeScope<Model>> training_mode;
    if (!step_.model.training()) training_mode.emplace(step_.model, true);
    start_epoch(loader_);
    check_shard("loader", loader_.options().rank, loader_.options().world_size);
    return Loop::run();
  }

 private:
  static Epoch epoch_of(const Loader& loader) {
    const Index batch_size = loader.options().batch_size;
    return {loader.size(), batch_size, smaller(loader.dataset().size(), loader.size() * batch_size)};
  }

  void take_step() override {
    const auto batch = loader_.next();
    if (!holds()) return;
    auto figures = step_.options.capture ? std::apply(captured_, batch) : std::apply(step_, batch);
    if (holds() && unread_.add(std::move(figures), std::get<0>(batch).size(0))) settle();
  }

  void settle() override {
    unread_.drain([&](std::span<const double> values, Index samples) { count(values, samples); });
  }

  void validate(Figures& figures) override {
    step_.team.share_buffers();
    std::apply([&](auto&... extra) { (validate_with(extra, figures), ...); }, extras_);
  }

  template <class Candidate>
  void validate_with(Candidate& validation, [[maybe_unused]] Figures& figures) {
    if constexpr (is_validation<Candidate>) {
      if (validation.loader.size() == 0) return static_cast<void>(refuse("the validation loader has no batches"));
      if (!check_shard("validation loader", validation.loader.options().rank, validation.loader.options().world_size))
        return;
      const ModeScope<Model> eval_mode(step_.model, false);
      const auto evaluate = [&](const auto&... batch) { return measure(step_.objective, names_, batch...); };
      const auto add = [&](std::span<const double> values, Index samples) {
        figures.add(values, static_cast<double>(samples));
      };
      Unread<decltype(std::apply(evaluate, validation.loader.next()))> unread;
      start_epoch(validation.loader);
      for (const auto& batch : validation.loader) {
        if (unread.add(std::apply(evaluate, batch), std::get<0>(batch).size(0))) unread.drain(add);
      }
      unread.drain(add);
      if (holds()) sum_over_ranks("validation", figures.sums(names_.size()));
    }
  }

  void notify([[maybe_unused]] const Notice& notice) override {
    std::apply([&](Extras&... extra) { (Extra<Extras>::notify(extra, notice), ...); }, extras_);
  }

  void sum_over_ranks(const char* topic, std::span<double> values) override { step_.team.sum(topic, values); }

  Status first_failure_of_ranks(const Status& own) override { return step_.team.first_failure(own); }
  Status compare_with_first_rank() override { return step_.team.compare(step_.model); }

  double rate() const override { return step_.optimizer.lr(); }

  bool model_is_finite() const override {
    bool finite = true;
    nn::for_each_parameter(step_.model, [&](std::string_view /*key*/, const auto& parameter) {
      finite = finite && all(isfinite(erased(parameter))).item();
    });
    return finite;
  }

  // Calls `action` with every part of a checkpoint.
  Status with_parts(const auto& action) {
    auto device = loader_.device();
    const auto join = [&](Extras&... extra) {
      return std::tuple_cat(std::tie(step_.model, step_.optimizer, device, loader_, static_cast<Loop&>(*this)),
                            Extra<Extras>::parts(extra)...);
    };
    auto parts = std::apply(join, extras_);
    return std::apply(action, parts);
  }

  Status save(const std::string& path) override {
    return with_parts([&](auto&... parts) { return step_.team.save(path, parts...); });
  }

  Status load(const std::string& path) override {
    return with_parts([&](auto&... parts) { return step_.team.load(path, parts...); });
  }

  Status keep_best(const std::string& path) override {
    if (best_) {
      nn::copy_state(*best_, step_.model);
    } else {
      best_.emplace(clone(step_.model));
    }
    return path.empty() ? Status() : io::load_checkpoint(path, *best_);
  }

  void restore_best() override { nn::copy_state(step_.model, *best_); }

  Step step_;
  Captured<Step> captured_{step_};
  Loader& loader_;
  std::tuple<Extras&...> extras_;
  Unread<decltype(std::apply(std::declval<Step&>(), std::declval<Loader&>().next()))> unread_;
  std::optional<Model> best_;
};

}  // namespace weft::detail::inline WEFT_CONFIG

namespace weft::training::inline WEFT_CONFIG {

/// Trains a built model on a loader's batches. `objective` takes a batch's tensors, and gives the batch's mean loss
/// or a tuple of that and `Metric`s. `extras` are any of `validate_on`, `each_step`, `each_epoch`, `each_validation`,
/// a `GradScaler`, a `distributed::DataParallel`, and further parts for the checkpoints.
///
///     fit(model, optimizer, loader, [&](const auto& x, const auto& y) { return cross_entropy(model(x), y); },
///         {.epochs = 5, .folder = "run"}, validate_on(test_loader), each_step(schedule)).value();
///
/// The result is a failure for a bad option or file, and for a loss that is not finite.
template <class Model, class Optimizer, class Loader, class Objective, class... Extras>
Result<Run> fit(Model& model, Optimizer& optimizer, Loader& loader, Objective objective, const FitOptions& options = {},
                Extras&&... extras) {
  return detail::Fit<Model, Optimizer, Loader, Objective, std::remove_reference_t<Extras>...>(
             model, optimizer, loader, objective, options, extras...)
      .run();
}

}  // namespace weft::training::inline WEFT_CONFIG
