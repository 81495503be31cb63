// A step under capture_unchanging gives the plain step's result or an error, however its tensors and modules change
// between calls. The stories run under capture too.
#include <optional>
#include <thread>
#include <tuple>

#include "capture/support.hpp"

namespace weft::test { namespace {

using Net = nn::Sequential<nn::Linear<6, 8>, nn::BatchNorm1d<8>, nn::ReLU, nn::Dropout, nn::Linear<8, 3>>;
using Labels = Tensor<AnyShape, std::int64_t>;

// A model and its optimizer, with a training step and a forward pass that add what they give to `seen`.
template <class Optimizer = optim::Adam<>>
struct Trainer {
  struct Train {
    Trainer* self;

    Floats operator()(const Floats& x, const Labels& y) const {
      Tape tape;
      const auto loss = cross_entropy(self->model(x), y);
      Gradients gradients = tape.backward(loss);
      optim::clip_grad_norm(self->model, gradients, 0.5);
      self->optimizer.step(gradients);
      return loss;
    }
  };

  struct Infer {
    Trainer* self;

    Floats operator()(const Floats& x) const { return self->model(x); }
  };

  Trainer(bool captured, Bits& bits) : train(captured, {this}), infer(captured, {this}), seen(bits) {}
  ~Trainer() { add_state(seen, model); }

  void steps(int count, Index rows = 5) {
    for (int i = 0; i < count; ++i)
      add_bits(seen, train(Floats(randn(dev, {rows, 6})), Labels(randint(dev, 0, 3, {rows}))));
  }

  void predictions(int count) {
    for (int i = 0; i < count; ++i) add_bits(seen, infer(Floats(randn(dev, {4, 6}))));
  }

  Cpu dev{{.seed = 1, .threads = 1}};
  Built<Net> model = build(dev, Net{});
  Optimizer optimizer{model};
  Either<Train> train;
  Either<Infer> infer;
  Bits& seen;
};

TEST(Unchanging, KeepsAPlanForEachShapeAndMode) {
  expect_same_story([](bool captured, Bits& seen) {
    Trainer<> t(captured, seen);
    optim::ExponentialLR schedule(t.optimizer, {.gamma = 0.5});
    for (int epoch = 0; epoch < 3; ++epoch) {
      t.model.train();
      t.steps(2, 5);
      t.steps(1, 7);
      t.predictions(1);
      t.model.eval();
      t.predictions(2);
      t.steps(1, 5);
      schedule.step();
    }
    t.train.expect(3, 9);
    t.infer.expect(2, 7);
  });
}

TEST(Unchanging, FollowsFreezesAndOptimizerOptions) {
  expect_same_story([](bool captured, Bits& seen) {
    Trainer<optim::SGD<>> t(captured, seen);
    for (int round = 0; round < 2; ++round) {
      t.steps(2);
      nn::freeze(get<0>(t.model));
      t.steps(2);
      nn::unfreeze(get<0>(t.model));
    }
    t.train.expect(2, 6);
    t.optimizer.set_options({.lr = 0.1, .momentum = 0.9});  // the next step makes the state
    t.steps(3);
    t.optimizer.set_options({.lr = 0.2, .momentum = 0.5, .weight_decay = 0.1});
    t.steps(1);
    t.train.expect(3, 9);
  });
}

struct Signed {
  struct Options {
    double lr = 0.01;
    double beta = 0.9;
  };
  static constexpr const char* state[] = {"momentum"};

