// The benchmarks' workloads and random graphs give the same bits captured and plain, on any number of threads.
#include <functional>
#include <random>
#include <thread>

#include "../../benches/models.hpp"
#include "../../benches/resnet.hpp"
#include "capture/support.hpp"

namespace weft::test { namespace {

Cpu open(int threads) { return Cpu({.seed = 5, .threads = threads}); }

// Trains for three steps, and then infers twice. `make_batch(dev)` gives the input and the target.
void check_workload(const auto& description, const auto& make_batch) {
  Bits wanted;
  std::size_t plain_peak = 0;
  for (const auto& [captured, threads] : {std::pair(false, 1), {true, 1}, {true, 2}, {true, 7}}) {
    is_checked = threads == 2;
    SCOPED_TRACE(threads);
    const Cpu dev = open(threads);
    auto model = build(dev, description);
    optim::AdamW optimizer(model);
    const Either train(captured, [&]<class Y>(const auto& x, const Y& y) {
      Tape tape;
      Floats loss;
      if constexpr (std::is_integral_v<typename Y::value_type>) {
        loss = cross_entropy(model(x), y);
      } else {
        loss = mse_loss(model(x), y);
      }
      optimizer.step(tape.backward(loss));
      return loss;
    });
    Bits seen;
    for (int step = 0; step < 3; ++step) {
      const auto [x, y] = make_batch(dev);
      dev.reset_peak_memory();
      const MemoryStats before = dev.memory();
      add_bits(seen, train(x, y));
      if (!captured) plain_peak = dev.memory().peak_bytes - before.used_bytes;
      if (captured && step > (is_checked ? 1 : 0)) {
        EXPECT_EQ(dev.memory().system_allocations, before.system_allocations);
      }
    }
    train.expect(1, 2);
    const CaptureStats stats = train.stats();
    EXPECT_LE(stats.planned_bytes, stats.live_bytes * 115 / 100);
    if (captured && threads == 1) {
      EXPECT_LE(stats.planned_bytes, plain_peak);
      testing::Test::RecordProperty("planned_bytes", std::to_string(stats.planned_bytes));
      testing::Test::RecordProperty("live_bytes", std::to_string(stats.live_bytes));
      testing::Test::RecordProperty("plain_peak_bytes", std::to_string(plain_peak));
    }

    model.eval();
    const Either infer(captured, [&](const auto& x) { return model(x); });
    for (int step = 0; step < 2; ++step) add_bits(seen, infer(make_batch(dev).first));
    infer.expect(1, 1);
    add_state(seen, model);
    if (!captured) wanted = seen;
    EXPECT_TRUE(seen == wanted);
  }
}

template <class Input, Index Labels>
void check_classifier(const auto& description) {
  check_workload(description,
                 [](const Cpu& dev) { return std::pair(randn<Input>(dev), randint<Shape<Labels>>(dev, 0, 10)); });
}

template <class Input, class Output>
void check_regressor(const auto& description) {
  check_workload(description, [](const Cpu& dev) { return std::pair(randn<Input>(dev), randn<Output>(dev)); });
}

TEST(Workload, Tiny) { check_regressor<Shape<32, 16>, Shape<32, 4>>(bench::Mlp<16, 64, 64, 4>{}); }
TEST(Workload, Mlp) { check_classifier<Shape<128, 784>, 128>(bench::Mlp<784, 512, 256, 10>{}); }
TEST(Workload, Cnn) { check_classifier<Shape<64, 1, 28, 28>, 64>(bench::Cnn{}); }
TEST(Workload, ResNet20) { check_classifier<Shape<64, 3, 32, 32>, 64>(bench::ResNet20{}); }
TEST(Workload, UNet) { check_regressor<Shape<8, 3, 64, 64>, Shape<8, 3, 64, 64>>(bench::UNet{}); }
TEST(Workload, Lstm) { check_classifier<Shape<32, 64, 32>, 32>(bench::LastStepLstm{}); }

TEST(Workload, Gpt) {
  check_workload(bench::Gpt<65, 64, 128, 4, 4>{}, [](const Cpu& dev) {
    return std::pair(randint<Shape<12, 64>>(dev, 0, 65), randint<Shape<12 * 64>>(dev, 0, 65));
  });
}

// A function of square matrices that its seed decides. Each op takes earlier values, so many are shared and some dead.
class RandomGraph {
 public:
  RandomGraph(unsigned seed, Index side) : random_(seed), side_(side) {}

  std::vector<Floats> operator()(std::vector<Floats> values, const std::vector<Floats>& weights) {
    values_ = std::move(values);
    const std::size_t writable = values_.size();
    for (int i = pick(8); i > 0; --i) pick(2) == 0 ? write(any()) : values_.push_back(compute());
    std::vector<Floats> results{any()};

    // Tensors that the tape may save are not written while it lives.
    Tape tape;
    values_.insert(values_.end(), weights.begin(), weights.end());
    for (int i = 4 + pick(16); i > 0; --i) values_.push_back(compute());
    const Floats loss = mean(values_.back() * any() + weights[0] + weights[1]);
    const Gradients gradients = tape.backward(loss);
    for (const Floats& weight : weights) weight -= 0.1 * tanh(gradients[weight]);

    for (int i = pick(6); i > 0; --i) pick(2) == 0 ? write(values_[index(writable)]) : values_.push_back(compute());
    results.insert(results.end(), {loss, any(), values_.back()});
    values_.clear();
    return results;
  }

