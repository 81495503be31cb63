#include <csignal>
#include <fstream>
#include <functional>
#include <optional>
#include <random>

#include "read_file.hpp"
#include "support.hpp"
#include "system.hpp"
#include "weft/weft.hpp"

namespace weft::test { namespace {

using testing::AllOf;
using testing::HasSubstr;
using training::FitOptions;

using Net = nn::Sequential<nn::Linear<4, 8>, nn::BatchNorm1d<8>, nn::ReLU, nn::Dropout, nn::Linear<8, 3>>;
using Inputs = Tensor<Shape<dyn, 4>>;
using Labels = Tensor<Shape<dyn>, std::int64_t>;

auto samples(Index count, std::uint64_t seed) {
  const Inputs x = randn<Shape<dyn, 4>>(Cpu({.seed = seed, .threads = 1}), {count, 4});
  return datasets::transform(datasets::from_tensors(x, Labels(argmax<1>(slice<1>(x, 0, 3)))),
                             [](const auto& row) { return row + 0.05 * randn_like(row); });
}

// A run with everything that has state: shuffling, noise in the data, dropout, statistics, moments and two schedules.
struct Trainer {
  auto objective(const Inputs& x, const Labels& y) const {
    const auto scores = model(alter_input(x));
    return std::tuple(alter_loss(cross_entropy(scores, y) * factor),
                      training::Metric{"accuracy", training::accuracy(scores, y) * accuracy_factor});
  }

  Result<training::Run> fit(FitOptions options) {
    options.progress = false;
    return training::fit(
        model, optimizer, loader, [&](const Inputs& x, const Labels& y) { return objective(x, y); }, options,
        training::validate_on(validation), training::each_step(decay), training::each_validation(plateau),
        training::each_step(after_step), training::each_epoch([&](training::Run&) { ++epochs_seen; }),
        io::named("epochs_seen", epochs_seen));
  }

  std::vector<std::byte> weights() const {
    std::vector<std::byte> bytes;
    io::save(bytes, model).check();
    return bytes;
  }

  std::vector<std::byte> state() const {
    std::vector<std::byte> bytes;
    io::save_checkpoint(bytes, model, optimizer).check();
    return bytes;
  }

  Cpu dev{{.seed = 1, .threads = 1}};
  Built<Net> model = build(dev, Net{});
  optim::Adam<> optimizer{model, {.lr = 0.03}};
  optim::ExponentialLR decay{optimizer, {.gamma = 0.999}};
  optim::ReduceLROnPlateau plateau{optimizer, {.factor = 0.9, .patience = 1}};
  using Loader = datasets::DataLoader<Cpu, Tensor<Shape<4>>, Tensor<Shape<>, std::int64_t>>;
  Loader loader{dev, samples(70, 2), {.batch_size = 16, .shuffle = true}};  // 5 steps, the last of 6 samples
  Loader validation{dev, samples(50, 3), {.batch_size = 32}};
  Tensor<Shape<>> factor = ones<Shape<>>(dev);
  float accuracy_factor = 1;
  std::function<Inputs(const Inputs&)> alter_input = std::identity();
  std::function<Tensor<Shape<>>(const Tensor<Shape<>>&)> alter_loss = std::identity();
  std::function<void(training::Run&)> after_step = [](training::Run&) {};
  int epochs_seen = 0;
};

class FitTest : public testing::Test {
 protected:
  std::vector<std::byte> file(const std::string& name) const { return detail::read_file(folder_ / name).value(); }

  void expect_same_runs(const std::string& a, const std::string& b) const {
    for (const char* name : {"/latest.safetensors", "/best.safetensors", "/log.csv", "/curves.svg"}) {
      EXPECT_TRUE(file(a + name) == file(b + name)) << name;
    }
  }

  FitOptions in(const std::string& name, FitOptions options) const {
    options.folder = folder_ / name;
    options.resume = true;
    return options;
  }

