#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <functional>
#include <random>

#include "read_file.hpp"
#include "support.hpp"
#include "temporary_folder.hpp"
#include "weft/weft.hpp"

namespace weft::test {
namespace {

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
    const auto scores = model(x);
    return std::tuple(cross_entropy(scores, y) * factor, training::Metric{"accuracy", training::accuracy(scores, y)});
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

  Cpu dev{{.seed = 1, .threads = 1}};
  Built<Net> model = build(dev, Net{});
  optim::Adam<> optimizer{model, {.lr = 0.03}};
  optim::ExponentialLR decay{optimizer, {.gamma = 0.999}};
  optim::ReduceLROnPlateau plateau{optimizer, {.factor = 0.9, .patience = 1}};
  using Loader = datasets::DataLoader<Cpu, Tensor<Shape<4>>, Tensor<Shape<>, std::int64_t>>;
  Loader loader{dev, samples(70, 2), {.batch_size = 16, .shuffle = true}};  // 5 steps, the last of 6 samples
  Loader validation{dev, samples(50, 3), {.batch_size = 32}};
  Tensor<Shape<>> factor = ones<Shape<>>(dev);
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
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  Trainer trainer;
  trainer.after_step = [&](training::Run&) {
    const rlimit small{before.size() - 100, usual.rlim_max};
    setrlimit(RLIMIT_FSIZE, &small);
  };
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  const Status status = trainer.fit(in("run", {.epochs = 2})).status();
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);

  EXPECT_THAT(status.message(), AllOf(HasSubstr(folder_ / "run/"), HasSubstr("cannot write")));
  EXPECT_TRUE(file("run/latest.safetensors") == before);
  Trainer().fit(in("run", {.epochs = 2})).value();
  Trainer().fit(in("whole", {.epochs = 2})).value();
  expect_same_runs("whole", "run");
}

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
    EXPECT_TRUE(capture || all(isfinite(nn::get<0>(trainer.model).weight)).item());
    io::load_checkpoint(options.folder + "/latest.safetensors", trainer.model).check();
    EXPECT_TRUE(trainer.weights() == good);
  }

  Trainer trainer;
  trainer.after_step = [&](training::Run&) { assign(nn::get<4>(trainer.model).bias, detail::infinity<float>); };
  EXPECT_THAT(trainer.fit(in("weights", {.checkpoint_every = 1})).status().message(), HasSubstr("after step 1"));
  EXPECT_FALSE(std::filesystem::exists(folder_ / "weights/latest.safetensors"));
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

}  // namespace
}  // namespace weft::test
