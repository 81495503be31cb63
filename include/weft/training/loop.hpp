// When `fit` validates, logs, saves and stops. It knows no model, loader or device, so it is compiled once.
#pragma once

#include <ctime>
#include <optional>

#include "weft/training/early_stopping.hpp"
#include "weft/training/figures.hpp"
#include "weft/training/folder.hpp"
#include "weft/training/interrupt.hpp"
#include "weft/training/progress.hpp"
#include "weft/training/run.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

enum class Moment { step, epoch, validation };

struct Notice {
  Moment moment;
  training::Run& run;
  double monitored;  // at a validation
  bool maximizes;
};

template <class = void>
class Loop {
 public:
  static constexpr const char* part_name = "fit";

  struct Epoch {
    Index steps, batch_size, samples;
  };

  struct Ranks {
    int own, size;
  };

  Loop(const training::FitOptions& options, const Epoch& epoch, const Ranks& ranks)
      : options_(options),
        epoch_(epoch),
        ranks_(ranks),
        stopping_({options.patience, options.min_delta, !options.maximize.empty()}) {}
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;
  virtual ~Loop() = default;

  WEFT_NOINLINE Result<training::Run> run() {
    if (holds() && check_options() && open_folder()) {
      if (options_.stop_on_interrupt) interrupt_.emplace();
      while (run_.step < last_step() && !run_.stopped && !run_.interrupted && advance()) continue;
      if (options_.restore_best && run_.best_step > 0 && !run_.interrupted && holds()) restore_best();
    }
    // The curves show how it came to a failure, but the first failure counts.
    if (!holds() && log_ && !run_.history.names().empty()) static_cast<void>(log_->write());
    folder_.reset();
    if (options_.folder.empty() ? holds() : holds_on_all({})) return std::move(run_);  // no rank finds it still locked
    return failure_;
  }

  template <class Visitor>
  void visit_state(Visitor& visit) {
    visit("step", run_.step, [](std::int64_t step) { return step >= 0; });
    visit("history", run_.history);
    visit("best_step", run_.best_step);
    visit("stopped", stopped_by_callback_);
    visit("early_stopping", stopping_);
    visit("since_log", since_log_);
    visit("since_validation", since_validation_);
  }

 protected:
  // Trains on the next batch. Its figures go to `count`, now or in a later `settle`.
  virtual void take_step() = 0;
  virtual void settle() = 0;

  // Leaves `figures` empty where there is no validation data.
  virtual void validate(Figures& figures) = 0;
  virtual void notify(const Notice& notice) = 0;
  virtual void sum_over_ranks(const char* topic, std::span<double> values) = 0;
  virtual Status first_failure_of_ranks(const Status& own) = 0;
  virtual double rate() const = 0;

  // Names a parameter or a buffer that is not finite, or nothing.
  virtual Text inspect_model() = 0;

  // A failure if this rank's parameters are not those of rank 0.
  virtual Status compare_with_first_rank() = 0;

  virtual Status save(const std::string& path) = 0;
  virtual Status load(const std::string& path) = 0;

  // Copies the model, or the one in the checkpoint at `path` if that is not empty.
  virtual Status keep_best(const std::string& path) = 0;
  virtual void restore_best() = 0;

  // The figures of the earliest step that has not been counted, and what was not finite in it, if anything.
  void count(std::span<const double> values, Index samples, const Text& fault) {
    ++counted_;
    if (!failure_.ok()) return;
    auto weight = static_cast<double>(samples);
    if (ranks_.size > 1) {
      Figures whole;
      whole.add(values, weight);
      const std::span<double> sums = whole.sums(values.size());
      sum_over_ranks("figures", sums);
      weight = sums.back();
      for (double& sum : sums) sum /= weight;
      return count_whole(sums.first(values.size()), weight, fault);
    }
    count_whole(values, weight, fault);
  }

