// The model of every example and of every benchmark exports.
#include "benches/models.hpp"

#include "benches/uneven.hpp"
#include "examples/audio_effect/model.hpp"
#include "examples/cart_pole/model.hpp"
#include "examples/char_gpt/model.hpp"
#include "examples/csv_regression/model.hpp"
#include "examples/denoiser/model.hpp"
#include "examples/embedded/model.hpp"
#include "examples/fashion_mnist/task.hpp"
#include "examples/fine_tune/resnet.hpp"
#include "examples/gpt2/model.hpp"
#include "onnx/exporting.hpp"

namespace weft::test { namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::Key;
using testing::Pair;

class Models : public Exporting {
 protected:
  // With running statistics that are not those of a new model.
  OnnxFile on_images(const auto& description, Index channels, const std::vector<Index>& sides) {
    const auto images = [&](Index side) {
      return std::tuple(drawn<Shape<dyn, dyn, dyn, dyn>>({side % 3 + 1, channels, side, side + 4}));
    };
    auto model = build(dev, description);
    model(drawn<Shape<dyn, dyn, dyn, dyn>>({2, channels, sides[0], sides[0]}));
    model.eval();
    return exported({}, model, images, sides);
  }

  template <Index... Rest>
  OnnxFile on_batches(const auto& description) {
    return exported({}, evaluating(description),
                    [&](Index n) { return std::tuple(drawn<Shape<dyn, Rest...>>({n, Rest...})); }, {3, 1, 8});
  }

  template <Index Side>
  OnnxFile on_pixels(const auto& description) {
    const auto pixels = [&](Index n) {
      return std::tuple(cast<std::uint8_t>(rand<Shape<dyn, 1, Side, Side>>(dev, {n, 1, Side, Side}) * 256));
    };
    return exported({}, evaluating(description), pixels, {2, 1, 5});
  }

