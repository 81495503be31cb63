#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <functional>

#include "support.hpp"
#include "temporary_folder.hpp"
#include "weft/weft.hpp"

namespace weft::test { namespace {

using namespace distributed;
using testing::HasSubstr;
using training::FitOptions;

using Inputs = Tensor<Shape<dyn, 2, 4, 4>>;
using Labels = Tensor<Shape<dyn>, std::int64_t>;

// With `is_noisy` it has dropout and batch norm, and so depends on how a batch is cut.
struct Net {
  Index width = 300;
  bool is_noisy = false;
  nn::Conv2d<2, 4, 3> conv{};
  nn::BatchNorm2d<4> norm{};
  nn::Linear<> hidden{16, width}, middle{width, 64};
  nn::Linear<64, 3> head{};
  WEFT_MODULE(Net, width, is_noisy, conv, norm, hidden, middle, head);

  static auto forward(auto& self, const Inputs& x) {
    const auto image = self.conv(x);
    const auto features = tanh(self.hidden(flatten<1>(self.is_noisy ? self.norm(image) : image)));
    return self.head(tanh(self.middle(dropout(features, 0.5, self.is_noisy && self.training()))));
  }
};

auto samples(Index count, std::uint64_t seed) {
  const Cpu dev({.seed = seed, .threads = 1});
  return datasets::from_tensors(Inputs(randn(dev, {count, 2, 4, 4})), Labels(randint(dev, 0, 3, {count})));
}

// The last batch has one sample, so some ranks get none of it.
struct Trainer {
  explicit Trainer(const ProcessGroup& ranks, const Net& net = {}, int threads = 1)
      : group(ranks),
        dev({.seed = 1 + static_cast<std::uint64_t>(group.rank()), .threads = threads}),
        model(build(dev, net)) {
    if (!net.is_noisy) nn::freeze(model.norm);
  }

  Tensor<Shape<>> loss(const Inputs& x, const Labels& y) const { return cross_entropy(model(x), y); }

  Result<training::Run> fit(FitOptions options) {
    options.progress = false;
    const auto objective = [&](const Inputs& x, const Labels& y) {
      const auto scores = model(x);
      return std::tuple(cross_entropy(scores, y) * factor + offset,
                        training::Metric{"accuracy", training::accuracy(scores, y)});
    };
    return training::fit(model, optimizer, loader, objective, options, parallel, training::validate_on(validation),
                         training::each_step(after_step));
  }

  // One process with nothing of `distributed` in its steps.
  void train_plainly(int epochs) {
    for (int epoch = 0; epoch < epochs; ++epoch) {
      for (const auto& [x, y] : loader) {
        Tape tape;
        optimizer.step(tape.backward(loss(x, y)));
      }
    }
  }

  Floats state() const {
    std::vector<Floats> all;
    const auto add = [&](std::string_view, const auto& x) { all.emplace_back(reshape(cast<float>(detach(x)), {-1})); };
    nn::for_each_parameter(model, add);
    nn::for_each_buffer(model, add);
    return cat(all, 0);
  }

  ProcessGroup group;
  Cpu dev;
  Built<Net> model;
  DataParallel<> parallel{group, model, {.bucket_bytes = 20000}};
  optim::SGD<> optimizer{model, {.lr = 0.05, .momentum = 0.9}};
  using Loader = datasets::DataLoader<Cpu, Tensor<Shape<2, 4, 4>>, Tensor<Shape<>, std::int64_t>>;
  Loader loader{dev, samples(41, 7), group.shard({.batch_size = 10, .shuffle = true})};
  Loader validation{dev, samples(13, 8), group.shard({.batch_size = 6})};
  Tensor<Shape<>> factor = ones<Shape<>>(dev);
  Tensor<Shape<>> offset = zeros<Shape<>>(dev);
  std::function<void(training::Run&)> after_step = [](training::Run&) {};
};

class Parallel : public testing::Test {
 protected:
  Parallel() { detail::broadcast_text("test", group_, folder_, 0); }
  void TearDown() override { barrier(group_); }