  // A loader may also be whole, where each rank has data of its own.
  bool check_shard(const char* loader, int rank, int size) {
    if (size == 1 || (size == ranks_.size && rank == ranks_.own)) return true;
    return refuse("the ", loader, " gives slice ", rank, " of ", size, ", and this is rank ", ranks_.own, " of ",
                  ranks_.size, ": pass fit a DataParallel, and make the loader with its group's shard(options)");
  }

  // False once anything has failed. Without exceptions, that takes an op's error.
  bool holds(Status status = {}) {
    if (failure_.ok()) failure_ = errors_.failed() ? take_error() : std::move(status);
    return failure_.ok();
  }

  template <class... Pieces>
  bool refuse(const Pieces&... pieces) {
    return holds(failure(ErrorCode::invalid_argument, "fit: ", pieces...));
  }

  std::int64_t steps_taken() const { return run_.step; }

  std::vector<std::string> names_{"loss"};  // of the figures; the first step adds the rest

 private:
  static constexpr std::time_t seconds_between_logs = 5;

  // For what can fail on one rank alone, such as a file.
  bool holds_on_all(const Status& own) { return holds() && holds(first_failure_of_ranks(own)); }

  void count_whole(std::span<const double> values, double weight, const Text& fault) {
    if (!is_finite(values[0])) refuse_figure("loss", values[0], counted_);
    if (!fault.empty()) refuse_step(fault, counted_);
    if (!failure_.ok()) return;
    since_log_.add(values, weight);
    since_validation_.add(values, weight);
  }

  void refuse_step(const Text& fault, std::int64_t step) {
    holds(failure(ErrorCode::not_finite, "fit: ", fault, " at step ", step, ", in epoch ",
                  (step - 1) / epoch_.steps + 1));
  }

  void refuse_figure(const std::string& name, double value, std::int64_t step) {
    refuse_step("the " + name + " is " + (is_nan(value) ? "nan" : value > 0 ? "inf" : "-inf"), step);
  }

  bool check_options() {
    const auto check = [&](const char* name, auto value) {
      return value >= 0 || refuse(name, " is ", value, ", and must be at least 0");
    };
    const training::FitOptions& o = options_;
    return check("epochs", o.epochs) && check("steps", o.steps) && check("validate_every", o.validate_every) &&
           check("checkpoint_every", o.checkpoint_every) && check("log_every", o.log_every) &&
           check("patience", o.patience) && check("min_delta", o.min_delta) &&
           check("max_grad_norm", o.max_grad_norm) && (epoch_.steps > 0 || refuse("the loader has no batches")) &&
           (o.minimize.empty() || o.maximize.empty() || refuse("give either minimize or maximize")) &&
           (!o.folder.empty() || (!o.resume && o.checkpoint_every == 0) ||
            refuse("resume and checkpoint_every need a folder"));
  }

  std::string file(const char* name) const { return options_.folder + "/" + name + ".safetensors"; }

  bool open_folder() {
    if (options_.folder.empty()) return true;
    if (!holds_on_all(ranks_.own == 0 ? folder_.emplace(options_.folder).open(options_.resume) : Status()))
      return false;
    // A file that cannot be opened, or that only some ranks see, is for `load` to report.
    double seen_by[] = {options_.resume && files::is_there(file("latest")) ? 1.0 : 0.0};
    sum_over_ranks("folder", seen_by);
    if (seen_by[0] > 0) {
      if (!holds(load(file("latest")))) return false;
      if (options_.restore_best && run_.best_step > 0 && !holds_on_all(keep_best(file("best")))) return false;
      counted_ = run_.step;
      run_.epoch = run_.step / epoch_.steps;
      run_.best = stopping_.best();
      run_.stopped = stopped_by_callback_ || stopping_.should_stop();
    }
    if (ranks_.own == 0) log_.emplace(options_.folder, run_.history);
    return run_.step > 0 ? write_log() : holds();  // a run that fails at its first step leaves no files
  }