  static void update(auto& u, const Options& options) {
    u.state[0] = lerp(u.gradient, u.state[0], options.beta);
    u.parameter -= u.lr * sign(u.state[0]) / u.step;
  }
};

TEST(Unchanging, FollowsAUsersRule) {
  expect_same_story([](bool captured, Bits& seen) {
    Trainer<optim::Optimizer<Signed>> t(captured, seen);
    t.steps(2);
    t.optimizer.set_lr(0.5);
    t.steps(2);
    t.train.expect(1, 3);
    t.optimizer.set_options({.beta = 0.1});
    t.steps(2);
    t.train.expect(2, 4);
  });
}

TEST(Unchanging, SeesALoadedCheckpoint) {
  expect_same_story([](bool captured, Bits& seen) {
    Trainer<> t(captured, seen);
    t.steps(2);
    std::vector<std::byte> saved;
    io::save_checkpoint(saved, t.model, t.optimizer, t.dev).check();
    t.steps(2);
    t.model.eval();
    t.predictions(2);
    io::load_checkpoint(saved, t.model, t.optimizer, t.dev).check();
    t.predictions(2);
    t.model.train();
    t.steps(2);
  });
}

TEST(Unchanging, SeesEveryWayToRebindAParameter) {
  expect_same_story([](bool captured, Bits& seen) {
    Trainer<> t(captured, seen);
    t.model.eval();
    auto& weight = get<0>(t.model).weight;
    const auto fresh = [&] { return randn<Shape<8, 6>>(t.dev); };
    t.predictions(2);
    const auto kept = weight;
    weight = fresh();
    t.predictions(2);
    const auto taken = std::exchange(weight, fresh());
    t.predictions(2);
    auto other = fresh();
    std::swap(weight, other);
    t.predictions(2);
    nn::tie(weight, kept);
    t.predictions(2);
    t.model = build(t.dev, Net{});
    t.predictions(2);
    t.infer.expect(6, 6);
  });
}

TEST(Unchanging, SeesTensorsThatTheFunctionRefersTo) {
  expect_same_story([](bool captured, Bits& seen) {
    const Cpu dev;
    const Floats data = randn(dev, {8, 3});
    Floats rows = slice(data, 0, 0, 2);
    std::vector<Floats> list{randn(dev, {3})};
    float memory[3] = {1, 2, 3};
    const auto wrapped = wrap(dev, memory);
    const Either step(captured, [&] { return rows * list[0] + wrapped; });
    for (Index i = 0; i < 3; ++i) {
      add_bits(seen, step());
      memory[i] = -5;
      assign(list[0], list[0] * 2);
      add_bits(seen, step());
      rows = slice(data, 0, i + 1, i + 3);
      add_bits(seen, step());
      list.clear();
      list.push_back(randn(dev, {3}));
    }
    step.expect(6, 3);
  });
}

TEST(Unchanging, RepeatsWhatItKeptOfWeightsWhenTheyChange) {
  expect_same_story([](bool captured, Bits& seen) {
    const Cpu dev;
    const auto model = build(dev, nn::Linear<4, 4>{});
    const Either infer(captured, [&](const Floats& x) { return x * (model.bias * 2); });
    const Either decay(captured, [&] { model.bias *= 0.5; });
    for (int i = 0; i < 3; ++i) {
      for (int j = 0; j < 2; ++j) add_bits(seen, infer(Floats(randn(dev, {4}))));
      decay();
    }
    EXPECT_EQ(infer.stats().launches, captured ? 1 : 0);
    float* unseen = model.bias.mutable_data();
    for (int i = 0; i < 3; ++i) {
      unseen[0] = static_cast<float>(i);
      add_bits(seen, infer(Floats(ones(dev, {4}))));
    }
  });
}

TEST(Unchanging, RepeatsTheModesThatAStepSets) {
  expect_same_story([](bool captured, Bits& seen) {
    Trainer<> t(captured, seen);
    const Either step(captured, [&](const Floats& x) {
      t.model.train();
      return Floats(t.model(x));
    });
    for (int i = 0; i < 4; ++i) {
      t.model.eval();
      add_bits(seen, step(Floats(randn(t.dev, {4, 6}))));
      EXPECT_TRUE(t.model.training());
    }
    step.expect(1, 3);
  });
}

TEST(Unchanging, RepeatsRecomputationAndMixedPrecision) {
  expect_same_story([](bool captured, Bits& seen) {
    Trainer<> t(captured, seen);
    optim::GradScaler scaler(t.dev);
    const Either step(captured, [&](const Floats& x) {
      Tape tape;
      const auto loss = mean(recompute(t.model, x)) + mean(autocast<bfloat16>(get<0>(t.model))(x));
      scaler.step(t.optimizer, tape.backward(scaler.scale(loss)));
      scaler.update();
      return loss;
    });
    for (int i = 0; i < 5; ++i) add_bits(seen, step(Floats(randn(t.dev, {4, 6}) * (i == 3 ? 1e38 : 1))));
    step.expect(1, 4);
  });
}

TEST(Unchanging, TellsInputsApartByHowTheyOverlap) {
  expect_same_story([](bool captured, Bits& seen) {
    const Cpu dev;
    Floats outside = randn(dev, {4});
    const Either step(captured, [&](const Floats& a, const Floats& b) {
      a += b;
      outside *= 2;
      return a * b + outside;
    });
    for (int i = 0; i < 2; ++i) {
      const Floats x = randn(dev, {12});
      add_bits(seen, step(slice(x, 0, 0, 4), slice(x, 0, 4, 8)));
      add_bits(seen, step(slice(x, 0, 1, 5), slice(x, 0, 0, 4)));
      add_bits(seen, step(slice(x, 0, 0, 8, 2), slice(x, 0, 1, 9, 2)));
      const Floats part = slice(x, 0, 8, 12);
      add_bits(seen, step(part, part));
      add_bits(seen, step(outside, part));
      add_bits(seen, x);
    }
    step.expect(4, 4);
  });
}

struct Parts {
  Floats value;
  int count;
  std::vector<Floats> more;
};

TEST(Unchanging, GivesResultsThatLastAndShareMemoryAsPlainOnesDo) {
  expect_same_story([](bool captured, Bits& seen) {
    const Cpu dev;
    const Floats outside = randn(dev, {2, 2});
    const Either step(captured, [&](const std::pair<Floats, double>& in) {
      const Floats y = in.first * in.second + outside;
      return Parts{y, 7, {y, select(y, 1, 1), select(in.first, 0, 1), outside, transpose(outside, 0, 1), Floats()}};
    });
    std::vector<Parts> held;
    for (int i = 0; i < 6; ++i) {
      const Floats x = randn(dev, {2, 2});
      held.push_back(step(std::pair(x, i % 2 + 0.5)));
      x += 1;
    }
    outside += 1;
    for (const Parts& parts : held) {
      parts.value *= 2;
      EXPECT_EQ(parts.count, 7);
      EXPECT_FALSE(parts.more.back().valid());
      for (std::size_t i = 0; i + 1 < parts.more.size(); ++i) add_bits(seen, parts.more[i]);
    }
    step.expect(2, 4);
  });
}

TEST(Unchanging, CarriesStateInPlaceOrThroughItsArguments) {
  expect_same_story([](bool captured, Bits& seen) {
    const Cpu dev;
    const auto lstm = build(dev, nn::LSTM<3, 4>{});
    const auto cell = build(dev, nn::GRUCell<3, 4>{});
    nn::LSTMState<> state{zeros(dev, {1, 4}), zeros(dev, {1, 4})};
    const Floats h = zeros(dev, {4});
    const Either passed(captured, [&](const Floats& x, const nn::LSTMState<>& before) { return lstm(x, before); });
    const Either written(captured, [&](const Floats& x) { assign(h, cell(x, h)); });
    for (int i = 0; i < 4; ++i) {
      const auto [output, next] = passed(Floats(randn(dev, {2, 3})), state);
      state = next;
      written(Floats(randn(dev, {3})));
      add_bits(seen, output * h);
    }
    passed.expect(1, 3);
    written.expect(1, 3);
  });
}

TEST(Unchanging, RefusesAStepThatAlwaysRebindsWhatOutlivesIt) {
  const Cpu dev;
  const Floats x = ones(dev, {1});
  Floats h = zeros(dev, {1});
  const auto carries = capture_unchanging([&](const Floats& in) { return h = h + in; });
  EXPECT_EQ(carries(x).item(), 1);
  EXPECT_EQ(carries(x).item(), 2);
  EXPECT_FAILS("keeps a tensor [1] in a variable that outlives it", carries(x));
  EXPECT_EQ(h.item(), 2);

  Floats other = full(dev, {1}, 5);
  const auto swaps = capture_unchanging([&] {
    std::swap(h, other);
    return h + 0;
  });
  EXPECT_EQ(swaps().item(), 5);
  EXPECT_EQ(swaps().item(), 2);
  EXPECT_FAILS("rebinds a variable that outlives it", swaps());

  std::vector<Floats> queue{x * 1, x * 2, x * 3};
  const auto pops = capture_unchanging([&] {
    const Floats last = queue.back() + 0;
    queue.pop_back();
    return last;
  });
  EXPECT_EQ(pops().item(), 3);
  EXPECT_EQ(pops().item(), 2);
  EXPECT_FAILS("lets go of a tensor [1]", pops());
}

TEST(Unchanging, LetsAFirstRunMakeWhatLasts) {
  expect_same_story([](bool captured, Bits& seen) {
    const Cpu dev;
    Floats table;
    const Either step(captured, [&](const Floats& x) {
      if (!table.valid()) table = randn(dev, {3});
      Floats local;
      local = table;
      local = local * x;
      return local;
    });
    for (int i = 0; i < 5; ++i) add_bits(seen, step(Floats(randn(dev, {3}))));
    step.expect(3, 2);
  });
}

TEST(Unchanging, RefusesWorkOnTheHost) {
  const Cpu dev;
  const Floats x = ones(dev, {1});
  optim::SGD optimizer(x);
  std::vector<float> host{1};
  EXPECT_FAILS("item: capture_unchanging", capture_unchanging([&] { x.item(); })());
  EXPECT_FAILS("at: capture_unchanging", capture_unchanging([&] { x.at(0); })());
  EXPECT_FAILS("to_vector: capture_unchanging", capture_unchanging([&] { x.to_vector(); })());
  EXPECT_FAILS("to_string: capture_unchanging", capture_unchanging([&] { to_string(x); })());
  EXPECT_FAILS("data: capture_unchanging", capture_unchanging([&] { x.data(); })());
  EXPECT_FAILS("begin: capture_unchanging", capture_unchanging([&] { x.begin(); })());
  EXPECT_FAILS("mutable_data: capture_unchanging", capture_unchanging([&] { x.mutable_data(); })());
  EXPECT_FAILS("copy_from: capture_unchanging", capture_unchanging([&] { x.copy_from(host); })());
  EXPECT_FAILS("tensor: capture_unchanging", capture_unchanging([&] { tensor(dev, host); })());
  EXPECT_FAILS("wrap: capture_unchanging", capture_unchanging([&] { wrap(dev, host); })());
  EXPECT_FAILS("manual_seed: capture_unchanging", capture_unchanging([&] { dev.manual_seed(1); })());
  EXPECT_FAILS("between calls", capture_unchanging([&] { optimizer.set_lr(1); })());
  EXPECT_FAILS("between calls", capture_unchanging([&] { optimizer.lr(); })());
  EXPECT_FAILS("max_plans is 0", capture_unchanging([] {}, {.max_plans = 0}));

  const auto listed = capture_unchanging([&] { return tensor(dev, {1, 2}) += x; });
  for (int i = 0; i < 3; ++i) EXPECT_THAT(values(listed()), near({2, 3}));
  EXPECT_EQ(listed.stats().replays, 2);

  const auto unset = capture_unchanging([&] { return isnan(empty(dev, {2})); });
  unset();
  EXPECT_FAILS("a tensor that no kernel has written", unset());

  const auto threaded = capture_unchanging([&](const Floats& in) {
    const Floats doubled = in * 2;
    std::thread([&] { doubled += 1; }).join();
    return doubled;
  });
  EXPECT_EQ(threaded(Floats(x + 0)).item(), 3);
  EXPECT_FAILS("another thread", threaded(Floats(x + 0)));
}

TEST(Unchanging, RunsPlainUnderATapeAndInsideAnotherCapture) {
  const Cpu dev;
  const auto inner = capture_unchanging([](const Floats& x) { return x * x; });
  const auto outer = capture_unchanging([&](const Floats& x) {
    Tape tape;
    tape.watch(x);
    return tape.backward(sum(inner(x)))[x] + inner(x);
  });
  for (const double value : {1, 2, 3}) {
    const Floats x = full(dev, {1}, value);
    EXPECT_EQ(inner(x).item(), value * value);
    EXPECT_EQ(outer(x).item(), 2 * value + value * value);
    Tape tape;
    tape.watch(x);
    EXPECT_EQ(tape.backward(inner(x))[x].item(), 2 * value);
  }
  EXPECT_EQ(inner.stats().replays, 2);
  EXPECT_EQ(outer.stats().replays, 2);
}

TEST(Unchanging, CountsItsWritesSoThatATapeNoticesThem) {
  const Cpu dev;
  const Floats scale = ones(dev, {1});
  const Floats x = ones(dev, {1});
  const auto grow = capture_unchanging([&] { scale += 1; });
  grow();
  Tape tape;
  tape.watch(x);
  const Floats y = x * scale;
  {
    const NoGrad pause;
    grow();
  }
  EXPECT_EQ(grow.stats().replays, 1);
  EXPECT_FAILS("changed in place", tape.backward(y));
}

TEST(Unchanging, KnowsDevicesAndParametersAmongItsArguments) {
  expect_same_story([](bool captured, Bits& seen) {
    const Cpu devices[] = {Cpu({.seed = 1}), Cpu({.seed = 2})};
    const Floats weights[] = {randn(devices[0], {3}), randn(devices[0], {3})};
    optim::SGD optimizer(weights, {.lr = 0.1});
    optimizer.allow_missing_gradients();
    const Either step(captured, [&](const Floats& x, const Floats& weight) {
      Tape tape;
      const auto y = randn_like(x) * x * sin(weight);
      optimizer.step(tape.backward(sum(y)));
      return y;
    });
    for (int i = 0; i < 8; ++i) {
      const auto y = step(Floats(randn(devices[i % 2], {3})), weights[i / 2 % 2]);
      EXPECT_TRUE(y.device() == devices[i % 2]);
      add_bits(seen, y);
    }
    step.expect(4, 4);
  });
}

TEST(Unchanging, StopsAtAFaultBeforeTheUpdate) {
  expect_same_story([](bool captured, Bits& seen) {
    Trainer<> t(captured, seen);
    const Floats x = randn(t.dev, {5, 6});
    const Labels bad = full<std::int64_t>(t.dev, {5}, 3);
    for (int i = 0; i < 2; ++i) {  // while recording, and then in a replay
      EXPECT_FAILS("cross_entropy: index 3 is out of range for an extent of 3", t.train(x, bad));
      t.steps(2);
    }
    t.train.expect(1, 3);
  });
}

TEST(Unchanging, DropsDeadWorkButNotItsChecks) {
  const Cpu dev;
  const auto step = capture_unchanging([](const Floats& x, const Labels& places) {
    static_cast<void>(exp(matmul(x, x)));
    static_cast<void>(index_select(x, 0, places));
    return x + 1;
  });
  const Floats x = ones(dev, {2, 2});
  step(x, Labels(zeros<std::int64_t>(dev, {1})));
  EXPECT_EQ(step.stats().launches, 2);
  EXPECT_FAILS("index 2 is out of range", step(x, Labels(full<std::int64_t>(dev, {1}, 2))));
}

TEST(Unchanging, BoundsItsPlansAndGivesItsMemoryBack) {
  const Cpu dev;
  const auto step = capture_unchanging([](const Floats& x) { return sum(exp(x) * x); }, {.max_plans = 3});
  for (const Index size : {100, 200, 100, 300, 400, 100, 200}) step(Floats(ones(dev, {size})));
  EXPECT_EQ(step.stats().plans, 3);
  EXPECT_EQ(step.stats().recordings, 5);
  step.clear();
  EXPECT_EQ(dev.memory().used_bytes, 0U);
}

TEST(Unchanging, PlansALongLoop) {
  expect_same_story([](bool captured, Bits& seen) {
    const Cpu dev;
    const Either step(captured, [](const Floats& x) {
      Tape tape;
      tape.watch(x);
      Floats y = x;
      for (Index i = 0; i < 3000; ++i) y = sin(y) + mean(slice(y, 0, 0, 1 + i % 40) * 0.5);
      return tape.backward(sum(y))[x] + y;
    });
    for (int i = 0; i < 2; ++i) add_bits(seen, step(Floats(randn(dev, {40}))));
    step.expect(1, 1);
    EXPECT_LE(step.stats().planned_bytes, step.stats().live_bytes * 115 / 100);
  });
}

}}  // namespace weft::test
