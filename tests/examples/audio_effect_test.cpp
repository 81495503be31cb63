#include <random>
#include <thread>

#include "../../examples/audio_effect/effect.hpp"
#include "program.hpp"

#ifdef WEFT_HAS_SNDFILE
#include <sndfile.hh>
#endif

namespace weft::test { namespace {

using Samples = std::vector<float>;
using testing::HasSubstr;

constexpr const char* weights = WEFT_EXAMPLE_SOURCES "/audio_effect/weights.safetensors";

Samples reference(const char* key) {
  return io::load_tensor<float>(Cpu(), WEFT_EXAMPLE_SOURCES "/audio_effect/reference.safetensors", key)
      .value()
      .to_vector();
}

Samples reversed(const Samples& samples) { return {samples.rbegin(), samples.rend()}; }

// One plain call, with nothing prepared.
Samples whole(const Samples& input) {
  const Cpu dev;
  auto network = build(dev, audio::Network());
  io::load(weights, network).check();
  return network(reshape(tensor(dev, input), {-1, 1}), audio::State(dev)).to_vector();
}

auto close_to(const Samples& wanted) { return testing::Pointwise(testing::FloatNear(2e-6F), wanted); }

// Each block has from 0 to `most` samples.
Samples in_blocks(audio::Effect& effect, Samples signal, std::size_t most) {
  std::mt19937 random(most);
  for (std::span<float> rest = signal; !rest.empty();) {
    const std::size_t length = std::min(rest.size(), random() % (most + 1));
    EXPECT_TRUE(effect.process(rest.first(length)));
    rest = rest.subspan(length);
  }
  return signal;
}

TEST(AudioEffect, GivesTheWholeSignalsOutputAndPyTorchsInBlocksOfAnySize) {
  const Samples input = reference("input"), wanted = whole(input);
  EXPECT_THAT(wanted, close_to(reference("output")));
  audio::Effect effect(weights);
  effect.prepare(70);
  for (const std::size_t most : {1, 5, 70, 400}) {
    const Samples output = in_blocks(effect, input, most);
    EXPECT_THAT(output, close_to(wanted)) << most;
    EXPECT_THAT(output, close_to(reference("output"))) << most;
    effect.reset();
  }
}

TEST(AudioEffect, RemembersUntilItIsResetOrPreparedAgain) {
  const Samples input = reference("input");
  audio::Effect effect(weights);
  Samples block = input;
  EXPECT_FALSE(effect.process(block));
  EXPECT_EQ(block, input);

  effect.prepare(16);
  const Samples first = in_blocks(effect, input, 16);
  EXPECT_NE(in_blocks(effect, input, 16), first);
  block.assign(3, std::numeric_limits<float>::quiet_NaN());
  EXPECT_TRUE(effect.process(block));
  effect.reset();
  EXPECT_EQ(in_blocks(effect, input, 16), first);
  effect.prepare(20);
  EXPECT_EQ(in_blocks(effect, input, 16), first);
}

TEST(AudioEffect, InstancesDoNotDisturbEachOther) {
  const Samples input = reference("input");
  audio::Effect left(weights), right(weights);
  left.prepare(10);
  right.prepare(10);
  Samples output = input, other = reversed(input);
  for (std::size_t at = 0; at < input.size(); at += 10) {
    EXPECT_TRUE(left.process(std::span(output).subspan(at, 10)));
    EXPECT_TRUE(right.process(std::span(other).subspan(at, 10)));
    if (at % 70 == 0) right.reset();
  }
  EXPECT_THAT(output, close_to(reference("output")));

  left.reset();
  right.reset();
  std::thread beside([&] { other = in_blocks(right, reversed(input), 7); });
  output = in_blocks(left, input, 10);
  beside.join();
  EXPECT_THAT(output, close_to(reference("output")));
  EXPECT_THAT(other, close_to(whole(reversed(input))));
}

#ifdef WEFT_HAS_SNDFILE
TEST_F(Example, AudioEffectTreatsEachChannelOfAFile) {
  const auto interleaved = [](const Samples& left, const Samples& right) {
    Samples frames;
    for (std::size_t i = 0; i < left.size(); ++i) frames.insert(frames.end(), {left[i], right[i]});
    return frames;
  };
  const Samples input = reference("input");
  Samples frames = interleaved(input, reversed(input));
  SndfileHandle(folder_ / "in.wav", SFM_WRITE, SF_FORMAT_WAV | SF_FORMAT_FLOAT, 2, 48000)
      .write(frames.data(), std::ssize(frames));
  const std::string model = "'" + std::string(weights) + "' ";
  run("audio_effect", model + "in.wav out.wav 33");
  EXPECT_EQ(SndfileHandle(folder_ / "out.wav").read(frames.data(), std::ssize(frames)), std::ssize(frames));
  EXPECT_THAT(frames, close_to(interleaved(reference("output"), whole(reversed(input)))));

  EXPECT_THAT(run("audio_effect", model + "in.wav out.wav 0", 2), HasSubstr("usage: "));
  EXPECT_THAT(run("audio_effect", model + "in.wav ./in.wav", 1), HasSubstr("overwrite"));
  EXPECT_THAT(run("audio_effect", model + "missing.wav out.wav", 1), HasSubstr("missing.wav: "));
  EXPECT_THAT(run("audio_effect", "in.wav in.wav out.wav", 1), HasSubstr("in.wav"));
}

TEST_F(Example, AudioEffectLearnsFromAPairOfFiles) {
  const Cpu dev({.seed = 1});
  const auto save = [&](const char* name, const Tensor<AnyShape>& x, int rate) {
    SndfileHandle(folder_ / name, SFM_WRITE, SF_FORMAT_WAV | SF_FORMAT_FLOAT, 1, rate)
        .write(x.to_vector().data(), x.numel());
  };
  const auto dry = 0.3 * randn(dev, {6000}), wet = 0.5 * tanh(3 * dry);
  save("dry.wav", dry, 48000), save("wet.wav", wet, 48000), save("slow.wav", wet, 44100),
      save("short.wav", slice<0>(dry, 0, 99), 48000);
  const std::string train = "'" WEFT_EXAMPLES "/audio_effect/train_audio_effect' dry.wav ";
  run_command(train + "wet.wav mine.safetensors 200");
  run("audio_effect", "mine.safetensors dry.wav out.wav");
  Samples played(6000);
  SndfileHandle(folder_ / "out.wav").read(played.data(), std::ssize(played));
  EXPECT_LT(mse_loss(wrap(dev, played.data(), {6000}), wet).item(), var(wet).item() / 20);

  EXPECT_THAT(run_command(train + "slow.wav mine.safetensors", 1), HasSubstr("the same sample rate"));
  EXPECT_THAT(run_command(train + "short.wav mine.safetensors", 1), HasSubstr("short.wav needs"));
  EXPECT_THAT(run_command(train + "missing.wav mine.safetensors", 1), HasSubstr("missing.wav: "));
}
#endif

}}  // namespace weft::test
