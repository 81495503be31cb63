// The examples' ResNet-18 and GPT-2 on one input, with random weights.
#include "../examples/fine_tune/resnet.hpp"
#include "../examples/gpt2/model.hpp"
#include "latency.hpp"

namespace weft::bench { namespace {

constexpr Index prompt_length = 32;

// Google Benchmark calls an entry several times, and these take seconds to build.
template <class Description>
const auto& evaluating() {
  static const auto model = [] {
    auto built = build(default_device(), Description());
    built.eval();
    return built;
  }();
  return model;
}

template <Mode How>
void resnet18(benchmark::State& state) {
  const auto& model = evaluating<resnet::ResNet18>();
  time_step<How>(state, [&](const auto& image) { return model(image); }, randn<Shape<1, 3, 224, 224>>());
}

template <int Bits>
const auto& gpt2_in() {
  if constexpr (Bits == 32) {
    return evaluating<gpt2::Model>();
  } else {
    static const auto model = quantize(evaluating<gpt2::Model>(), {.bits = Bits, .skip = {"wpe"}});
    return model;
  }
}

// The scores that follow `ids`, when the cache holds `past` tokens.
void continue_from(benchmark::State& state, const Built<gpt2::Model>& model, Index past, Index length) {
  const auto ids = randint(0, gpt2::Sizes().vocabulary, {past + length});
  gpt2::Cache cache(default_device(), {});
  if (past > 0) model(narrow<0>(ids, 0, past), &cache);
  time_each_call(state, [&] {
    cache.length = past;
    return gpt2::Model::scores(model, select<0>(model(narrow<0>(ids, past, length), &cache), -1));
  });
}

template <int Bits>
void gpt2_prompt(benchmark::State& state) {
  continue_from(state, gpt2_in<Bits>(), 0, prompt_length);
}

template <int Bits>
void gpt2_token(benchmark::State& state) {
  continue_from(state, gpt2_in<Bits>(), prompt_length, 1);
}

WEFT_LATENCY("resnet18/eager", resnet18<Mode::eager>);
WEFT_LATENCY("resnet18/checked", resnet18<Mode::checked>);
WEFT_LATENCY("resnet18/captured", resnet18<Mode::captured>);
WEFT_LATENCY("gpt2_prompt/eager", gpt2_prompt<32>);
WEFT_LATENCY("gpt2_prompt/8bit", gpt2_prompt<8>);
WEFT_LATENCY("gpt2_prompt/4bit", gpt2_prompt<4>);
WEFT_LATENCY("gpt2_token/eager", gpt2_token<32>);
WEFT_LATENCY("gpt2_token/8bit", gpt2_token<8>);
WEFT_LATENCY("gpt2_token/4bit", gpt2_token<4>);

}}  // namespace weft::bench