  template <class S>
  auto ids(const Extents& extents, Index vocabulary) const {
    return std::tuple(cast<std::int64_t>(rand<S>(dev, extents) * vocabulary));
  }
};

TEST_F(Models, Tiny) {
  EXPECT_THAT(on_batches<16>(bench::Mlp<16, 64, 64, 4>{}).operators, ElementsAre(Pair("Gemm", 3), Pair("Relu", 2)));
}
TEST_F(Models, Mlp) {
  EXPECT_THAT(on_batches<784>(bench::Mlp<784, 512, 256, 10>{}).outputs, ElementsAre("output_0[input_0_axis_0,10]"));
}
TEST_F(Models, Cnn) { EXPECT_THAT((on_batches<1, 28, 28>(bench::Cnn{}).operators), Contains(Pair("MaxPool", 2))); }
TEST_F(Models, UNet) { EXPECT_THAT(on_images(bench::UNet{}, 3, {16, 8, 36}).operators, Contains(Pair("Resize", 2))); }
TEST_F(Models, ResNet20) {
  EXPECT_THAT(on_images(bench::ResNet20{}, 3, {32, 17}).operators, Contains(Pair("Conv", 21)));
}
TEST_F(Models, ResNet18) {
  EXPECT_THAT(on_images(bench::ResNet18{}, 3, {64, 45}).operators, Contains(Pair("BatchNormalization", 20)));
}

TEST_F(Models, Uneven) {
  EXPECT_THAT(on_images(bench::Odd{}, 3, {45, 20}).operators, Contains(Key("GlobalAveragePool")));
  EXPECT_THAT(on_images(bench::Wide{}, 3, {45, 20}).operators, Contains(Pair("Conv", 4)));
  EXPECT_THAT(on_images(bench::Narrow{}, 1, {45, 20}).operators, Contains(Pair("Conv", 4)));
}

TEST_F(Models, Gpt) {
  const auto tokens = [&](Index n) { return ids<Shape<dyn, 64>>({n, 64}, 256); };
  EXPECT_THAT(exported({}, evaluating(bench::Gpt<256, 64, 128, 4, 2>{}), tokens, {2, 1, 3}).operators,
              Contains(Pair("LayerNormalization", 5)));
}

TEST_F(Models, Lstm) {
  const auto steps = [&](Index n) { return std::tuple(drawn<Shape<dyn, dyn, 32>>({n, 2 * n + 1, 32})); };
  const OnnxFile file = exported({}, evaluating(bench::LastStepLstm{}), steps, {3, 1, 9});
  EXPECT_THAT(file.operators, Contains(Pair("LSTM", 1)));
  EXPECT_THAT(file.weights, Contains(Key("lstm.weight_hh_l0")));
}

TEST_F(Models, FashionMnist) { EXPECT_THAT(on_pixels<28>(fashion::Network{}).weights, Contains(Key("head.1.weight"))); }
TEST_F(Models, Embedded) {
  EXPECT_THAT(on_pixels<14>(Classifier{}).inputs, ElementsAre("input_0[input_0_axis_0,1,14,14]"));
}
TEST_F(Models, Denoiser) {
  EXPECT_THAT(on_images(Denoiser{}, 3, {16, 4, 28}).inputs,
              ElementsAre("input_0[input_0_axis_0,3,input_0_axis_2,input_0_axis_3]"));
}
TEST_F(Models, FineTune) {
  EXPECT_THAT(on_images(resnet::ResNet18(5), 3, {40, 67}).weights, Contains(Key("layer4.0.downsample.1.running_var")));
}
TEST_F(Models, CsvRegression) {
  EXPECT_THAT(on_batches<5>(Regressor{Scale::of(5), Scale::of(1), {5, 64}}).weights, Contains(Key("in.centre")));
}

TEST_F(Models, CartPole) {
  const auto agent = evaluating(Agent{});
  const auto both = [&](const auto& x) { return std::pair(softmax<1>(agent.actor(x)), agent.critic(x)); };
  const auto observations = [&](Index n) { return std::tuple(drawn<Shape<dyn, 4>>({n, 4})); };
  EXPECT_THAT(exported({.names_from = agent}, both, observations, {16, 1}).weights, Contains(Key("critic.4.bias")));
}

TEST_F(Models, CharGpt) {
  const auto text = [&](Index length) { return ids<Shape<dyn, dyn>>({length % 3 + 1, length}, 65); };
  const OnnxFile file = exported({}, evaluating(::Gpt{{65, ::Block::width}}), text, {10, 1, 64});
  EXPECT_THAT(file.metadata, ElementsAre(Pair("weft.range.input_0_axis_1", "1..64")));
}

TEST_F(Models, Gpt2) {
  const auto model = evaluating(gpt2::Model({.vocabulary = 300, .context = 128, .width = 48, .heads = 3, .layers = 2}));
  const auto scores = [&](const auto& tokens) { return gpt2::Model::scores(model, model(tokens)); };
  const OnnxFile file =
      exported({.names_from = model}, scores, [&](Index length) { return ids<Shape<dyn>>(length, 300); }, {7, 1, 128});
  EXPECT_THAT(file.outputs, ElementsAre("output_0[input_0_axis_0,300]"));
}

// The model writes its state in place, so the function gives it a copy, and returns that.
TEST_F(Models, AudioEffect) {
  const auto model = evaluating(audio::Network{});
  const audio::State silence(dev);
  const auto step = [&](const auto& samples, const auto& hidden, const auto& histories) {
    audio::State state = silence;
    state.gru = clone(hidden);
    for (std::size_t i = 0; i < histories.size(); ++i) state.histories[i] = clone(histories[i]);
    const auto output = model(samples, state);
    return std::tuple(output, state.gru, state.histories);
  };
  const auto block = [&](Index length) {
    std::vector<audio::Frames> histories;
    for (const audio::Frames& history : silence.histories) histories.push_back(randn_like(history));
    return std::tuple(drawn<Shape<dyn, 1>>({length, 1}), randn_like(silence.gru), histories);
  };
  const OnnxFile file = exported({.axes = {{.max = 512}}, .names_from = model}, step, block, {48, 1, 512});
  EXPECT_THAT(file.operators, Contains(Pair("GRU", 1)));
  EXPECT_EQ(file.outputs.size(), 8U);
}

}}  // namespace weft::test
