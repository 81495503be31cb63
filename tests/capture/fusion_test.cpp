// Each pass of a captured step must do its job, and leave every bit as the plain step has it.
#include <bit>
#include <cfenv>
#include <functional>
#include <random>

#include "support.hpp"
#include "weft/weft.hpp"

namespace {

using namespace weft;
using namespace weft::test;
using detail::Forced;

using Tensors = std::vector<Floats>;
using Function = std::function<Tensors(const Tensors&)>;
using Bits = std::vector<std::uint32_t>;

void append_bits(Bits& bits, const Tensors& tensors) {
  for (const Floats& tensor : tensors) {
    for (const float value : tensor.to_vector()) bits.push_back(std::bit_cast<std::uint32_t>(value));
  }
}

// `make` gives the function, which may hold weights of its own.
struct Case {
  std::vector<Extents> inputs;
  std::function<Function(const Cpu&)> make;
};

// The results and the inputs after each of three calls. The first records, and the others replay.
Bits bits_of(const Case& each, const CpuOptions& options, CaptureStats* stats = nullptr) {
  const Cpu dev(options);
  const Function plain = each.make(dev);
  const auto replayed = capture(plain);
  Bits bits;
  for (int call = 0; call < 3; ++call) {
    Tensors inputs;
    for (const Extents& extents : each.inputs) inputs.push_back(normal<float>(dev, extents));
    append_bits(bits, stats != nullptr ? replayed(inputs) : plain(inputs));
    append_bits(bits, inputs);
  }
  if (stats != nullptr) *stats = replayed.stats();
  return bits;
}

// Returns the launches of a replay.
Index expect_plain_bits(const Case& each) {
  const Bits plain = bits_of(each, {.threads = 1});
  CaptureStats stats;
  for (const int threads : {1, 2, 7}) {
    const ForcedGates gates(threads == 1 ? Forced::no : Forced::parallel);
    for (const detail::CapEntry& cap : detail::cap_table) cap.set(threads == 7 ? 37 : 0);
    EXPECT_TRUE(bits_of(each, {.threads = threads}, &stats) == plain) << threads << " threads";
    EXPECT_EQ(stats.replays, 2);
  }
  return stats.launches;
}

Index expect_plain_bits(const std::vector<Extents>& inputs, const Function& function) {
  return expect_plain_bits({inputs, [&](const Cpu& /*dev*/) { return function; }});
}

// An input that was made as [N, H, W, C], which is how a convolution leaves its result.
Floats image(const Floats& x) { return permute(x, {0, 3, 1, 2}); }

TEST(Fusion, RunsAChainOfElementwiseOpsInOnePass) {
  const auto chain = [](const Tensors& x) -> Tensors { return {tanh(x[0] * x[1] + x[2] * 2) * sigmoid(x[0]) - x[3]}; };
  EXPECT_EQ(expect_plain_bits({{131, 77}, {131, 77}, {131, 77}, {77}}, chain), 1);
}

TEST(Fusion, KeepsOneBufferForAChain) {
  const Cpu dev;
  const auto step = capture([](const Floats& x) { return sum(exp(sin(x * 2) + 1) / 3); });
  const Floats x = normal<float>(dev, {1 << 16});
  EXPECT_EQ(step(x).item(), step(x).item());
  EXPECT_LT(step.stats().planned_bytes, 5U << 16);
}

TEST(Fusion, FollowsAMatrixProduct) {
  const auto layer = [](const Tensors& x) -> Tensors { return {gelu(linear(x[0], x[1], x[2])) + x[3]}; };
  for (const auto [m, n, k] :
       {std::array<Index, 3>{1, 40, 33}, {7, 1, 5}, {50, 67, 19}, {301, 260, 9}, {100, 700, 3}, {9, 10, 2100}})
    EXPECT_EQ(expect_plain_bits({{m, k}, {n, k}, {n}, {m, n}}, layer), 1) << m;
  const auto batched = [](const Tensors& x) -> Tensors { return {relu(matmul(x[0], x[1])) * 3}; };
  EXPECT_EQ(expect_plain_bits({{3, 21, 8}, {3, 8, 1}}, batched), 1);
  EXPECT_EQ(expect_plain_bits({{3, 21, 8}, {3, 8, 35}}, batched), 1);
}

TEST(Fusion, FollowsAConvolution) {
  for (const auto [in, out, height, width, stride] :
       {std::array<Index, 5>{3, 5, 9, 8, 2}, {33, 70, 13, 11, 1}, {32, 32, 3, 421, 1}, {16, 2, 6, 7, 1}}) {
    const auto layer = [step = stride](const Tensors& x) -> Tensors {
      const Floats y = relu(conv2d(image(x[0]), x[1], {.stride = step, .padding = 1})) * 2;
      return {tanh(conv_transpose2d(y, x[1], {.stride = step})) + 1};
    };
    EXPECT_EQ(expect_plain_bits({{2, height, width, in}, {out, in, 3, 3}}, layer), 2) << in;
  }
}

TEST(Fusion, EndsAConvolutionWithANormAndBounds) {
  for (const auto [channels, groups, taps, stride, padding] : {std::array<Index, 5>{24, 1, 1, 1, 0},
                                                               {200, 1, 1, 2, 0},
                                                               {48, 2, 3, 1, 0},
                                                               {32, 1, 3, 1, 1},
                                                               {144, 144, 3, 1, 1},
                                                               {32, 32, 5, 2, 2},
                                                               {16, 16, 7, 1, 3},
                                                               {40, 40, 2, 1, 1}}) {
    const ConvOptions options{.stride = stride, .padding = padding, .groups = groups};
    const auto layers = [&](const Tensors& x) -> Tensors {
      const auto convolved = [&] { return conv2d(image(x[0]), x[1], x[2], options); };
      const auto normed = [&](const Floats& y) { return batch_norm(y, x[2], x[3], x[4], x[2]); };
      const Floats kept = convolved();
      return {tanh(hardtanh(normed(convolved()), -1, 2)),
              relu(convolved()) + 1,
              normed(clamp(convolved(), 0, 6)) * 2,
              relu(normed(kept)),
              kept,
              silu(batch_norm(convolved(), x[2], x[3])),
              normed(-image(x[0]))};
    };
    const Extents each{channels};
    EXPECT_EQ(
        expect_plain_bits({{2, 9, 17, channels}, {channels, channels / groups, taps, taps}, each, each, each}, layers),
        7)
        << channels;
  }
}

TEST(Fusion, FollowsNormsPoolingAndInterpolation) {
  const auto block = [](const Tensors& x) -> Tensors {
    const Floats y = relu(batch_norm(image(x[0]), {}, {}, x[1], x[1], {.training = true}) + image(x[0]));
    const Floats z = silu(interpolate(tanh(avg_pool2d(-max_pool2d(y, 2), 2)), {.scale_factor = 3}));
    return {exp(layer_norm(permute(z, {0, 2, 3, 1}), {19}, x[1]))};
  };
  EXPECT_EQ(expect_plain_bits({{3, 21, 18, 19}, {19}}, block), 5);
}

TEST(Fusion, LeavesAloneWhatIsNotInStep) {
  const std::vector<Extents> squares{{96, 96}, {96, 96}};
  EXPECT_EQ(expect_plain_bits(squares,
                              [](const Tensors& x) -> Tensors {
                                Floats target = x[0];
                                target += matmul(x[0], x[1]);
                                return {};
                              }),
            2);
  EXPECT_EQ(expect_plain_bits(squares,
                              [](const Tensors& x) -> Tensors {
                                const Floats y = matmul(x[0], x[1]);
                                return {y + transpose(y, 0, 1)};
                              }),
            2);
  EXPECT_EQ(expect_plain_bits(squares,
                              [](const Tensors& x) -> Tensors {
                                const Floats y = exp(x[0]);
                                return {y * select(y, 0, 95)};
                              }),
            2);
}

// Square values, so that any op fits any of them. The gradients bring in each op's backward kernels.
Tensors random_step(unsigned seed, const Tensors& inputs) {
  std::mt19937 engine(seed);
  Tensors pool = inputs;
  const auto pick = [&] { return pool[pool.size() - 1 - engine() % std::min<std::size_t>(pool.size(), 4)]; };
  const Index side = inputs[0].size(0);
  const auto grow = [&](bool writes) {
    const Floats a = pick();
    Floats b = pick();
    const Floats planes = image(reshape(a, {1, side / 4, 4, side}));
    const auto flat = [&](const Floats& x) -> Floats { return reshape(permute(x, {0, 2, 3, 1}), {side, side}); };
    switch (engine() % (writes ? 13 : 11)) {
      case 0: return pool.push_back(a + b);
      case 1: return pool.push_back(tanh(a * b));
      case 2: return pool.push_back(relu(a - select(b, 0, 1)));
      case 3: return pool.push_back(where(a > b, a, sin(b)));
      case 4: return pool.push_back(tanh(matmul(a, b)));
      case 5: return pool.push_back(transpose(a, 0, 1));
      case 6: return pool.push_back(layer_norm(a, {side}));
      case 7: return pool.push_back(flat(batch_norm(planes, {}, {}, {}, {}, {.training = true})));
      case 8: return pool.push_back(flat(max_pool2d(planes, 3, {.stride = 1, .padding = 1})));
      case 9: return pool.push_back(flat(conv2d(planes, reshape(b, {side, side, 1, 1}))) / 8);
      case 10: return pool.push_back(gelu(a) * sigmoid(a));
      case 11: b *= tanh(a); return;
      default: Floats rows = narrow(b, 0, 1, side - 1); rows += sin(narrow(a, 0, 0, side - 1));
    }
  };
  for (int i = 0; i < 10; ++i) grow(true);
  const Tensors leaves{clone(pick()), clone(pick())};
  pool.insert(pool.end(), leaves.begin(), leaves.end());
  Tape tape;
  tape.watch(leaves);
  for (int i = 0; i < 10; ++i) grow(false);
  const Gradients gradients = tape.backward(sum(pool.back() * leaves[0] + pick() * leaves[1]));
  return {pick(), gradients[leaves[0]], gradients[leaves[1]]};
}

TEST(Fusion, KeepsTheBitsOfRandomGraphs) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    const Index side = seed % 2 == 0 ? 12 : 68;
    expect_plain_bits({{side, side}, {side, side}}, [&](const Tensors& x) { return random_step(seed, x); });
  }
}

