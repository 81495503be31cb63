// Times a prepared GRU on audio, in turns with a hand-written loop. The exit status says whether the targets are met.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <memory>
#include <weft/weft.hpp>

#include "by_hand.hpp"

namespace weft::bench { namespace {

using Samples = std::vector<float>;

constexpr Index longest_block = 64;
constexpr std::size_t signal_length = 2048;
constexpr int rounds = 31;
constexpr double most_ratio = 1.2;

struct Amplifier {
  nn::GRU<> gru;
  nn::Linear<> head;
  WEFT_MODULE(Amplifier, gru, head);
};

Processor prepared(const Cpu& dev, const auto& model, Index hidden) {
  const auto state = zeros(dev, {1, hidden});
  const auto step = [&](const auto& x) {
    const auto [output, next] = model.gru(x, state);
    assign(state, next);
    return model.head(output);
  };
  const auto effect = std::make_shared<Prepared>(prepare(step, up_to(zeros(dev, {longest_block, 1}))));
  return [effect](std::span<const float> input, std::span<float> output) {
    if (effect->run(input, output) != ErrorCode::ok) throw std::runtime_error("the block was refused");
  };
}

double nanoseconds_a_sample(const Processor& process, std::span<const float> input, std::span<float> output,
                            std::size_t block) {
  const auto start = std::chrono::steady_clock::now();
  for (std::size_t at = 0; at < input.size(); at += block) process(input.subspan(at, block), output.subspan(at, block));
  return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count() /
         static_cast<double>(input.size());
}

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

// Prints both times and their ratio, which it returns.
double compare(const Processor& ours, const Processor& theirs, const Samples& input, std::size_t block) {
  Samples our_output(input.size()), their_output(input.size());
  std::vector<double> our_times, their_times, ratios;
  for (int round = 0; round < rounds; ++round) {
    our_times.push_back(nanoseconds_a_sample(ours, input, our_output, block));
    their_times.push_back(nanoseconds_a_sample(theirs, input, their_output, block));
    ratios.push_back(our_times.back() / their_times.back());
  }
  if (!std::ranges::equal(our_output, their_output, [](float a, float b) { return std::abs(a - b) < 1e-5F; }))
    throw std::runtime_error("the two outputs differ");
  std::printf("  %6.1f %6.1f %5.2f", median(our_times), median(their_times), median(ratios));
  return median(ratios);
}

bool meets_target(Index hidden) {
  const Cpu dev({.seed = 1, .threads = 1});
  const auto model = build(dev, Amplifier{nn::GRU(1, hidden), nn::Linear(hidden, 1)});
  const auto& cell = model.gru.all_weights[0];
  Samples input = (0.3 * randn(dev, {signal_length})).to_vector();
  bool met = true;
  std::printf("%6td", hidden);
  for (const bool fades : {false, true}) {
    // The input falls through all the subnormal numbers. With no biases to hold it up, so does the state.
    if (fades) {
      assign(cell.bias_ih, 0);
      assign(cell.bias_hh, 0);
      double level = 1e-37;
      for (float& sample : input) sample = static_cast<float>(sample * (level *= 0.992));
    }
    const Processor ours = prepared(dev, model, hidden);
    const Processor theirs =
        gru_by_hand({cell.weight_ih.to_vector(), cell.weight_hh.to_vector(), cell.bias_ih.to_vector(),
                     cell.bias_hh.to_vector(), model.head.weight.to_vector(), model.head.bias.item()});
    met = compare(ours, theirs, input, longest_block) <= most_ratio && met;
    compare(ours, theirs, input, 1);
  }
  std::puts("");
  return met;
}

}}  // namespace weft::bench

int main() try {
  std::puts("nanoseconds a sample: Weft, by hand, and the ratio");
  std::puts("hidden  signal, blocks of 64   signal, blocks of 1  fading, blocks of 64   fading, blocks of 1");
  bool met = true;
  for (const int hidden : weft::bench::hidden_sizes) met = weft::bench::meets_target(hidden) && met;
  std::printf("%s %.1fx of the loop in blocks of 64\n", met ? "within" : "not within", weft::bench::most_ratio);
  return met ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "weft_bench_audio: %s\n", error.what());
  return 2;
}