  bool write_log() {
    logged_at_ = std::time(nullptr);
    return holds_on_all(log_ ? log_->write() : Status());
  }

  std::int64_t last_step() const {
    const std::int64_t most = highest<std::int64_t> / larger(epoch_.samples, epoch_.steps) - 1;
    const std::int64_t epochs = options_.epochs > 0 ? options_.epochs : options_.steps > 0 ? most : 1;
    return smaller(smaller(epochs, most) * epoch_.steps, options_.steps > 0 ? options_.steps : highest<std::int64_t>);
  }

  std::int64_t samples_before(std::int64_t step) const {
    return step / epoch_.steps * epoch_.samples + step % epoch_.steps * epoch_.batch_size;
  }

  bool is_due(std::int64_t every) const { return every > 0 && run_.step % every == 0; }

  // Everything that belongs to a step comes before its checkpoint, so a resumed run repeats and skips nothing.
  bool advance() {
    if (!bar_) open_bar();
    const double used_rate = rate();
    take_step();
    if (!holds()) return false;
    run_.epoch = ++run_.step / epoch_.steps;
    shows_ = bar_->advance(samples_before(run_.step) - samples_before(run_.step - 1)) && ranks_.own == 0;
    tell(Moment::step);

    const bool ends_epoch = is_due(epoch_.steps);
    const bool validates = (options_.validate_every > 0 ? is_due(options_.validate_every) : ends_epoch) ||
                           run_.step == last_step() || run_.stopped;
    const bool logs = validates || is_due(options_.log_every);
    const bool saves = validates || is_due(options_.checkpoint_every) || run_.interrupted;
    if (!shows_ && !logs && !saves && !ends_epoch && run_.step > 1) return holds();

    settle();
    if (!holds() || monitored() < 0) return false;
    if (logs) {
      record(since_log_, "/train");
      run_.history.add("lr", run_.step, used_rate);
      since_log_ = {};
    }
    std::string note = describe(since_validation_);
    if (validates && !judge(note)) return false;
    if (ends_epoch) tell(Moment::epoch);

    const bool ends_bar = ends_epoch && options_.steps == 0;
    if (validates || ends_bar || run_.interrupted) {
      bar_->finish(run_.interrupted ? note + "  interrupted" : note);
    } else if (shows_) {
      bar_->show(note);
    }
    if (ends_bar) bar_.reset();
    if (!holds() || options_.folder.empty()) return holds();
    if (saves || run_.stopped || run_.interrupted) return checkpoint();
    // The ranks' clocks need not agree, since either way makes the same exchange.
    return std::time(nullptr) - logged_at_ < seconds_between_logs ? holds_on_all({}) : write_log();
  }

  // What one rank decides by its callbacks, signals or clock, all must do.
  void tell(Moment moment, double value = 0) {
    const bool stopped = run_.stopped;
    notify({moment, run_, value, !options_.maximize.empty()});
    if (moment == Moment::step && interrupt_ && interrupt_->requested()) run_.interrupted = true;
    double votes[] = {run_.stopped ? 1.0 : 0.0, run_.interrupted ? 1.0 : 0.0, shows_ ? 1.0 : 0.0};
    if (holds()) sum_over_ranks("decisions", votes);
    run_.stopped = votes[0] > 0;
    run_.interrupted = votes[1] > 0;
    shows_ = votes[2] > 0;
    stopped_by_callback_ = stopped_by_callback_ || (run_.stopped && !stopped);
  }

  // A bar for each epoch, or one for a whole run that is counted in steps.
  void open_bar() {
    const bool whole = options_.steps > 0;
    const std::int64_t first = whole ? 0 : run_.epoch * epoch_.steps;
    Text label = "training";
    if (!whole) append(label = "epoch ", {run_.epoch + 1, "/", larger<Index>(options_.epochs, 1)});
    // mpirun hands each rank a terminal, even when its own output goes to a file.
    bar_.emplace(label, whole ? samples_before(last_step()) : epoch_.samples,
                 training::ProgressOptions{.unit = options_.unit,
                                           .done = samples_before(run_.step - first),
                                           .stream = options_.progress && ranks_.own == 0 ? stdout : nullptr,
                                           .redraw = ranks_.size == 1});
  }