TEST(WeightPacking, LastsUntilTheWeightsChange) {
  const Cpu dev;
  auto linear = build(dev, nn::Linear(50, 70));
  auto wide = build(dev, nn::Conv2d(32, 40, 3));
  auto depthwise = build(dev, nn::Conv2d(40, 40, 3, {.groups = 40}));
  auto few = build(dev, nn::Conv2d(32, 2, 3));
  auto gru = build(dev, nn::GRU(50, 20));
  const Function plain = [&](const Tensors& x) -> Tensors {
    return {linear(x[0]), depthwise(wide(x[1])), few(x[1]), gru(x[0]).output};
  };
  const auto replayed = capture(plain);
  for (const Index size : {5, 20, 5, 20, 5, 20}) {
    const Tensors inputs{normal<float>(dev, {size / 5, 6, 50}), normal<float>(dev, {1, 32, size, size})};
    Bits got;
    Bits wanted;
    append_bits(got, replayed(inputs));
    append_bits(wanted, plain(inputs));
    EXPECT_TRUE(got == wanted);
    const auto shrink = [](const auto& /*key*/, auto& parameter) { parameter *= 0.9; };
    if (size == 20) {
      for_each_parameter(linear, shrink);
      for_each_parameter(wide, shrink);
      for_each_parameter(depthwise, shrink);
      for_each_parameter(few, shrink);
      for_each_parameter(gru, shrink);
    }
  }
  EXPECT_EQ(replayed.stats().recordings, 2);
}

