// Trains a GPT on the characters of a text, and prints what it writes.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "model.hpp"

namespace {

// Draws `count` characters, each from the model's scores for those before it. `dice` keeps these draws out of the
// training device's stream.
std::string sample(const Cpu& dice, const Built<Gpt>& model, const datasets::Vocabulary& vocabulary, std::int64_t first,
                   int count) {
  constexpr double temperature = 0.8;
  std::vector<std::int64_t> ids{first};
  for (int drawn = 0; drawn < count; ++drawn) {
    const auto recent = std::span(ids).last(std::min<std::size_t>(ids.size(), Gpt::context));
    const auto scores = select<1>(model(tensor(dice, recent, {1, recent.size()})), -1);
    ids.push_back(multinomial(softmax<1>(to(dice, scores) / temperature), 1).item());
  }
  return vocabulary.decode(ids);
}

}  // namespace

int main(int argc, char** argv) try {
  const int steps = argc > 2 ? std::atoi(argv[2]) : 2500;
  if (argc < 2 || argc > 3 || argv[1][0] == '-' || steps < 1) {
    std::fputs("usage: char_gpt TEXT_FILE [STEPS]\n", stderr);
    return 2;
  }
  const std::string text = datasets::read_text(argv[1]).value();
  const datasets::Vocabulary vocabulary(text);
  const auto tokens = vocabulary.encode(text);
  const Index count = tokens.size(0);
  if (count < 20 * Gpt::context) {
    std::fprintf(stderr, "char_gpt: %s has %td characters, and needs %td\n", argv[1], count, 20 * Gpt::context);
    return 1;
  }

  const Cpu dev({.seed = 1});
  const Index cut = count - count / 10;
  datasets::DataLoader batches(dev, datasets::from_tokens(slice<0>(tokens, 0, cut), Gpt::context, 1),
                               {.batch_size = 12, .shuffle = true, .drop_last = true});
  datasets::DataLoader last_tenth(dev, datasets::from_tokens(slice<0>(tokens, cut, count), Gpt::context),
                                  {.batch_size = 32});

  auto model = build(dev, Gpt{nn::Embedding(vocabulary.size(), Block::width)});
  optim::AdamW optimizer(model, {.lr = 2e-3, .betas = {0.9, 0.99}, .weight_decay = 0.1});
  optim::SequentialLR schedule(
      optim::LinearLR(optimizer, {.start_factor = 0.01, .total_iters = 100}),
      optim::CosineAnnealingLR(optimizer, {.T_max = std::max(steps - 100, 1), .eta_min = 1e-4}), {.milestone = 100});

  const auto objective = [&](const auto& ids, const auto& next) {
    return cross_entropy(flatten<0, 1>(model(ids)), flatten(next));
  };
  const Cpu dice({.seed = 2, .threads = 1});
  const auto print_sample = [&](const training::Run& run) {
    std::printf("\nafter step %jd:\n%s\n\n", static_cast<std::intmax_t>(run.step),
                sample(dice, model, vocabulary, tokens.at(0), 300).c_str());
  };
  const training::FitOptions options{.steps = steps,
                                     .folder = "char_gpt_run",
                                     .resume = true,
                                     .validate_every = 500,
                                     .max_grad_norm = 1,
                                     .stop_on_interrupt = true,
                                     .unit = "windows"};
  const training::Run run = training::fit(model, optimizer, batches, objective, options, training::each_step(schedule),
                                          training::validate_on(last_tenth), training::each_validation(print_sample))
                                .value();
  if (run.interrupted) {
    std::puts("run it again to go on");
  } else {
    std::printf("validation loss %.3f\n", run.history["loss/validation"].back().value);
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "char_gpt: %s\n", error.what());
  return 1;
}