  // The place of the figure that is minimized or maximized, or -1 after an error.
  Index monitored() {
    const std::string& name = options_.maximize.empty() ? options_.minimize : options_.maximize;
    Text known;
    for (std::size_t i = 0; i < names_.size(); ++i) {
      if (name.empty() || name == names_[i]) return static_cast<Index>(i);
      append(known, {i > 0 ? ", " : "", names_[i]});
    }
    refuse("there is no figure \"", name, "\": the objective gives ", known);
    return -1;
  }

  void record(const Figures& figures, const char* suffix) {
    for (std::size_t i = 0; i < figures.size(); ++i) run_.history.add(names_[i] + suffix, run_.step, figures[i]);
  }

  std::string describe(const Figures& figures) const {
    std::string text;
    for (std::size_t i = 0; i < figures.size(); ++i) {
      char digits[32];
      char* end = std::to_chars(digits, digits + sizeof digits, figures[i], std::chars_format::general, 4).ptr;
      text.append(i > 0 ? "  " : "").append(names_[i]).append(" ").append(digits, end);
    }
    return text;
  }

  // Validates, and keeps the model if it is the best. With no validation data, the training figures decide.
  bool judge(std::string& note) {
    bar_->pause();
    Figures figures;
    validate(figures);
    if (!holds()) return false;
    if (figures.size() > 0) {
      if (!is_finite(figures[0])) refuse_figure("validation loss", figures[0], run_.step);
      record(figures, "/validation");
      note += "  validation: " + describe(figures);
    }
    const auto watched = static_cast<std::size_t>(monitored());
    const double value = (figures.size() > 0 ? figures : since_validation_)[watched];
    if (is_nan(value)) refuse_figure((figures.size() > 0 ? "validation " : "") + names_[watched], value, run_.step);
    since_validation_ = {};
    if (!holds() || !check_model()) return false;
    if (stopping_.update(value)) {
      run_.best = value;
      run_.best_step = run_.step;
      if (options_.restore_best) holds(keep_best({}));
    }
    tell(Moment::validation, value);
    run_.stopped = run_.stopped || stopping_.should_stop();
    return holds();
  }

  // A step's guard does not see what a callback or an optimizer's own rule writes.
  bool check_model() {
    const Text fault = inspect_model();
    const Status finite = fault.empty()
                              ? Status()
                              : failure(ErrorCode::not_finite, "fit: ", fault, " is not finite after step ", run_.step);
    return holds_on_all(finite) && holds_on_all(compare_with_first_rank());
  }

  // The latest checkpoint comes last: a run that is killed before then writes the others again.
  bool checkpoint() {
    const bool saved = check_model() && write_log() && (run_.best_step != run_.step || holds(save(file("best")))) &&
                       holds(save(file("latest")));
    if (saved && folder_) folder_->note_saved();
    return saved;
  }

  const training::FitOptions& options_;
  Epoch epoch_;
  Ranks ranks_;
  training::Run run_;
  training::EarlyStopping stopping_;
  Figures since_log_, since_validation_;
  bool stopped_by_callback_ = false;  // apart from early stopping, so that a run can resume with more patience
  bool shows_ = false;                // this step's figures
  std::int64_t counted_ = 0;
  std::time_t logged_at_ = 0;
  std::optional<RunFolder> folder_;  // on rank 0, as the log is
  std::optional<training::Log> log_;
  std::optional<training::Progress> bar_;
  std::optional<training::Interrupt> interrupt_;
  ErrorWatch errors_;
  Status failure_;
};

}}  // namespace weft::detail::WEFT_CONFIG