TEST(WeightPacking, HappensOnceBetweenWrites) {
  const auto unrolled = [](const Cpu& dev) -> Function {
    return [weight = normal<float>(dev, {45, 45})](const Tensors& x) mutable -> Tensors {
      Floats h = x[0];
      for (int i = 0; i < 6; ++i) {
        if (i == 3) weight *= 0.5;
        h = tanh(linear(h, weight));
      }
      return {h};
    };
  };
  EXPECT_EQ(expect_plain_bits({{{9, 45}}, unrolled}), 6 + 1 + 2);
}

// Runs the tasks one at a time and the last first, in another rounding mode than the caller's.
struct AwkwardPool final : Executor {
  int regions = 0;

  int threads() const override { return 3; }

  void run(int count, Task task) override {
    ++regions;
    std::fesetround(FE_UPWARD);
    while (count-- > 0) task(count);
    std::fesetround(FE_TONEAREST);
  }
};

TEST(Crew, BorrowsThePoolOnceAReplay) {
  const Function deep = [](const Tensors& x) -> Tensors {
    Floats y = x[0];
    for (int i = 0; i < 4; ++i) y = softmax(matmul(y, x[0]), 1) - mean(y);
    return {y};
  };
  const Case each{{{160, 160}}, [&](const Cpu& /*dev*/) { return deep; }};
  AwkwardPool pool;
  const Bits plain = bits_of(each, {.executor = &pool});
  const int plain_regions = std::exchange(pool.regions, 0) / 3;
  CaptureStats stats;
  EXPECT_TRUE(bits_of(each, {.executor = &pool}, &stats) == plain);
  EXPECT_GE(plain_regions, 8);
  EXPECT_LE(pool.regions, plain_regions + 2 + 2);  // the recording, the replays, and their random inputs
  expect_plain_bits(each);
}

}  // namespace