  TemporaryFolder folder_;
};

TEST_F(FitTest, GivesTheBitsAndFiguresOfAHandWrittenLoop) {
  Trainer fitted;
  const training::Run run = fitted.fit({.epochs = 8, .max_grad_norm = 0.5}).value();

  Trainer plain;
  for (int epoch = 0; epoch < 8; ++epoch) {
    training::Mean loss, validation_loss, accuracy;
    plain.model.train();
    for (const auto& [x, y] : plain.loader) {
      Tape tape;
      const auto value = std::get<0>(plain.objective(x, y));
      Gradients gradients = tape.backward(value);
      optim::clip_grad_norm(plain.model, gradients, 0.5);
      plain.optimizer.step(gradients);
      plain.decay.step();
      loss.add(value.item(), x.size(0));
    }
    plain.model.eval();
    for (const auto& [x, y] : plain.validation) {
      const auto [value, metric] = plain.objective(x, y);
      validation_loss.add(value.item(), x.size(0));
      accuracy.add(metric.value.item(), x.size(0));
    }
    plain.plateau.step(validation_loss.value());
    EXPECT_EQ(run.history["loss/train"][epoch].step, 5 * (epoch + 1));
    EXPECT_EQ(run.history["loss/train"][epoch].value, loss.value());
    EXPECT_EQ(run.history["accuracy/validation"][epoch].value, accuracy.value());
  }
  EXPECT_TRUE(fitted.weights() == plain.weights());
  EXPECT_EQ(run.step, 40);
  EXPECT_EQ(run.epoch, 8);
  EXPECT_EQ(fitted.epochs_seen, 8);
  EXPECT_GT(run.history["accuracy/validation"].back().value, 0.7);
}

TEST_F(FitTest, ACapturedStepFollowsWhatACallbackChanges) {
  for (const bool capture : {false, true}) {
    Trainer t;
    float weight = 1;
    t.alter_loss = [&](const auto& loss) { return loss * weight; };
    t.after_step = [&](training::Run& run) {
      if (run.step % 4 == 0) weight /= 2;
      nn::get<1>(t.model).train(run.step / 3 % 2 == 0);
    };
    t.fit(in(capture ? "captured" : "plain", {.epochs = 3, .capture = capture})).value();
  }
  expect_same_runs("plain", "captured");
}

TEST_F(FitTest, ACapturedStepGivesTheSameRun) {
  Trainer().fit(in("plain", {.epochs = 4, .max_grad_norm = 0.5})).value();
  Trainer().fit(in("captured", {.epochs = 4, .max_grad_norm = 0.5, .capture = true})).value();
  expect_same_runs("plain", "captured");
}

TEST_F(FitTest, ResumesAfterAnInterruptAtAnyStep) {
  std::signal(SIGINT, SIG_DFL);  // a shell's background job starts with it ignored
  const FitOptions options{.steps = 17, .validate_every = 4, .log_every = 3, .stop_on_interrupt = true};
  Trainer().fit(in("whole", options)).value();
  for (int step = 1; step <= 17; ++step) {
    Trainer trainer;
    trainer.after_step = [](training::Run&) { std::raise(SIGINT); };
    const training::Run run = trainer.fit(in("pieces", options)).value();
    EXPECT_TRUE(run.interrupted);
    ASSERT_EQ(run.step, step);
  }
  expect_same_runs("whole", "pieces");
  EXPECT_EQ(std::signal(SIGINT, SIG_DFL), SIG_DFL);
  EXPECT_EQ(Trainer().fit(in("pieces", options)).value().step, 17);
}

#ifndef _WIN32  // which has no fork, and no limit on the size of files
// With a checkpoint at each step most kills land in a save, and a draft that is left behind shows that one did.
TEST_F(FitTest, EndsOnTheSameBitsAfterFiftyKills) {
  std::mt19937 random(1);
  int kills_in_a_save = 0;
  const auto drafts = [&] {
    int count = 0;
    for (const auto& entry : std::filesystem::directory_iterator(folder_ / "killed")) {
      count += entry.path().filename().string().find(".safetensors.") != std::string::npos ? 1 : 0;
    }
    return count;
  };
  std::int64_t reached = 0;
  for (int kills = 0; kills < 50 || (kills_in_a_save < 3 && kills < 2000); ++kills) {
    int steps[2];
    ASSERT_EQ(pipe(steps), 0);
    const pid_t child = fork();
    if (child == 0) {
      Trainer trainer;
      trainer.after_step = [&](training::Run& run) {
        if (write(steps[1], &run.step, sizeof run.step) < 0) _exit(2);
      };
      _exit(trainer.fit(in("killed", {.epochs = 100000, .checkpoint_every = 1, .log_every = 2})).ok() ? 0 : 1);
    }
    close(steps[1]);
    std::int64_t step = 0;
    for (auto count = 1 + random() % 3; count > 0; --count) ASSERT_GT(read(steps[0], &step, sizeof step), 0);
    usleep(random() % 8000);
    kill(child, SIGKILL);
    int status = 0;
    waitpid(child, &status, 0);
    ASSERT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    while (read(steps[0], &step, sizeof step) > 0) continue;
    close(steps[0]);
    reached = std::max(reached, step);
    kills_in_a_save += drafts() > 0 ? 1 : 0;
  }
  EXPECT_GE(kills_in_a_save, 3);

  const Index epochs = reached / 5 + 2;
  Trainer().fit(in("killed", {.epochs = epochs, .log_every = 2})).value();
  Trainer().fit(in("whole", {.epochs = epochs, .log_every = 2})).value();
  expect_same_runs("whole", "killed");
}

TEST_F(FitTest, AFullDiskLeavesTheLastCheckpoint) {
  Trainer().fit(in("run", {.epochs = 1})).value();
  const auto before = file("run/latest.safetensors");
  Trainer trainer;
  std::optional<FullDisk> full;
  trainer.after_step = [&](training::Run&) { full.emplace(before.size() - 100); };
  const Status status = trainer.fit(in("run", {.epochs = 2})).status();
  full.reset();

  EXPECT_THAT(status.message(), AllOf(HasSubstr(folder_ / "run/"), HasSubstr("cannot write")));
  EXPECT_TRUE(file("run/latest.safetensors") == before);
  Trainer().fit(in("run", {.epochs = 2})).value();
  Trainer().fit(in("whole", {.epochs = 2})).value();
  expect_same_runs("whole", "run");
}
#endif

TEST_F(FitTest, StopsEarlyAndRestoresTheBest) {
  for (const bool resumed : {false, true}) {
    const FitOptions options =
        in(resumed ? "resumed" : "run", {.epochs = 500, .maximize = "accuracy", .patience = 3, .restore_best = true});
    const auto maximizing = [](auto& optimizer) {
      return optim::ReduceLROnPlateau(optimizer, {.mode = optim::PlateauMode::max});
    };
    Trainer earlier, trainer;
    for (Trainer* each : {&earlier, &trainer}) each->plateau = maximizing(each->optimizer);
    if (resumed) earlier.fit(options).value();
    const training::Run run = trainer.fit(options).value();
    EXPECT_TRUE(run.stopped);
    EXPECT_EQ(run.step, run.best_step + 3 * 5);
    for (const training::Point& point : run.history["accuracy/validation"]) {
      EXPECT_TRUE(point.step < run.best_step ? point.value < run.best : point.value <= run.best) << point.step;
    }
    Trainer shorter;
    shorter.plateau = maximizing(shorter.optimizer);
    shorter.fit({.steps = run.best_step, .maximize = "accuracy"}).value();
    EXPECT_TRUE(trainer.weights() == shorter.weights());
  }
}

TEST_F(FitTest, ACallbackStopsOrInterrupts) {
  for (const auto flag : {&training::Run::stopped, &training::Run::interrupted}) {
    const bool stops = flag == &training::Run::stopped;
    const FitOptions options = in(stops ? "stopped" : "interrupted", {.epochs = 3});
    Trainer trainer;
    trainer.after_step = [&](training::Run& run) { run.*flag = run.step == 7; };
    EXPECT_EQ(trainer.fit(options).value().step, 7);
    EXPECT_EQ(Trainer().fit(options).value().step, stops ? 7 : 15);
  }
}

TEST_F(FitTest, ALossThatIsNotFiniteNamesItsStepAndSavesNothing) {
  for (const bool capture : {false, true}) {
    const FitOptions options =
        in(capture ? "captured" : "plain", {.epochs = 3, .checkpoint_every = 1, .capture = capture});
    Trainer trainer;
    std::vector<std::byte> good;
    trainer.after_step = [&](training::Run& run) {
      if (run.step != 7) return;
      assign(trainer.factor, detail::infinity<float>);
      good = trainer.weights();
    };
    const Status status = trainer.fit(options).status();
    EXPECT_EQ(status.code(), ErrorCode::not_finite);
    EXPECT_STREQ(status.message(), "fit: the loss is inf at step 8, in epoch 2");
    EXPECT_TRUE(trainer.weights() == good);
    io::load_checkpoint(options.folder + "/latest.safetensors", trainer.model).check();
    EXPECT_TRUE(trainer.weights() == good);
  }

  Trainer trainer;
  trainer.after_step = [&](training::Run&) { assign(nn::get<4>(trainer.model).bias, detail::infinity<float>); };
  EXPECT_THAT(trainer.fit(in("weights", {.checkpoint_every = 1})).status().message(), HasSubstr("after step 1"));
  EXPECT_FALSE(std::filesystem::exists(folder_ / "weights/latest.safetensors"));
}

TEST_F(FitTest, NothingThatIsNotFiniteReachesTheModelOrTheOptimizer) {
  const auto expect_refusal = [&](const char* message, FitOptions options, const auto& spoil) {
    for (const bool capture : {false, true}) {
      Trainer trainer;
      const auto bad = zeros<Shape<>>(trainer.dev);  // 1 from step 4 on
      spoil(trainer, bad);
      std::vector<std::byte> good;
      trainer.after_step = [&](training::Run& run) {
        assign(bad, run.step == 3 ? 1 : 0);
        good = trainer.state();
      };
      options.capture = capture;
      const Status status = trainer.fit(options).status();
      EXPECT_EQ(status.code(), ErrorCode::not_finite);
      EXPECT_THAT(status.message(), AllOf(HasSubstr(message), HasSubstr("at step 4")));
      EXPECT_TRUE(trainer.state() == good) << message;
    }
  };
  const auto input = [](Trainer& t, auto bad) { t.alter_input = [bad](const Inputs& x) { return x / (1 - bad); }; };
  const auto slope = [](Trainer& t, auto bad) { t.alter_loss = [bad](const auto& x) { return sqrt(x * (1 - bad)); }; };
  const auto huge = [](Trainer& t, auto bad) { t.alter_loss = [bad](const auto& x) { return x * (1 + 1e30 * bad); }; };
  const auto spread = [](Trainer& t, auto bad) {
    t.alter_input = [bad](const Inputs& x) { return x * (1 + 1e25 * bad); };
    t.alter_loss = [](const auto& x) { return nan_to_num(x); };
  };
  expect_refusal("the loss is nan", {}, input);
  expect_refusal("the gradient of \"0.weight\" is not finite", {}, slope);
  expect_refusal("a gradient is not finite", {.max_grad_norm = 1}, slope);
  expect_refusal("or its square is not", {}, huge);
  expect_refusal("the buffer \"1.running_var\" is not finite", {}, spread);

  for (const bool capture : {false, true}) {
    Trainer trainer;
    const auto before = trainer.state();
    trainer.alter_loss = [](const auto&) -> Tensor<Shape<>> { throw std::runtime_error("after the forward pass"); };
    EXPECT_ANY_THROW(static_cast<void>(trainer.fit({.capture = capture})));
    EXPECT_TRUE(trainer.state() == before);
  }
}

// It is no `optim::Optimizer`, so it takes whatever step it is given.
struct Descent {
  static constexpr const char* part_name = "descent";
  static double lr() { return 0.25; }
  void step(const Gradients& gradients) const { weight -= lr() * gradients[weight]; }
  void visit_state(auto& /*visit*/) {}

