// `capture` gives what the plain function gives, whatever that reads and does, and replays where it can.
#include <cfenv>
#include <functional>
#include <mutex>
#include <optional>
#include <random>
#include <thread>
#include <weft/capture/trial.hpp>

#include "capture/support.hpp"

namespace weft::test { namespace {

using Net = nn::Sequential<nn::Linear<4, 4>, nn::BatchNorm1d<4>, nn::ReLU, nn::Dropout, nn::Linear<4, 4>>;
using Labels = Tensor<AnyShape, std::int64_t>;

// A training step of random statements, which read and change the host's state, and random changes between its calls.
class RandomProgram {
 public:
  explicit RandomProgram(unsigned seed) : random_(seed), dev_({.seed = seed, .threads = 1}) {
    statements_.resize(2 + random_() % 7);
    for (unsigned& statement : statements_) statement = random_() % 20;
  }

  Bits run(bool captured, Index& replays) {
    const std::function<Floats(const Floats&)> plain = [this](const Floats& x) { return step(x); };
    const auto checked = capture(plain, {.max_plans = 3});
    for (int call = 0; call < 12; ++call) {
      if (random_() % 2 == 0) change(random_() % 13);
      const Floats x = randn(dev_, {rows_, 4});
      try {
        add_bits(seen_, captured ? checked(x) : plain(x));
      } catch (const Error& error) {
        seen_.push_back(static_cast<std::uint32_t>(error.code()));
      }
    }
    add_state(seen_, model_);
    for (const Floats& x : {carried_, tables_[0], tables_[1], total_, Floats(randn(dev_, {2}))}) add_bits(seen_, x);
    for (const Floats& x : kept_) add_bits(seen_, x);
    seen_.push_back(static_cast<std::uint32_t>(count_));
    replays += checked.stats().replays;
    return seen_;
  }

 private:
  Floats step(const Floats& x) {
    Tape tape;
    Floats y = model_(x);
    for (const unsigned statement : statements_) y = apply(statement, y);
    const Floats loss = mean(square(tanh(y)));
    optimizer_.step(tape.backward(loss));
    return loss;
  }

  Floats apply(unsigned statement, const Floats& y) {
    switch (statement) {
      case 0: return y * scale_;
      case 1: return flag_ ? Floats(sin(y)) : Floats(relu(y));
      case 2: return y + tables_[choice_];
      case 3: return extra_ ? Floats(y * *extra_) : y;
      case 4: return y + static_cast<double>(++count_ % 2);
      case 5: return y + (carried_ = tanh(carried_ + detach(mean(y, 0))));
      case 6: return amax(y).item() > 1 ? Floats(y / 2) : y;
      case 7: return memory_[1] += 1, y * wrapped_;
      case 8: return assign(wrapped_, detach(mean(y, 0))), y + memory_[2];
      case 9: return y + tensor(dev_, std::vector<float>(4, static_cast<float>(scale_)));
      case 10: return y + index_select(tables_[0], 0, Labels(full<std::int64_t>(dev_, {4}, place_)));
      case 11: return kept_.push_back(detach(y) * 2), y;
      case 12: return total_ += detach(sum(y)), y + *total_pointer_;
      case 13: return optimizer_.set_lr(0.01 * scale_), y;
      case 14: return y + randn(dev_, {4});
      case 15: return y + on_another_thread([&, part = detach(y) * 2] { return part + randn(dev_, {4}); });
      case 16: {
        const Floats read = y * clone(tables_[1]);
        return read + on_another_thread([&] { return tables_[1] *= 0.5; }).at(0);
      }
      case 17: return std::swap(tables_[0], tables_[1]), y + tables_[0];
      case 18: return recompute([](const Floats& v) { return Floats(dropout(exp(-v * v), 0.25)); }, y);
      default: return y + get<4>(model_)(y);
    }
  }

  static Floats on_another_thread(const std::function<Floats()>& function) {
    Floats made;
    std::thread([&] { made = function(); }).join();
    return made;
  }

