// The training loop.
#pragma once

#include "weft/capture/capture.hpp"
#include "weft/datasets/loader.hpp"
#include "weft/nn/state.hpp"
#include "weft/training/extras.hpp"
#include "weft/training/step.hpp"
#include "weft/training/streams.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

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

// The model, and those among the extras.
template <class Model, class... Extras>
auto models_of(Model& model, Extras&... extras) {
  [[maybe_unused]] const auto if_model = []<class X>([[maybe_unused]] const X& part) {
    if constexpr (IsBuilt<X>) {
      return std::tie(part);
    } else {
      return std::tuple();
    }
  };
  return std::tuple_cat(std::tie(model), if_model(files::unnamed(extras))...);
}

template <class Model, class Optimizer, class Loader, class Objective, class... Extras>
class Fit final : Loop<> {
  using Parameter = decltype(TrainedParameters::type<Model>(std::declval<Optimizer*>()));
  using Guard = StepGuard<ElementOf<Parameter>, DeviceOf<Parameter>,
                          decltype(models_of(std::declval<Model&>(), std::declval<Extras&>()...))>;
  using Step = TrainingStep<Model, Optimizer, Objective, Guard, decltype(find_scaler(std::declval<Extras&>()...)),
                            decltype(find_team(std::declval<Extras&>()...))>;
  using Outcome = decltype(std::apply(std::declval<Step&>(), std::declval<Loader&>().next()));
  static_assert((0 + ... + is_validation<Extras>) <= 1, "fit: there can be only one validate_on");

 public:
  Fit(Model& model, Optimizer& optimizer, Loader& loader, Objective& objective, const training::FitOptions& options,
      Extras&... extras)
      : Loop(options, epoch_of(loader), find_team(extras...).ranks()),
        guard_(models_of(model, extras...)),
        step_{model, optimizer, objective, options, names_, guard_, find_scaler(extras...), find_team(extras...)},
        loader_(loader),
        batches_(loader.size()),
        place_(Access::state(loader)->place),
        extras_(extras...) {}

  ~Fit() override {
    hold_place();
    Access::state(loader_)->end_turn();
    Access::state(loader_)->stop();
  }

  Result<training::Run> run() {
    std::optional<ModeScope<Model>> training_mode;
    if (!step_.model.training()) training_mode.emplace(step_.model, true);
    start_epoch(loader_);
    place_ = Access::state(loader_)->place;
    check_shard("loader", loader_.options().rank, loader_.options().world_size);
    if (!step_.options.folder.empty())
      streams_.emplace(step_.team.ranks().own, state_of(loader_.device()), model_device());
    return Loop::run();
  }

 private:
  static Epoch epoch_of(const Loader& loader) {
    const Index batch_size = loader.options().batch_size;
    return {loader.size(), batch_size, smaller(loader.dataset().size(), loader.size() * batch_size)};
  }

  DeviceState* model_device() const {
    DeviceState* device = nullptr;
    visit_nodes(step_.model, [&](const Path*, Role, const Handle& node) {
      if (device == nullptr && node) device = node->device;
    });
    return device;
  }

  // The ranks' slices fit together only in one order, and one rank may have looked at a batch that the others have not.
  void start_epoch(auto& loader) {
    auto& state = *Access::state(loader).get();
    state.end_turn();
    state.start_epoch();
    std::uint64_t words[] = {static_cast<std::uint64_t>(loader.epoch()), loader.options().seed};
    step_.team.take_first(words);
    state.set_place({static_cast<Index>(words[0])});
    if (loader.options().world_size > 1) state.set_seed(words[1]);
  }

  // Puts the loader back where the run stands, whatever else has used it. A loop over it then counts as nested.
  void hold_place() {
    auto& state = *Access::state(loader_).get();
    if (state.batches != batches_) return;
    state.end_turn();
    state.set_place(place_);
    state.in_loop = true;
  }

  void take_step() override {
    if (loader_.size() != batches_) {
      return static_cast<void>(refuse("the loader had ", batches_, " batches, and now has ", loader_.size(),
                                      ": call fit again for another loader"));
    }
    hold_place();
    const auto batch = loader_.next();
    place_ = Access::state(loader_)->place;
    if (!holds() || !start_guard()) return;
    Outcome outcome = attempt(batch);
    if (streams_) streams_->end_step();
    if (!holds()) return guard_.roll_back();
    if (unread_.add(std::move(outcome), std::get<0>(batch).size(0))) settle();
  }

  bool start_guard() {
    if (guard_.has_started()) return true;
    TrainedParameters::for_each(step_.optimizer, step_.model,
                                [&](std::string_view, const Handle& parameter, const Precision*) {
                                  if (!guard_.has_started()) guard_.start(parameter);
                                });
    return holds() && (guard_.has_started() || refuse("the optimizer has no parameters"));
  }

  Outcome attempt(const auto& batch) {
    const auto step = [&] { return step_.options.capture ? std::apply(captured_, batch) : std::apply(step_, batch); };
#if WEFT_EXCEPTIONS
    try {
      return step();
    } catch (...) {
      guard_.roll_back();
      throw;
    }
#else
    return step();
#endif
  }