  Tensor<Shape<1, 1>> weight;
};

TEST_F(FitTest, AnOptimizerOfYourOwnGetsNoBadStep) {
  const Cpu dev({.threads = 1});
  auto model = build(dev, nn::Linear<1, 1>{{.bias = false}});
  assign(model.weight, 1);
  Descent optimizer{model.weight};
  datasets::DataLoader loader(dev, datasets::from_tensors(tensor<Shape<3, 1>>(dev, {1, 0, 1})));
  const auto objective = [&](const auto& x) { return sqrt(sum(square(model(x)))); };
  EXPECT_THAT(training::fit(model, optimizer, loader, objective, {.progress = false}).status().message(),
              HasSubstr("the gradient of \"weight\" is not finite"));
  EXPECT_EQ(model.weight.item(), 0.75);
}

TEST_F(FitTest, ANanFromOutsideAStepIsAnErrorAndIsNotSaved) {
  Trainer watching;
  watching.accuracy_factor = detail::not_a_number<float>;
  EXPECT_STREQ(watching.fit(in("metric", {.minimize = "accuracy"})).status().message(),
               "fit: the validation accuracy is nan at step 5, in epoch 1");
  EXPECT_FALSE(std::filesystem::exists(folder_ / "metric/latest.safetensors"));
  EXPECT_TRUE(watching.fit({}).ok());

  Trainer trainer;
  trainer.after_step = [&](training::Run&) { assign(nn::get<1>(trainer.model).running_var, detail::infinity<float>); };
  EXPECT_THAT(trainer.fit(in("buffer", {.checkpoint_every = 1})).status().message(),
              HasSubstr("the buffer \"1.running_var\" is not finite after step 1"));
  EXPECT_FALSE(std::filesystem::exists(folder_ / "buffer/latest.safetensors"));
}

// It has a mask and a running minimum, which both hold infinities.
struct Masked {
  nn::Linear<4, 3> linear{};
  nn::Buffer<Shape<3>> mask{nn::init::zeros()}, least{nn::init::zeros()};
  WEFT_MODULE(Masked, linear, mask, least);