  void expect_same_on_all_ranks(const Floats& x) const {
    const Floats all = all_gather(group_, x);
    for (int rank = 0; rank < group_.size(); ++rank) EXPECT_TRUE(values(select(all, 0, rank)) == values(x));
  }

  static void expect_close(const Floats& x, const Floats& expected) { EXPECT_LT(amax(abs(x - expected)).item(), 2e-6); }

  void expect_as_one_process(const Trainer& trainer, int epochs) const {
    Trainer one(alone_);
    const Floats start = one.state();
    one.train_plainly(epochs);
    EXPECT_GT(amax(abs(one.state() - start)).item(), 0.01);
    expect_close(trainer.state(), one.state());
    expect_same_on_all_ranks(trainer.state());
  }

  FitOptions in(const std::string& name, FitOptions options) const {
    options.folder = folder_ + "/" + name;
    options.resume = true;
    return options;
  }

  const ProcessGroup group_;
  const ProcessGroup alone_{MPI_COMM_SELF};
  const bool is_last_ = group_.rank() == group_.size() - 1;
  TemporaryFolder own_folder_;
  std::string folder_ = own_folder_.path();  // rank 0's
};

TEST_F(Parallel, AHandWrittenLoopMatchesOneProcessAndItsCapturedForm) {
  std::vector<double> results[2];
  for (const bool captures : {false, true}) {
    Trainer t(group_, {}, 2);
    const auto plain = [&](const Inputs& x, const Labels& y) {
      Tape tape;
      t.optimizer.step(t.parallel.backward(tape, t.loss(x, y), x.size(0)));
    };
    auto captured = capture(plain);
    for (int epoch = 0; epoch < 3; ++epoch) {
      for (const auto& [x, y] : t.loader) captures ? captured(x, y) : plain(x, y);
    }
    EXPECT_EQ(captured.stats().replays >= 10, captures);
    expect_as_one_process(t, 3);
    results[captures ? 1 : 0] = values(t.state());
  }
  EXPECT_TRUE(results[0] == results[1]);
}

TEST_F(Parallel, AccumulationExchangesOnce) {
  Trainer t(group_);
  for (const auto& [x, y] : t.loader) {
    Gradients total;
    for (Index row = 0; row < x.size(0); ++row) {
      Tape tape;
      total += tape.backward(t.loss(slice(x, 0, row, row + 1), slice(y, 0, row, row + 1)) / x.size(0));
    }
    t.parallel.average(total, x.size(0));
    t.optimizer.step(total);
  }
  expect_as_one_process(t, 1);
}

TEST_F(Parallel, BucketsLeaveWhileThePassRuns) {
  Trainer t(group_);
  const auto [x, y] = t.loader.next();
  struct Order final : detail::ProfileHooks {
    void started(const detail::LaunchCall& call) override { ops += std::string(call.type->name) + " "; }
    void finished(const detail::LaunchCall& /*call*/) override {}
    std::string ops;
  } order;
  Tape tape;
  const auto loss = t.loss(x, y);
  const detail::Observing<detail::ProfileHooks> observing(detail::thread_observers.profiler, order);
  t.parallel.backward(tape, loss);
  EXPECT_THAT(order.ops, testing::ContainsRegex("collective.* matmul.* collective"));
}

TEST_F(Parallel, AGradientIsMissingOnlyIfNoRankHasIt) {
  const Cpu dev({.threads = 1});
  const std::array tensors{ones(dev, {2}), ones(dev, {2}), ones(dev, {2})};
  nn::unfreeze(tensors);
  DataParallel parallel(group_, tensors);
  const auto pass = [&] {
    Tape tape;
    return parallel.backward(tape, is_last_ ? sum(tensors[0] + tensors[1]) : sum(tensors[0]));
  };
  const Gradients gradients = pass();
  EXPECT_THAT(values(gradients[tensors[0]]), near({1, 1}));
  EXPECT_THAT(values(gradients[tensors[1]]), near({1.0 / group_.size(), 1.0 / group_.size()}));
  EXPECT_FALSE(gradients.contains(tensors[2]));
  const auto checked = capture(pass);
  for (int call = 0; call < 4; ++call) {
    const Gradients again = checked();
    EXPECT_EQ(values(again[tensors[1]]), values(gradients[tensors[1]]));
    EXPECT_FALSE(again.contains(tensors[2]));
  }
  auto captured = capture_unchanging([&] { pass(); });
  EXPECT_FAILS("\"2\" has no gradient on this rank", captured());
  nn::freeze(tensors[1]);
  EXPECT_EQ(pass().size(), 1);
  if (group_.size() == 1) return;
  if (group_.rank() == 0) nn::unfreeze(tensors[1]);
  EXPECT_FAILS("not making the same call", pass());
}

TEST_F(Parallel, RefusesGradientsThatAScalerHasJudgedAlone) {
  Trainer t(group_);
  optim::GradScaler scaler(t.dev);
  const auto [x, y] = t.loader.next();
  Tape tape;
  Gradients gradients = tape.backward(scaler.scale(t.loss(x, y)));
  scaler.unscale(gradients);
  EXPECT_FAILS("before a GradScaler unscales them", t.parallel.average(gradients));
  EXPECT_FALSE(gradients.valid());
}

TEST_F(Parallel, DifferentModelsAreAnErrorThatNamesTheTensor) {
  if (group_.size() == 1) GTEST_SKIP();
  EXPECT_FAILS(
      "different models: where rank 0 has \"hidden.weight\" [300, 16] of float32, there is \"hidden.weight\" "
      "[7, 16] of float32 (on rank " +
          std::to_string(group_.size() - 1) + ")",
      Trainer(group_, {.width = is_last_ ? 7 : 300}));
  const std::vector<Floats> tensors(is_last_ ? 0 : 1, ones(Cpu(), {1}));
  EXPECT_FAILS("there is nothing more", DataParallel(group_, tensors));
}

TEST_F(Parallel, FitMatchesOneProcessWithItsFigures) {
  const training::Run expected = Trainer(alone_).fit({.epochs = 3}).value();
  for (const bool captures : {false, true}) {
    Trainer t(group_);
    const training::Run run = t.fit({.epochs = 3, .capture = captures}).value();
    expect_as_one_process(t, 3);
    for (const char* curve : {"loss/train", "accuracy/train", "loss/validation", "accuracy/validation"}) {
      ASSERT_EQ(run.history[curve].size(), 3U);
      EXPECT_NEAR(run.history[curve][2].value, expected.history[curve][2].value, 1e-5) << curve;
    }
  }
}

TEST_F(Parallel, FitResumesOnTheSameBitsWithDropoutAndBatchNorm) {
  Trainer whole(group_, {.is_noisy = true});
  whole.fit(in("whole", {.epochs = 3})).value();
  expect_same_on_all_ranks(whole.state());

  Trainer first(group_, {.is_noisy = true});
  first.after_step = [&](training::Run& run) { run.interrupted = is_last_ && run.step == 7; };
  EXPECT_EQ(first.fit(in("parts", {.epochs = 3})).value().step, 7);
  Trainer second(group_, {.is_noisy = true});
  second.fit(in("parts", {.epochs = 3})).value();
  EXPECT_TRUE(values(second.state()) == values(whole.state()));
}

TEST_F(Parallel, ACheckpointResumesOnAnotherNumberOfRanks) {
  const auto train_until = [&](const ProcessGroup& ranks, std::int64_t steps) {
    Trainer t(ranks);
    std::int64_t first = 0;
    t.after_step = [&](training::Run& run) { first = first == 0 ? run.step : first; };
    t.fit(in("run", {.steps = steps})).value();
    EXPECT_EQ(first, steps - 2);
    return t.state();
  };
  train_until(group_, 3);
  if (is_last_) train_until(alone_, 6);
  barrier(group_);
  const Floats state = train_until(group_, 9);
  Trainer one(alone_);
  one.fit({.steps = 9}).value();
  expect_close(state, one.state());
}

TEST_F(Parallel, EveryRankHearsOfOneRanksBadLossOrFile) {
  Trainer t(group_);
  t.after_step = [&](training::Run& run) {
    if (group_.rank() == 0 && run.step == 2) assign(t.factor, std::nan(""));
  };
  EXPECT_THAT(t.fit({}).status().message(), HasSubstr("the loss is nan at step 3"));
  EXPECT_EQ(t.parallel.save_checkpoint(folder_ + "/missing/file", t.model).code(), ErrorCode::io);

  Trainer saved(group_);
  const Floats before = saved.state();
  t.parallel.save_checkpoint(folder_ + "/file", t.model).check();
  EXPECT_EQ(saved.parallel.load_checkpoint(folder_ + (is_last_ ? "/other" : "/file"), saved.model).code(),
            ErrorCode::io);
  EXPECT_TRUE(values(saved.state()) == values(before));
}

TEST_F(Parallel, OneRanksBadStepReachesNoRanksModel) {
  for (const bool captures : {false, true}) {
    Trainer t(group_, {.is_noisy = true});
    std::vector<double> good;
    t.after_step = [&](training::Run& run) {
      if (is_last_ && run.step == 2) assign(t.offset, std::nan(""));  // the gradients stay finite
      good = values(t.state());
    };
    EXPECT_THAT(t.fit({.capture = captures}).status().message(), HasSubstr("the loss is nan at step 3"));
    EXPECT_TRUE(values(t.state()) == good);
  }
}

TEST_F(Parallel, FitGivesTheRanksOneOrderThoughOneHasLookedAtABatch) {
  Trainer t(group_);
  Trainer one(alone_);
  if (group_.rank() == 0) t.loader.next();
  one.loader.next();
  t.fit({}).value();
  one.fit({}).value();
  expect_close(t.state(), one.state());
}

TEST_F(Parallel, FitResumesEachRanksOwnStreamsAndLoader) {
  const auto launch = [&](const char* name, std::int64_t steps) {
    const auto rank = static_cast<std::uint64_t>(group_.rank());
    default_device().manual_seed(rank);
    Trainer t(group_);
    const Cpu noise({.seed = 9, .threads = 1});
    t.loader = Trainer::Loader(t.dev, samples(12, rank), {.batch_size = 3, .shuffle = true, .seed = rank});
    t.after_step = [&](training::Run& run) {
      if (is_last_) rand<Shape<>>(noise);
      const double drawn = rand<Shape<>>().item() + rand<Shape<>>(noise).item();
      run.history.add("drawn", run.step, drawn);
    };
    const double last = t.fit(in(name, {.steps = steps})).value().history["drawn"].back().value;
    return std::pair(values(t.state()), last);
  };
  launch("parts", 2);
  EXPECT_TRUE(launch("parts", 6) == launch("whole", 6));
}

TEST_F(Parallel, LoadsTheRandomStreamsOfTheFirstRelease) {
  Trainer t(group_);
  const std::vector<std::uint64_t> streams{10, 0, 11, 0, 12, 0};
  if (group_.rank() == 0) {
    io::save_checkpoint(folder_ + "/file", Cpu({.seed = 10}), io::named("random_by_rank", streams)).check();
  }
  barrier(group_);
  t.parallel.load_checkpoint(folder_ + "/file", t.dev).check();
  EXPECT_EQ(values(rand(t.dev, {4})), values(rand(Cpu({.seed = 10U + group_.rank(), .threads = 1}), {4})));
}

TEST_F(Parallel, ACheckpointLoadsOnEveryRankOrOnNone) {
  if (group_.size() == 1) GTEST_SKIP();
  const Cpu dev({.seed = static_cast<std::uint64_t>(group_.rank()), .threads = 1});
  const Floats weight = ones(dev, {2});
  DataParallel parallel(group_, weight);
  const auto load = [&](const char* name, Index own_size) {
    return parallel.load_checkpoint(folder_ + name, weight, io::named("own", Floats(ones(dev, {own_size}))));
  };
  for (const char* name : {"/older", "/newer"}) {
    parallel.save_checkpoint(folder_ + name, weight, io::named("own", weight)).check();
    weight += 1;
  }
  EXPECT_THAT(load(is_last_ ? "/older" : "/newer", 2).message(), HasSubstr("this is not rank 0's file"));
  EXPECT_THAT(load("/newer", is_last_ ? 3 : 2).message(), HasSubstr("(on rank "));
  EXPECT_THAT(values(weight), testing::Each(3));
  load("/newer", 2).check();
  EXPECT_THAT(values(weight), testing::Each(2));
}

TEST_F(Parallel, ANamedDeviceGetsItsOwnRandomStreamBack) {
  Trainer t(group_);
  t.parallel.save_checkpoint(folder_ + "/file", io::named("noise", t.dev)).check();
  const auto drawn = values(rand(t.dev, {4}));
  t.parallel.load_checkpoint(folder_ + "/file", io::named("noise", t.dev)).check();
  EXPECT_TRUE(values(rand(t.dev, {4})) == drawn);
}

TEST_F(Parallel, EveryRanksFitHearsThatRankZeroCannotWrite) {
  Trainer t(group_);
  EXPECT_EQ(t.fit({.folder = "/dev/null/run"}).status().code(), ErrorCode::io);
  t.after_step = [&](training::Run& run) {
    if (group_.rank() == 0 && run.step == 2) std::filesystem::remove_all(folder_ + "/run");
  };
  EXPECT_THAT(t.fit(in("run", {})).status().message(), HasSubstr("log.csv"));
}

TEST_F(Parallel, FitEndsWithRankZerosBuffersThoughItNeverValidatesOrSaves) {
  Trainer t(group_, {.is_noisy = true});
  const auto objective = [&](const Inputs& x, const Labels& y) { return t.loss(x, y); };
  training::fit(t.model, t.optimizer, t.loader, objective, {.progress = false}, t.parallel).value();
  expect_same_on_all_ranks(t.state());
}

TEST_F(Parallel, FitNoticesRanksThatDriftApart) {
  if (group_.size() == 1) GTEST_SKIP();
  Trainer t(group_);
  t.after_step = [&](training::Run& /*run*/) {
    if (group_.rank() == 0) t.optimizer.set_lr(0.01);
  };
  EXPECT_THAT(t.fit({}).status().message(), HasSubstr("\"conv.weight\" has drifted from rank 0's"));
}

TEST_F(Parallel, FitRefusesTheSliceOfAnotherRank) {
  Trainer t(group_);
  t.loader = Trainer::Loader(t.dev, samples(9, 1), {.batch_size = 4, .rank = 3, .world_size = 4});
  EXPECT_THAT(t.fit({}).status().message(), HasSubstr("the loader gives slice 3 of 4"));
}

// For failure_test.cpp: rank 1 fails at step 7 in the way that FAILURE names.
TEST(Doomed, Job) {
  const std::string failure = std::getenv("FAILURE");
  Trainer t(ProcessGroup({.timeout_seconds = failure == "stuck" ? 10.0 : 1000.0}));
  t.after_step = [&](training::Run& run) {
    if (t.group.rank() != 1 || run.step != 7) return;
    if (failure == "killed") std::raise(SIGKILL);
    if (failure == "throws") throw std::runtime_error("the simulation has diverged");
    if (failure == "exits") std::exit(0);
    if (failure == "stuck") pause();
  };
  const FitOptions options{.epochs = 2, .folder = std::getenv("FOLDER"), .resume = true, .checkpoint_every = 1};
  EXPECT_EQ(t.fit(options).value().step, 10);
}

// Likewise, where rank 1 is stuck, or ends the application's MPI, before it makes its group.
TEST(Doomed, Start) {
  const std::string failure = std::getenv("FAILURE");
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank != 1) ADD_FAILURE() << "the group has " << ProcessGroup({.timeout_seconds = 1}).size() << " ranks";
  if (failure == "stuck") pause();
}

// Likewise, where rank 1 ends the application's MPI after it has joined, and the others then exit with an error.
TEST(Doomed, End) {
  // MPI_Finalize deletes the newest attribute first, so this one follows the group's farewell.
  const auto report = [](MPI_Comm, int, void*, void*) {
    std::fputs("past the farewell\n", stderr);
    return MPI_SUCCESS;
  };
  int key = 0;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, report, &key, nullptr);
  MPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr);
  const ProcessGroup group;
  if (group.rank() == 1) return;
  try {
    barrier(group);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    sleep(1);
    std::_Exit(1);
  }
}

}}  // namespace weft::test
