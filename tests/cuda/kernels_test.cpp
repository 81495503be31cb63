// Weft's own kernels against the CPU's, on shapes and layouts that take each launch plan.
#include "cuda/probe.hpp"
#include "functors.hpp"

namespace weft::test { namespace {

template <class P>
using ElementIn = typename std::remove_reference_t<P>::Element;

// Empty, ragged, whole vectors, a long tail after whole vectors, and more than one block.
const Extents matrices[] = {{0, 8}, {3, 0}, {1, 1}, {7, 3}, {5, 16}, {33, 70}, {40, 72}, {1, 65541}};

TEST(CudaKernels, Elementwise) {
  expect_as_on_cpu<float, double, bfloat16, float16>([](auto& p) {
    for (const Extents& extents : matrices) {
      for (int round = 0; round < (extents[1] > 100 ? 1 : 6); ++round) {
        p.about(extents, round);
        const auto x = round == 0 ? p.dense(extents) : p.in_any_layout(extents);
        const auto y =
            round == 0 ? p.dense(extents) : p.in_any_layout({p.pick({1, extents[0]}), p.pick({1, extents[1]})});
        p.keep(x * y + 0.1);
        p.keep(x < y);
        p.keep(where(y > 0, x, 3));
        p.differentiate([](const auto& a) { return gelu(a, Approximate::tanh); }, x);
        p.differentiate([](const auto& a, const auto& b) { return maximum(a, b); }, x, p.in_any_layout(extents));
      }
    }
  });
}

// Keeps F's value and each gradient that it has a formula for. The ops around them are the CPU's own.
template <class F, class T, class D>
void keep_formulas(Probe<T, D>& p, const std::vector<Tensor<AnyShape, T, D>>& operands) {
  namespace kernels = detail::kernels;
  if constexpr (!kernels::has_condition<F>) {
    detail::MapInputs<T> inputs;
    for (int i = 0; i < kernels::most_map_inputs; ++i) inputs.nodes[i] = detail::node_of(operands[i]);
    for (int operand = -1; operand < kernels::arity<F>; ++operand) {
      if (operand >= 0 && (F::reads[operand] & (kernels::passes_through | kernels::no_gradient)) != 0) continue;
      p.about(F::name, operand);
      using Out = kernels::MapResult<F, T>;
      Extents extents;
      for (int i = 0; i < kernels::most_map_inputs; ++i)
        extents = detail::broadcast_rule(extents, operands[i].shape()).extents;
      detail::Handle out = detail::allocate_broadcast(F::name, inputs.nodes, extents, sizeof(Out));
      p.keep(detail::from_handle<Out, D>(detail::launch_map<F, T, D>(F::name, inputs, std::move(out), operand)));
    }
  }
}

TEST(CudaKernels, EveryFunctor) {
  expect_as_on_cpu<float>([](auto& p) {
    std::vector<decltype(p.dense({}))> operands;
    for (int i = 0; i < detail::kernels::most_map_inputs; ++i) {
      const auto x = p.dense({600});
      operands.push_back(where(x > 3.5, trunc(p.dense({600}) / 2) / 0, where(x < -3, trunc(p.dense({600})), x)));
    }
#define WEFT_ROW(F) keep_formulas<detail::kernels::F>(p, operands);
    WEFT_FUNCTORS(WEFT_ROW)
  });
}

TEST(CudaKernels, IntegersWrapAsTheirOwnType) {
  expect_as_on_cpu<std::int64_t, std::int32_t, std::uint8_t>([](auto& p) {
    const auto x = p.in_any_layout({9, 40});
    const auto y = p.dense({40});
    p.keep(x * x * x * x * x * y - 7);
    p.keep(floor_divide(x, where(y == 0, 1, y)));
    p.keep(amax(x, 0));
    p.keep(argmin(x, 1));
    p.keep(argsort(x));
    p.keep(cumsum(x, 1));
    p.keep(sum(p.dense({40000})));
    p.keep(any(p.dense({3, 40000}) == 100, 1));
    p.keep(index_select(x > 5, 0, randint(p.device, 0, 9, {4})));
    p.keep(scatter_add(x, 0, randint(p.device, 0, 9, {9, 40}), x));
  });
}

TEST(CudaKernels, CopiesAndConversions) {
  expect_as_on_cpu<float, double, bfloat16, std::uint8_t>([](auto& p) {
    for (const Extents& extents : matrices) {
      p.about(extents);
      for (const auto& x : {p.dense(extents), p.shifted(extents), p.transposed(extents, 0, 1)}) {
        const auto into = [&](auto type) {
          auto target = zeros<decltype(type)>(p.device, extents);
          detail::copy_elements("copy", target, x);
          p.keep(target, 0);
        };
        into(ElementIn<decltype(p)>{});
        into(float{});
        if (extents[1] > 100) break;
        into(float16{});
        into(std::int32_t{});
        into(bool{});
      }
    }
    p.about("batches of transposes, and parts side by side");
    p.keep(contiguous(p.channels_last({3, 40, 5, 9})), 0);
    p.keep(contiguous(expand(p.dense({9, 1}), {9, 48})), 0);
    for (const Index width : {3, 16}) p.keep(cat<1>(p.dense({50, width}), p.dense({50, 32}), p.dense({50, 16})), 0);
  });
}

TEST(CudaKernels, RandomNumbersAndProgressions) {
  expect_as_on_cpu<float, double>([](auto& p) {
    using T = ElementIn<decltype(p)>;
    for (const Index count : {0, 1, 6, 4099}) {
      p.keep(rand<T>(p.device, {count}), 0);
      p.keep(randn<T>(p.device, {count}));
      p.keep(bernoulli(rand<T>(p.device, {count})));
      p.keep(linspace<T>(p.device, -1, 0.3, count), 0);
    }
    for (const Index categories : {3, 100, 5000}) {
      const auto weights = rand<T>(p.device, {3, categories}) + 0.01;
      p.keep(multinomial(weights, 300, {.replacement = true}));
      p.keep(multinomial(weights, 3));
    }
    p.keep(pad(p.dense({2, 3, 300}), {7, 200}, {.mode = PadMode::reflect}), 0);
  });
}

TEST(CudaKernels, Reductions) {
  expect_as_on_cpu<float, double, bfloat16>([](auto& p) {
    for (const Extents& extents :
         {Extents{3, 0, 8}, {2, 3, 5}, {6, 40, 16}, {1, 4100, 8}, {2, 1, 40000}, {700, 3, 33}}) {
      for (const Extents& axes : {Extents{0}, {1}, {2}, {0, 1}, {0, 2}, {0, 1, 2}}) {
        p.about(extents, axes);
        const auto x = detail::product(extents) > 30000 ? p.dense(extents) : p.in_any_layout(extents);
        p.keep(mean(x, axes));
        if (x.numel() == 0 || detail::is_half<ElementIn<decltype(p)>>) continue;
        p.keep(var(x, axes));
        p.keep(amax(x, axes));
        if (axes.size() == 1) p.keep(argmax(x, axes[0]));
      }
    }
    p.keep(sum(expand(p.dense({1, 24}), {3000, 24}), 0));
    for (const Index width : {7, 12}) p.keep(prod(p.dense({5, width}), 1));
  });
}

TEST(CudaKernels, ReduceAndReorderBytes) {
  expect_as_on_cpu<float>([](auto& p) {
    const auto bytes = cast<std::uint8_t>(abs(p.dense({40, 333})) * 50);
    for (const Index axis : {0, 1}) {
      p.keep(sum(bytes, axis), 0);
      p.keep(sum(bytes > 50, axis), 0);
      p.keep(prod(narrow(bytes, axis, 0, 5), axis), 0);
      p.keep(cumsum(bytes, axis), 0);
      p.keep(flip(bytes, axis), 0);
      p.keep(roll(bytes, 7, axis), 0);
    }
  });
}

TEST(CudaKernels, LongSumsAreAccurate) {
  const Cuda device;
  const auto tenths = expand(full(device, {1, 4}, 0.1F), {1'000'000, 4});
  EXPECT_THAT(values(mean(tenths, 0)), testing::Each(testing::DoubleNear(0.1F, 1e-7)));
  EXPECT_EQ(sum(ones<float16>(device, {4096})).item(), 4096);
}

TEST(CudaKernels, SoftmaxAndRunningSums) {
  expect_as_on_cpu<float, double, bfloat16>([](auto& p) {
    for (const Extents& extents :
         {Extents{0, 4, 1}, {300, 2, 1}, {37, 50, 1}, {9, 1024, 1}, {2, 9001, 1}, {3, 70, 9}}) {
      p.about(extents);
      p.differentiate([](const auto& x) { return softmax(x, 1); }, p.dense(extents));
      p.differentiate([](const auto& x) { return log_softmax(x, 1); }, p.shifted(extents));
      p.differentiate([](const auto& x) { return cumsum(x, 1); }, p.dense(extents));
    }
    p.about("masked elements, a masked row, and NaN");
    const auto x = p.dense({3, 600});
    const auto masked = where(x > -3.9, -INFINITY, x);
    p.keep(softmax(cat<0>(masked, masked - INFINITY, x / 0 * 0), 1));
    p.about("stretches of stretches");
    p.keep(cumsum(p.dense({1100, 2}), 0));
  });
}

TEST(CudaKernels, CrossEntropy) {
  expect_as_on_cpu<float, double, bfloat16>([](auto& p) {
    for (const Extents& extents : {Extents{0, 5}, {128, 10}, {1500, 3}, {50, 264}, {3, 5001}}) {
      const auto targets = randint(p.device, 0, extents[1], {extents[0]});
      const auto weights = abs(p.dense({extents[1]})) + 1;
      for (const Reduction reduction : {Reduction::mean, Reduction::none}) {
        p.about(extents, reduction == Reduction::mean);
        const CrossEntropyOptions options{.ignore_index = 1, .reduction = reduction, .label_smoothing = 0.2};
        p.differentiate([&](const auto& x) { return cross_entropy(x, targets, {.reduction = reduction}); },
                        p.dense(extents));
        p.differentiate([&](const auto& x) { return cross_entropy(x, targets, weights, options); }, p.dense(extents));
      }
      p.differentiate([&](const auto& x) { return nll_loss(x, targets, weights); }, p.shifted(extents));
    }
  });
}

TEST(CudaKernels, RowNorms) {
  expect_as_on_cpu<float, double, bfloat16>([](auto& p) {
    for (const Extents& extents : {Extents{0, 8}, {3, 5}, {300, 264}, {2100, 7}, {2, 9000}}) {
      p.about(extents);
      const Index width = extents[1];
      p.differentiate([&](const auto& x, const auto& w, const auto& b) { return layer_norm(x, {width}, w, b); },
                      p.dense(extents), p.dense({width}), p.dense({width}));
      if (extents[0] < 100) p.differentiate([&](const auto& x) { return rms_norm(x, {width}); }, p.shifted(extents));
    }
  });
}

TEST(CudaKernels, ChannelNorms) {
  expect_as_on_cpu<float, double, bfloat16>([](auto& p) {
    using W = detail::Wide<ElementIn<decltype(p)>>;
    for (const Extents& extents : {Extents{3, 6, 2, 5}, {2, 16, 50, 45}, {2, 264, 12, 11}, {3, 2, 60, 70}}) {
      const Index channels = extents[1];
      const auto mean = zeros<W>(p.device, {channels});
      const auto variance = ones<W>(p.device, {channels});
      for (int kind = 0; kind < 4; ++kind) {
        p.about(extents, kind);
        const auto norm = [&](const auto& x, const auto& w, const auto& b) {
          if (kind < 2) return batch_norm(x, mean, variance, w, b, {.training = kind == 0});
          return kind == 2 ? instance_norm(x, mean, variance, w, b) : group_norm(x, 2, w, b);
        };
        p.differentiate(norm, p.channels_last(extents), p.dense({channels}), p.dense({channels}));
        p.keep(mean);
        p.keep(variance);
      }
    }
  });
}

TEST(CudaKernels, ALargeMeanCostsANormNoDigits) {
  expect_as_on_cpu<float>([](auto& p) {
    const auto x = p.channels_last({2, 4, 90, 90}) + 10000;
    const float last_place = 1.0F / 1024;
    p.keep(group_norm(x, 2), last_place);
    p.keep(layer_norm(x, {90, 90}), last_place);
  });
}

TEST(CudaKernels, Pooling) {
  expect_as_on_cpu<float, double, bfloat16>([](auto& p) {
    for (const Extents& extents : {Extents{0, 8, 20, 20}, {2, 3, 21, 19}, {2, 8, 18, 23}}) {
      p.about(extents);
      const auto x = p.channels_last(extents);
      p.differentiate([](const auto& a) { return max_pool2d(a, 3, {.stride = 2, .padding = 1}); }, x);
      p.differentiate([](const auto& a) { return max_pool2d(a, {2, 5}, {.dilation = 2, .ceil_mode = true}); }, x);
      p.differentiate([](const auto& a) { return max_pool2d(a, 17, {.stride = 1}); }, x);
      p.differentiate([](const auto& a) { return avg_pool2d(a, 3, {.stride = 2, .padding = 1, .ceil_mode = true}); },
                      x);
      for (const Index size : {1, 5, 25})
        p.differentiate([&](const auto& a) { return adaptive_avg_pool2d(a, size); }, x);
    }
    p.differentiate([](const auto& a) { return max_pool3d(a, 2, {.stride = 1}); }, p.channels_last({2, 8, 4, 3, 5}));
  });
}

TEST(CudaKernels, TheSecondDerivativeOfMaxPooling) {
  expect_as_on_cpu<float>([](auto& p) {
    const auto slope = [](const auto& x) {
      Tape inner;
      inner.watch(x);
      return inner.backward(sum(square(max_pool2d(x, 3, {.stride = 2}))))[x];
    };
    for (const Index channels : {3, 8}) p.differentiate(slope, p.channels_last({2, channels, 9, 9}));
  });
}

TEST(CudaKernels, Interpolation) {
  using enum Interpolation;
  expect_as_on_cpu<float, double>([](auto& p) {
    for (const Interpolation mode : {nearest, nearest_exact, bilinear, bicubic}) {
      for (const Extents& size : {Extents{14, 20}, {3, 4}, {7, 33}, {1, 10}}) {
        p.about(static_cast<int>(mode), size);
        const bool corners = (mode == bilinear || mode == bicubic) && p.pick({0, 1}) == 1;
        p.differentiate(
            [&](const auto& x) { return interpolate(x, {.size = size, .mode = mode, .align_corners = corners}); },
            p.channels_last({2, p.pick({3, 8}), 7, 10}));
      }
    }
    p.differentiate([](const auto& x) { return interpolate(x, {.scale_factor = 1.6, .mode = trilinear}); },
                    p.dense({1, 4, 3, 4, 5}));
  });
}

TEST(CudaKernels, IndexingAndSorting) {
  expect_as_on_cpu<float, double, bfloat16>([](auto& p) {
    for (const Extents& extents : {Extents{5, 0}, {5, 3}, {300, 40}, {2, 600}}) {
      p.about(extents);
      const auto ids = randint(p.device, 0, extents[0], {2, 70});
      p.differentiate([&](const auto& w) { return embedding(ids, w, {.padding_idx = 1}); }, p.dense(extents));
      if (extents[1] == 0) continue;
      for (const Index axis : {0, 1}) {
        const auto index = randint(p.device, 0, extents[axis], extents);
        p.differentiate([&](const auto& x) { return gather(x, axis, index); }, p.in_any_layout(extents));
        p.keep(scatter(p.in_any_layout(extents), axis, index, p.in_any_layout(extents)), 0);
        p.keep(argsort(p.in_any_layout(extents), axis, {.descending = axis == 0}));
        p.keep(topk(p.dense(extents), 2, axis).indices);
      }
    }
  });
}

TEST(CudaKernels, ADeterministicScatterAddsInTheCpusOrder) {
  const auto on = [](const auto& device) {
    const auto index = randint(device, 0, 3, {5000});
    return values(index_add(zeros(device, {2, 3, 4}), 1, index, rand(device, {2, 5000, 4})));
  };
  EXPECT_EQ(on(Cuda({.seed = 1, .deterministic = true})), on(Cpu({.seed = 1})));
}

TEST(CudaKernels, Optimizers) {
  expect_as_on_cpu<float, double>([](auto& p) {
    const auto train = [&](auto make) {
      std::vector<decltype(p.dense({}))> parameters;
      for (int i = 0; i < 35; ++i)
        parameters.push_back(i == 1 ? p.shifted({1500}) : p.dense({p.pick({0, 1, 7, 64, 2051})}));
      auto optimizer = make(parameters);
      for (int step = 0; step < 3; ++step) {
        Tape tape;
        for (const auto& each : parameters) tape.watch(each);
        const auto all = cat(parameters, 0);
        optimizer.step(tape.backward(sum(all * p.dense(all.shape()))));
      }
      p.keep(cat(parameters, 0));
    };
    train([](auto& all) { return optim::SGD(all, {.lr = 0.1, .momentum = 0.9, .dampening = 0.5}); });
    train([](auto& all) { return optim::AdamW(all, {.lr = 0.1, .amsgrad = true}); });
    if constexpr (std::is_same_v<ElementIn<decltype(p)>, float>) {
      train([](auto& all) { return optim::RMSprop(all, {.momentum = 0.5, .centered = true}); });
      train([](auto& all) { return optim::Adagrad(all, {.lr_decay = 0.1}); });
    }
  });
}

TEST(CudaKernels, BadValuesAreReportedAtTheNextRead) {
  const Cuda device;
  const auto table = ones(device, {4, 8});
  const auto places = arange(device, 1, 5);
  EXPECT_FAILS("index 4 is out of range", values(embedding(places, table)));
  EXPECT_FAILS("index 4 is out of range", values(embedding(places, ones(device, {4, 0}))); device.synchronize());
  EXPECT_FAILS("index -1 is out of range", values(index_add(table, 0, places - 2, table)));
  EXPECT_FAILS("index 4 is out of range", values(scatter(table, 0, reshape(places, {4, 1}), 2)));
  EXPECT_FAILS("index 8 is out of range", values(cross_entropy(table, places * 2)));
  EXPECT_FAILS("cannot be divided by 0", values(remainder(places, places - 1)));
  EXPECT_FAILS("no weight is positive in row 0", values(multinomial(zeros(device, {1, 3}), 1)));
  EXPECT_FAILS("a probability is not from 0 to 1, at element 3", values(bernoulli(cast<float>(places) / 3)));
  EXPECT_FAILS("binary_cross_entropy", values(binary_cross_entropy(table * 2, table)));
  EXPECT_EQ(sum(table).item(), 32);
}

void expect_the_last_row_is_reached(Index rows) {
  const Cuda device;
  auto x = zeros<std::uint8_t>(device, {rows, 4096});
  assign(x, cast<std::uint8_t>(reshape(arange(device, rows) == rows - 1, {rows, 1})));
  x += 1;
  EXPECT_EQ(argmax(x).item(), (rows - 1) * 4096);
  EXPECT_THAT(values(index_select(x, 0, full<std::int64_t>(device, {1}, rows - 1))), testing::Each(2));
}

TEST(CudaKernels, ReachTheLastRow) { expect_the_last_row_is_reached(20); }

TEST(CudaKernels, ReachBeyondTwoBillionElements) {
  if (std::string_view(Cuda().name()).starts_with("simulated")) GTEST_SKIP() << "too slow on the simulator";
  expect_the_last_row_is_reached((Index{1} << 19) + 1);
}

}}  // namespace weft::test