  static auto forward(auto& self, const Inputs& x) {
    const auto y = self.linear(x) + self.mask;
    assign(self.least, minimum(self.least, amin<0>(detach(y))));
    return y;
  }
};

TEST_F(FitTest, AScalersSkippedStepsAndInfiniteMasksAreOrdinary) {
  Trainer t;
  auto model = build(t.dev, Masked{});
  assign(select<0>(model.mask, 0), -detail::infinity<float>);
  assign(model.least, detail::infinity<float>);
  optim::SGD optimizer(model, {.lr = 0.1});
  optim::GradScaler scaler(t.dev, {.init_scale = 3e38});
  float factor = 100;
  const auto objective = [&](const Inputs& x, const Labels& y) {
    return sqrt(cross_entropy(model(x), clamp_min(y, 1)) * factor) * 100;
  };
  // It validates on its own loader, which must not cost it a batch.
  const auto fit = [&](const FitOptions& options) {
    return training::fit(model, optimizer, t.loader, objective, options, scaler, training::validate_on(t.loader));
  };
  const auto start = values(model.linear.weight);
  fit({.steps = 2, .progress = false}).value();
  EXPECT_EQ(values(model.linear.weight), start);
  fit({.epochs = 4, .validate_every = 3, .progress = false}).value();
  EXPECT_NE(values(model.linear.weight), start);
  EXPECT_EQ(t.loader.epoch(), 4);
  EXPECT_EQ(t.loader.position(), 5);

  factor = 0;
  EXPECT_THAT(fit({.steps = 400, .validate_every = 400, .progress = false}).status().message(),
              HasSubstr("not finite at any loss scale"));
}

TEST_F(FitTest, KeepsItsPlaceWhateverACallbackDoesWithTheLoader) {
  const FitOptions options{.epochs = 3, .checkpoint_every = 1};
  Trainer().fit(in("plain", options)).value();
  for (int steps = 0; steps < 15; steps += 4) {
    Trainer t;
    t.after_step = [&](training::Run& run) {
      EXPECT_EQ(t.loader.position(), (run.step - 1) % 5 + 1);
      if (run.step % 3 == 0) t.loader.next();
      if (run.step % 3 == 1) t.loader.set_epoch(0);
      EXPECT_EQ(std::ranges::distance(t.loader), 5);
      run.interrupted = run.step % 4 == 0;
    };
    t.fit(in("meddled", options)).value();
  }
  expect_same_runs("plain", "meddled");

  Trainer t;
  t.fit(in("plain", options)).value();
  EXPECT_EQ(std::ranges::distance(t.loader), 5);
  t.after_step = [&](training::Run&) { t.loader = Trainer::Loader(t.dev, samples(9, 1), {.batch_size = 4}); };
  EXPECT_THAT(t.fit({}).status().message(), HasSubstr("had 5 batches, and now has 3"));
}

TEST_F(FitTest, ResumesEveryStreamThatItDrewFrom) {
  // `change` is what the program does differently from its first launch.
  enum class Change { nothing, seed, order };
  const auto launch = [&](const std::string& name, std::int64_t until, Change change = Change::nothing) {
    default_device().manual_seed(0);
    Trainer t;
    t.loader = Trainer::Loader(Cpu({.threads = 1}), samples(70, 2), {.batch_size = 16});  // dropout draws on another
    for (int more = 0; more < 9 && change == Change::order; ++more) static_cast<void>(Cpu({.threads = 1}));
    const Cpu twins[] = {Cpu({.threads = 1}), Cpu({.threads = 1})};
    const Cpu own({.seed = change == Change::seed ? 8U : 7U, .threads = 1});
    const Cpu restarted({.threads = 1});
    std::vector<Tensor<Shape<>>> kept;
    t.alter_input = [&](const Inputs& x) {
      return x + randn<Shape<4>>() + randn<Shape<4>>(own) + randn<Shape<4>>(twins[t.loader.position() % 2]);
    };
    t.after_step = [&](training::Run& run) {
      if (run.step % 3 == 0) restarted.manual_seed(static_cast<std::uint64_t>(run.step));
      kept.push_back(rand<Shape<>>(Cpu({.seed = 3, .threads = 1})));
      run.history.add("noise", run.step, rand<Shape<>>(restarted).item() + kept.back().item());
      run.interrupted = run.step == until;
    };
    const training::Run run = t.fit(in(name, {.epochs = 2})).value();
    std::vector<double> noise;
    for (const training::Point& point : run.history["noise"]) noise.push_back(point.value);
    return std::pair(t.weights(), noise);
  };
  const auto whole = launch("whole", 0);
  for (const std::int64_t until : {1, 2, 3, 5, 6, 7}) launch("pieces", until);
  EXPECT_FAILS("cannot tell it from another", launch("pieces", 0, Change::order));
  EXPECT_TRUE(launch("pieces", 0, Change::seed) == whole);
}

TEST_F(FitTest, RefusesAFolderWithAnyFileOfAnotherRun) {
  const auto message = [](const FitOptions& options) { return std::string(Trainer().fit(options).status().message()); };
  Trainer().fit(in("first", {})).value();
  int files = 0;
  for (const auto& entry : std::filesystem::directory_iterator(folder_ / "first")) {
    ++files;
    const std::string name = entry.path().filename().string();
    if (name == "latest.safetensors") continue;
    std::filesystem::create_directory(folder_ / name);
    std::filesystem::copy_file(entry.path(), folder_ / name + "/" + name);
    EXPECT_THAT(message({.folder = folder_ / name}), HasSubstr(name + " is from another run"));
    EXPECT_THAT(message(in(name, {})), HasSubstr(name + " is from another run"));
    EXPECT_TRUE(file(name + "/" + name) == file("first/" + name));
    EXPECT_EQ(std::ranges::distance(std::filesystem::directory_iterator(folder_ / name)), 1);
  }
  EXPECT_EQ(files, 5);

  // Other files do no harm, and neither does an attempt that failed at once.
  std::filesystem::create_directory(folder_ / "notes");
  std::ofstream(folder_ / "notes/settings.json") << "{}";
  EXPECT_THAT(message({.folder = folder_ / "notes", .minimize = "f1"}), HasSubstr("no figure"));
  EXPECT_EQ(message({.folder = folder_ / "notes"}), "");
}

TEST_F(FitTest, AFolderTakesOneRunAtATime) {
  Trainer first;
  std::string refusal;
  first.after_step = [&](training::Run&) { refusal = Trainer().fit(in("run", {})).status().message(); };
  first.fit(in("run", {})).value();
  EXPECT_THAT(refusal, HasSubstr("is in use by another run"));
  EXPECT_STREQ(Trainer().fit(in("run", {.epochs = 2})).status().message(), "");
}

#ifndef _WIN32  // which has no fork
TEST_F(FitTest, AFolderIsInUseJustAsLongAsItsRunLives) {
  const auto message = [&] { return std::string(Trainer().fit(in("run", {})).status().message()); };
  int to_test[2];
  int to_run[2];
  ASSERT_TRUE(pipe(to_test) == 0 && pipe(to_run) == 0);
  char byte = 0;
  const pid_t run = fork();
  if (run == 0) {
    close(to_run[1]);
    Trainer trainer;
    // Before its first checkpoint it has a child, which outlives it.
    trainer.after_step = [&](training::Run& at) {
      if (at.step < 3) return;
      byte = message().find("in use") != std::string::npos ? 'y' : 'n';
      if (fork() == 0 && write(to_test[1], &byte, 1) < 0) _exit(2);
      _exit(static_cast<int>(read(to_run[0], &byte, 1)));
    };
    _exit(trainer.fit(in("run", {.log_every = 1})).ok() ? 0 : 1);
  }
  close(to_test[1]);
  ASSERT_EQ(read(to_test[0], &byte, 1), 1);
  EXPECT_EQ(byte, 'y');
  EXPECT_THAT(message(), HasSubstr("is in use by another run"));
  kill(run, SIGKILL);
  waitpid(run, nullptr, 0);
  EXPECT_EQ(message(), "");
  for (const int end : {to_test[0], to_run[0], to_run[1]}) close(end);
}
#endif

// The file is from an interrupt at step 7 of this run.
TEST_F(FitTest, ResumesAFolderOfTheFirstRelease) {
  std::filesystem::create_directory(folder_ / "old");
  std::filesystem::copy(WEFT_FIRST_RUN, folder_ / "old/latest.safetensors");
  Trainer resumed;
  std::int64_t first = 0;
  resumed.after_step = [&](training::Run& run) { first = first == 0 ? run.step : first; };
  const training::Run run = resumed.fit(in("old", {.epochs = 3})).value();
  EXPECT_EQ(first, 8);
  EXPECT_EQ(run.history["loss/train"].size(), 3);
  Trainer whole;
  whole.fit({.epochs = 3}).value();
  EXPECT_THAT(values(nn::get<4>(resumed.model).weight), near(values(nn::get<4>(whole.model).weight)));
}

TEST_F(FitTest, KeepsTheModeOfEachPart) {
  Trainer trainer;
  auto& norm = nn::get<1>(trainer.model);
  norm.eval();
  trainer.fit({.epochs = 2}).value();
  EXPECT_EQ(norm.num_batches_tracked.item(), 0);
  EXPECT_TRUE(trainer.model.training() && !norm.training());

  // A model in eval mode is trained as a whole, and a loader that was peeked at gives whole epochs.
  trainer.model.eval();
  trainer.loader.next();
  trainer.fit({.epochs = 2}).value();
  EXPECT_EQ(norm.num_batches_tracked.item(), 10);
  EXPECT_EQ(trainer.loader.position(), trainer.loader.size());
  EXPECT_FALSE(trainer.model.training());
}

TEST_F(FitTest, RefusesBadOptionsAndFolders) {
  const auto message = [](const FitOptions& options) { return std::string(Trainer().fit(options).status().message()); };
  EXPECT_THAT(message({.epochs = -1}), HasSubstr("epochs is -1"));
  EXPECT_THAT(message({.resume = true}), HasSubstr("need a folder"));
  EXPECT_THAT(message({.minimize = "loss", .maximize = "accuracy"}), HasSubstr("either"));
  EXPECT_THAT(message({.maximize = "f1"}), HasSubstr("no figure \"f1\": the objective gives loss, accuracy"));
  EXPECT_FAILS("PlateauMode::max", message({.maximize = "accuracy"}));
  EXPECT_EQ(message({.folder = folder_ / "a/b"}), "");
  EXPECT_THAT(message({.folder = folder_ / "a/b"}), HasSubstr("holds a run: set resume"));
  EXPECT_THAT(message({.folder = folder_ / "a/b/log.csv/c"}), HasSubstr("cannot create the folder"));
  std::filesystem::resize_file(folder_ / "a/b/latest.safetensors", 100);
  EXPECT_THAT(message(in("a/b", {})), HasSubstr("latest.safetensors"));
  EXPECT_EQ(file("a/b/latest.safetensors").size(), 100);
}

TEST(Accuracy, CountsLabelsAmongTheBest) {
  const auto scores = tensor<Shape<4, 3>>({1, 2, 3, 3, 2, 1, 1, 3, 2, 1, 3, 2});
  const auto labels = tensor<Shape<4>, std::int64_t>({2, 1, 0, 1});
  EXPECT_EQ(training::accuracy(scores, labels).item(), 0.5);
  EXPECT_EQ(training::accuracy(scores, labels, {.top_k = 2}).item(), 0.75);
  EXPECT_EQ(training::accuracy(unsqueeze<0>(transpose(scores)), unsqueeze<0>(labels)).item(), 0.5);
  EXPECT_FAILS("scores [4, 3] and labels [4, 1]", training::accuracy(scores, unsqueeze<1>(labels)));
}

}}  // namespace weft::test