  void change(unsigned what) {
    switch (what) {
      case 0: scale_ *= 0.5; break;
      case 1: flag_ = !flag_; break;
      case 2: choice_ = 1 - choice_; break;
      case 3: extra_ ? extra_.reset() : static_cast<void>(extra_.emplace(randn(dev_, {4}))); break;
      case 4: get<3>(model_).p = get<3>(model_).p == 0 ? 0.25 : 0; break;
      case 5: model_.training() ? model_.eval() : model_.train(); break;
      case 6: rows_ = 8 - rows_; break;
      case 7: place_ = (place_ + 2) % 6; break;  // 4 is out of range
      case 8: memory_[0] -= 1; break;
      case 9: tables_[0] = randn(dev_, {4}); break;
      case 10: nn::freeze(get<0>(model_)); break;
      case 11: get<0>(model_).weight *= 0.5; break;
      default: dev_.manual_seed(7);
    }
  }

  std::mt19937 random_;
  std::vector<unsigned> statements_;
  Cpu dev_;
  Built<Net> model_ = build(dev_, Net{});
  optim::Adam<> optimizer_{model_};
  double scale_ = 1.5;
  bool flag_ = false;
  int choice_ = 0;
  int count_ = 0;
  Index rows_ = 3;
  Index place_ = 0;
  float memory_[4] = {1, 2, 3, 4};
  Floats wrapped_ = wrap(dev_, memory_);
  Floats tables_[2] = {randn(dev_, {4}), randn(dev_, {4})};
  Floats carried_ = zeros(dev_, {4});
  Floats total_ = zeros(dev_, {1});
  const float* total_pointer_ = total_.data();
  std::optional<Floats> extra_;
  std::vector<Floats> kept_;
  Bits seen_;
};

TEST(Capture, GivesThePlainBitsForRandomProgramsThatChangeTheHostsState) {
  Index replays = 0;
  for (unsigned seed = 0; seed < 300; ++seed) {
    const Bits plain = RandomProgram(seed).run(false, replays);
    ASSERT_TRUE(RandomProgram(seed).run(true, replays) == plain) << "seed " << seed;
  }
  EXPECT_GT(replays, 300 * 12 / 3);
}

TEST(Capture, ReplaysAnUnchangedStepAndStillRunsIt) {
  const Cpu dev;
  const auto model = build(dev, Net{});
  optim::AdamW optimizer(model);
  int calls = 0;
  double weight = 1;
  const auto step = capture([&](const Floats& x, const Labels& y) {
    ++calls;
    Tape tape;
    const auto loss = weight * cross_entropy(model(x), y);
    optimizer.step(tape.backward(loss));
    return loss.item();
  });
  const auto steps = [&](int count) {
    for (int i = 0; i < count; ++i) step(Floats(randn(dev, {5, 4})), Labels(randint(dev, 0, 4, {5})));
  };
  steps(2);
  const std::size_t allocations = dev.memory().system_allocations;
  steps(8);
  EXPECT_EQ(dev.memory().system_allocations, allocations);
  EXPECT_EQ(calls, 10);
  EXPECT_EQ(step.stats().replays, 9);
  EXPECT_EQ(step.stats().plans, 1);
  for (int i = 0; i < 40; ++i) weight *= 0.9, steps(1);
  EXPECT_EQ(step.stats().recordings, 41);
  EXPECT_EQ(step.stats().plans, 16);
  steps(2);
  EXPECT_EQ(step.stats().replays, 11);
}

TEST(Capture, HoldsALossOnlyIfItsLabelsAreKnownToBeGood) {
  const Cpu dev;
  const Floats scores = randn(dev, {2, 4});
  bool shifts = false;
  int passed = 0;
  const auto step = capture([&](const Labels& labels) {
    const Floats doubled = scores * 2;
    if (shifts) assign(labels, labels + 3);
    const auto loss = cross_entropy(doubled, labels);
    ++passed;
    return loss * 2;
  });
  const auto labels = [&](std::int64_t last) { return Labels(tensor<std::int64_t>(dev, {0, last})); };
  EXPECT_EQ(step(labels(3)).item(), (cross_entropy(scores * 2, labels(3)) * 2).item());
  EXPECT_GT(step.stats().planned_bytes, 0U) << "the scores died inside one stretch";
  EXPECT_FAILS("cross_entropy", step(labels(4)));
  shifts = true;
  EXPECT_FAILS("cross_entropy", step(labels(1)));
  EXPECT_EQ(passed, 1);
}

TEST(Capture, RunsPlainOnlyWhileShortKernelsAreFasterThatWay) {
  using detail::capturing::Trial;
  Trial trial;
  // The plain calls of one period, for a step of ten launches.
  const auto plain_calls = [&](std::int64_t held_time, std::int64_t plain_time) {
    Index count = 0;
    for (bool was_timed = false; !was_timed || trial.is_timed();) {
      was_timed = trial.is_timed();
      count += trial.holds() ? 0 : 1;
      trial.finish_call(trial.holds() ? held_time : plain_time, 10);
    }
    return count;
  };
  EXPECT_EQ(plain_calls(9'000, 10'000), 12);
  EXPECT_EQ(plain_calls(11'000, 10'000), 12);
  EXPECT_EQ(plain_calls(11'000, 10'000), Trial::period - 12);
  EXPECT_EQ(plain_calls(1'100'000, 1'000'000), Trial::period - 24);
  EXPECT_EQ(plain_calls(1'100'000, 1'000'000), 0);
}

TEST(Capture, KeepsWhatTheFunctionDidBeforeItThrewAndItsRounding) {
  const Cpu dev;
  const Floats x = ones(dev, {1});
  const auto throws = capture([&] {
    x += 1;
    throw std::runtime_error("mine");
  });
  for (int call = 0; call < 2; ++call) EXPECT_THROW(throws(), std::runtime_error);
  EXPECT_EQ(x.item(), 3);

  const auto bounds = capture([&] {
    std::fesetround(FE_UPWARD);
    const Floats above = reciprocal(x);
    std::fesetround(FE_DOWNWARD);
    const Floats below = reciprocal(x);
    std::fesetround(FE_TONEAREST);
    return above - below;
  });
  for (int call = 0; call < 2; ++call) EXPECT_GT(bounds().item(), 0);
}

TEST(Capture, GivesItsMemoryBackAndLeavesAnArenaAlone) {
  const Cpu dev;
  {
    Floats state = ones(dev, {100});
    const auto step = capture([&] { state = exp(-state) * 2; });
    for (int call = 0; call < 3; ++call) step();
    EXPECT_EQ(step.stats().replays, 2);
    step.clear();
    state = {};
    EXPECT_EQ(dev.memory().used_bytes, 0U);
  }
  const auto local = capture([] {
    std::vector<std::byte> arena(1 << 16);
    const Cpu own({.threads = 1, .arena = arena});
    return to(default_device(), Floats(ones(own, {3}) * 2));
  });
  for (int call = 0; call < 2; ++call) EXPECT_THAT(values(local()), near({2, 2, 2}));
}

TEST(Capture, RunsALongLoopOfReadsAndTakesAnyArguments) {
  const auto count = capture([](const std::string& text, const Floats& start) {
    Floats x = start;
    while (x.item() < static_cast<float>(100 * text.size())) x = x + 1;
    return x * 2;
  });
  for (int call = 0; call < 2; ++call) EXPECT_EQ(count(std::string("ab"), Floats(zeros({1}))).item(), 400);
}

// The actor reads the weights under a lock that it has given up by the time its call ends.
TEST(Capture, KeepsTheOrderThatALockGives) {
  const Cpu dev({.threads = 1});
  const auto model = build(dev, nn::Linear<8, 8>{});
  const auto set = [&](int round) {
    assign(model.weight, round);
    assign(model.bias, -8 * round);
  };
  set(0);
  std::mutex mutex;
  const std::jthread learner([&] {
    const auto update = capture([&](int round) {
      const std::lock_guard lock(mutex);
      set(round % 3);
    });
    for (int round = 0; round < 2000; ++round) update(round);
  });
  const auto act = capture([&](const Floats& x) {
    const std::lock_guard lock(mutex);
    return amax(abs(model(x)));
  });
  for (int call = 0; call < 2000; ++call) ASSERT_EQ(act(Floats(ones(dev, {2, 8}))).item(), 0);
}

}}  // namespace weft::test