 private:
  std::size_t index(std::size_t count) { return random_() % count; }
  int pick(Index count) { return static_cast<int>(index(static_cast<std::size_t>(count))); }
  Floats any() {
    return values_[values_.size() - 1 -
                   index(pick(2) == 0 ? std::min<std::size_t>(2, values_.size()) : values_.size())];
  }

  Floats compute() {
    const Floats a = any();
    const Floats b = any();
    const Index at = pick(side_);
    const int axis = pick(2);
    switch (pick(20)) {
      case 0: return a + b;
      case 1: return tanh(a * b);
      case 2: return relu(a);
      case 3: return sigmoid(a) * 2 - b;
      case 4: return tanh(matmul(a, b));
      case 5: return gelu(linear(a, b, select(any(), axis, at))) * 0.1;
      case 6: return transpose(a, 0, 1);
      case 7: return a - unsqueeze(select(b, axis, at), axis);
      case 8: return a * 0.5 + mean(b, axis, true);
      case 9: return softmax(a, axis);
      case 10: return where(a > b, a, b * 0.25);
      case 11: return cat(std::vector<Floats>{slice(a, axis, at, side_), slice(b, axis, 0, at)}, axis);
      case 12: return dropout(a, 0.25, true) + randn_like(b);
      case 13: return index_select(a, axis, argmax(b, axis));
      case 14: return layer_norm(a, {side_}, select(b, 0, at), select(b, 1, at));
      case 15: return reshape(reshape(a, {-1}), a.shape());
      case 16: return cast<float>(cast<double>(a) * 0.75);
      case 17: return cumsum(a, axis) * 0.05;
      case 18: return a * ones_like(b) + zeros_like(a);
      default: {
        const Floats filter = reshape(slice(slice(b, 0, 0, 3), 1, 0, 3), {1, 1, 3, 3});
        return tanh(reshape(conv2d(reshape(a, {1, 1, side_, side_}), filter, {}, {.padding = 1}), a.shape()));
      }
    }
  }

  void write(Floats target) {
    const Floats source = any();
    const Index at = 1 + pick(side_ - 1);
    switch (pick(5)) {
      case 0: target += source; break;
      case 1: target *= 0.5; break;
      case 2: assign(target, source); break;
      case 3: assign(select(target, pick(2), at), 1.5); break;
      default: slice(target, 0, at, side_) -= slice(source, 0, 0, side_ - at);
    }
  }

  std::mt19937 random_;
  Index side_;
  std::vector<Floats> values_;
};

Bits run_random_graph(unsigned seed, bool captured, const Cpu& dev) {
  constexpr Index sides[] = {3, 8, 17, 33, 70, 150};
  const Index side = sides[seed % std::size(sides)];
  const auto fresh = [&] { return Floats(randn(dev, {side, side})); };
  dev.manual_seed(seed);
  const std::vector<Floats> weights{fresh(), fresh()};
  nn::unfreeze(weights);
  const Floats state = fresh();
  const Either step(captured,
                    [&](const Floats& a, const Floats& b) { return RandomGraph(seed, side)({state, a, b}, weights); });

  std::vector<Floats> kept;
  for (int call = 0; call < 3; ++call) {
    const Floats a = fresh();
    const Floats b = seed % 5 == 0   ? a
                     : seed % 5 == 1 ? Floats(transpose(a, 0, 1))
                     : seed % 5 == 2 ? scattered(fresh())
                                     : fresh();
    const std::vector<Floats> results = step(a, b);
    kept.insert(kept.end(), results.begin(), results.end());
    kept.insert(kept.end(), {a, b});
  }
  kept.insert(kept.end(), {state, weights[0], weights[1]});
  if (captured) {
    EXPECT_GE(step.stats().replays, 1);
  }
  Bits seen;
  for (const Floats& x : kept) add_bits(seen, x);
  return seen;
}

TEST(RandomGraphs, GiveTheSameBitsCapturedAndPlain) {
  const Cpu devices[] = {open(1), open(2), open(7)};
  for (unsigned seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    const Bits wanted = run_random_graph(seed, false, devices[0]);
    const ForcedGates gates(seed % 4 == 0 ? detail::Forced::parallel : detail::Forced::no);
    for (const Cpu& dev : devices) {
      is_checked = (&dev - devices + seed) % 2 == 0;
      ASSERT_TRUE(run_random_graph(seed, true, dev) == wanted) << dev.threads() << " threads";
    }
  }
}

}}  // namespace weft::test
