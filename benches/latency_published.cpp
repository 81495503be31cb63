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

// The scores that follow `ids`, when the cache holds `past` tokens.
void continue_from(benchmark::State& state, Index past, Index length) {
  const auto& model = evaluating<gpt2::Model>();
  const auto ids = randint(0, gpt2::Sizes().vocabulary, {past + length});
  gpt2::Cache cache(default_device(), {});
  if (past > 0) model(narrow<0>(ids, 0, past), &cache);
  time_each_call(state, [&] {
    cache.length = past;
    return gpt2::Model::scores(model, select<0>(model(narrow<0>(ids, past, length), &cache), -1));
  });
}

void gpt2_prompt(benchmark::State& state) { continue_from(state, 0, prompt_length); }
void gpt2_token(benchmark::State& state) { continue_from(state, prompt_length, 1); }

WEFT_LATENCY("resnet18/eager", resnet18<Mode::eager>);
WEFT_LATENCY("resnet18/checked", resnet18<Mode::checked>);
WEFT_LATENCY("resnet18/captured", resnet18<Mode::captured>);
WEFT_LATENCY("gpt2_prompt/eager", gpt2_prompt);
WEFT_LATENCY("gpt2_token/eager", gpt2_token);

}}  // namespace weft::bench