  void settle() override {
    unread_.drain([&](const Outcome& outcome, Index samples) {
      const auto& [figures, sums] = outcome;
      count(read_figures(figures), samples, guard_.explain(step_.optimizer, sums, step_.options.max_grad_norm > 0));
    });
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
      using Tensors = decltype(std::apply(evaluate, validation.loader.next()));
      const auto add = [&](const Tensors& tensors, Index samples) {
        figures.add(read_figures(tensors), static_cast<double>(samples));
      };
      Unread<Tensors, DeviceOf<std::tuple_element_t<0, Tensors>>> unread;
      hold_place();
      if (static_cast<const void*>(&validation.loader) != &loader_) start_epoch(validation.loader);
      for (const auto& batch : validation.loader) {
        if (unread.add(std::apply(evaluate, batch), std::get<0>(batch).size(0))) unread.drain(add);
      }
      unread.drain(add);
      if (holds()) sum_over_ranks("validation", figures.sums(names_.size()));
    }
  }

  void notify([[maybe_unused]] const Notice& notice) override {
    hold_place();
    std::apply([&](Extras&... extra) { (Extra<Extras>::notify(extra, notice), ...); }, extras_);
  }

  void sum_over_ranks(const char* topic, std::span<double> values) override { step_.team.sum(topic, values); }

  Status first_failure_of_ranks(const Status& own) override { return step_.team.first_failure(own); }
  Status compare_with_first_rank() override { return step_.team.compare(step_.model); }

  double rate() const override { return step_.optimizer.lr(); }

  Text inspect_model() override { return guard_.inspect(); }

  // Calls `action` with every part of a checkpoint.
  Status with_parts(const auto& action) {
    auto device = loader_.device();
    files::Trainable<Model> model{step_.model, step_.options.save_frozen};
    const auto join = [&](Extras&... extra) {
      return std::tuple_cat(std::tie(model, step_.optimizer, device, loader_, static_cast<Loop&>(*this), *streams_),
                            Extra<Extras>::parts(extra)...);
    };
    auto parts = std::apply(join, extras_);
    return std::apply(action, parts);
  }

  Status save(const std::string& path) override {
    hold_place();
    step_.team.join(streams_->collect());
    return with_parts([&](auto&... parts) { return step_.team.save(path, parts...); });
  }

  // A loop in a callback starts a new epoch, as it does in a run that never stopped.
  Status load(const std::string& path) override {
    const auto forget_load = []<class X>([[maybe_unused]] X& part) {
      if constexpr (is_loader<X>) Access::state(part)->resumes = false;
    };
    Status status = with_parts([&](auto&... parts) {
      Status loaded = step_.team.load(path, parts...);
      (forget_load(files::unnamed(parts)), ...);
      return loaded;
    });
    place_ = Access::state(loader_)->place;
    // Weft 0.1 saved whatever place a callback had left the loader at.
    if (place_.position % batches_ != steps_taken() % batches_) place_.position = steps_taken() % batches_;
    return status;
  }

  Status keep_best(const std::string& path) override {
    if (best_) {
      nn::copy_state(*best_, step_.model);
    } else {
      best_.emplace(clone(step_.model));
    }
    return path.empty() ? Status()
                        : io::load_checkpoint(path, files::Trainable<Model>{*best_, step_.options.save_frozen});
  }

  void restore_best() override { nn::copy_state(step_.model, *best_); }

  Guard guard_;
  Step step_;
  Captured<Step> captured_{step_};
  Loader& loader_;
  Index batches_;
  loading::Place place_;
  std::tuple<Extras&...> extras_;
  Unread<Outcome, DeviceOf<Parameter>> unread_;
  std::optional<RunStreams<>> streams_;  // where there are checkpoints
  std::optional<Model> best_;
};

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft::training { inline namespace WEFT_CONFIG {

/// Trains a built model on a loader's batches. `objective` takes a batch's tensors, and gives the batch's mean loss
/// or a tuple of that and `Metric`s. `extras` are any of `validate_on`, `each_step`, `each_epoch`, `each_validation`,
/// a `GradScaler`, a `distributed::DataParallel`, and further parts for the checkpoints.
///
///     fit(model, optimizer, loader, [&](const auto& x, const auto& y) { return cross_entropy(model(x), y); },
///         {.epochs = 5, .folder = "run"}, validate_on(test_loader), each_step(schedule)).value();
///
/// The result is a failure for a bad option, file or folder, and for a loss, gradient or running statistic that is not
/// finite. The model and the optimizer are then as they were before that step.
template <class Model, class Optimizer, class Loader, class Objective, class... Extras>
Result<Run> fit(Model& model, Optimizer& optimizer, Loader& loader, Objective objective, const FitOptions& options = {},
                Extras&&... extras) {
  return detail::Fit<Model, Optimizer, Loader, Objective, std::remove_reference_t<Extras>...>(
             model, optimizer, loader, objective, options, extras...)
      .run();
}

}}  // namespace weft::training::WEFT_CONFIG
