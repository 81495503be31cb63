// Learns to balance a pole by proximal policy optimization, in a hand-written loop with Weft's bar and log.
#include <cstdio>
#include <cstdlib>
#include <vector>
#include <weft/weft.hpp>

#include "cart_pole.hpp"
#include "model.hpp"

using namespace weft;

namespace {

constexpr int carts = 16, horizon = 128, passes = 8, batch_size = 256, test_episodes = 100;
constexpr float discount = 0.99F, trace_decay = 0.95F, clip_range = 0.2F;
constexpr float reward = 0.05F;  // for each step, so that the critic's targets stay near 1

using Observations = Tensor<Shape<dyn, 4>>;

Observations observe(const Cpu& dev, const std::vector<CartPole>& worlds) {
  std::vector<float> values;
  for (const CartPole& world : worlds) {
    for (const float value : world.observe()) values.push_back(value);
  }
  return tensor(dev, values, {worlds.size(), 4});
}

// A row for each step of each cart.
struct Experience {
  Observations observations;
  Tensor<Shape<dyn, 1>, std::int64_t> actions;
  Tensor<Shape<dyn, 1>> log_chances, advantages, returns;
};

Experience play(const Cpu& dev, const Built<Agent>& agent, std::vector<CartPole>& worlds, std::mt19937& random,
                training::Mean& episode_length) {
  auto observations = empty<Shape<horizon, carts, 4>>(dev);
  auto actions = empty<Shape<horizon, carts, 1>, std::int64_t>(dev);
  auto advantages = empty<Shape<horizon, carts, 1>>(dev);
  auto goes_on = empty<Shape<horizon, carts, 1>>(dev);
  for (int time = 0; time < horizon; ++time) {
    const Observations before = observe(dev, worlds);
    const auto chosen = multinomial(softmax<1>(agent.actor(before)), 1);
    std::vector<float> stands, continues;
    for (int cart = 0; cart < carts; ++cart) {
      worlds[cart].push(chosen.at(cart, 0) == 1);
      stands.push_back(worlds[cart].failed() ? 0 : 1);
      continues.push_back(worlds[cart].ended() ? 0 : 1);
    }
    // An episode that runs out of time would have earned more, and one that fails would not.
    const auto future = agent.critic(observe(dev, worlds)) * tensor(dev, stands, {carts, 1});
    assign(select<0>(observations, time), before);
    assign(select<0>(actions, time), chosen);
    assign(select<0>(advantages, time), reward + discount * future - agent.critic(before));
    select<0>(goes_on, time).copy_from(continues);
    for (CartPole& world : worlds) {
      if (!world.ended()) continue;
      episode_length.add(world.steps());
      world = CartPole(random);
    }
  }
  for (int time = horizon - 2; time >= 0; --time) {
    auto advantage = select<0>(advantages, time);
    advantage += discount * trace_decay * select<0>(goes_on, time) * select<0>(advantages, time + 1);
  }

  Experience all{flatten<0, 1>(observations), flatten<0, 1>(actions), {}, flatten<0, 1>(advantages), {}};
  all.log_chances = gather<1>(log_softmax<1>(agent.actor(all.observations)), all.actions);
  all.returns = all.advantages + agent.critic(all.observations);
  all.advantages = (all.advantages - mean(all.advantages)) / (stddev(all.advantages) + 1e-8);
  return all;
}

void learn(const Cpu& dev, const Built<Agent>& agent, optim::Adam<>& optimizer, const Experience& all) {
  for (int pass = 0; pass < passes; ++pass) {
    for (const auto& rows : split<0>(randperm(dev, carts * horizon), batch_size)) {
      const auto some = [&](const auto& column) { return index_select<0>(column, rows); };
      const auto observations = some(all.observations);
      const auto advantages = some(all.advantages);
      Tape tape;
      const auto log_chances = gather<1>(log_softmax<1>(agent.actor(observations)), some(all.actions));
      const auto ratio = exp(log_chances - some(all.log_chances));
      const auto gain = minimum(ratio * advantages, clamp(ratio, 1 - clip_range, 1 + clip_range) * advantages);
      Gradients gradients = tape.backward(mse_loss(agent.critic(observations), some(all.returns)) - mean(gain));
      optim::clip_grad_norm(agent, gradients, 0.5);
      optimizer.step(gradients);
    }
  }
}

// The mean length of new episodes in which the agent always takes its best action.
double test(const Cpu& dev, const Built<Agent>& agent, std::mt19937& random) {
  training::Mean length;
  for (int episode = 0; episode < test_episodes; ++episode) {
    std::vector world{CartPole(random)};
    while (!world[0].ended()) world[0].push(argmax<1>(agent.actor(observe(dev, world))).item() == 1);
    length.add(world[0].steps());
  }
  return length.value();
}

}  // namespace

int main(int argc, char** argv) try {
  const int rounds = argc > 1 ? std::atoi(argv[1]) : 60;
  const int seed = argc > 2 ? std::atoi(argv[2]) : 1;
  if (argc > 3 || rounds < 1 || seed < 1) {
    std::fputs("usage: cart_pole [ROUNDS [SEED]], each a whole number from 1\n", stderr);
    return 2;
  }

  const Cpu dev({.seed = static_cast<std::uint64_t>(seed), .threads = 1});
  auto agent = build(dev, Agent{});
  optim::Adam optimizer(agent, {.lr = 1e-3});
  optim::LinearLR schedule(optimizer, {.start_factor = 1, .end_factor = 0, .total_iters = rounds});
  std::mt19937 random(seed);
  std::vector<CartPole> worlds;
  for (int cart = 0; cart < carts; ++cart) worlds.emplace_back(random);

  training::History history;
  training::Log log("cart_pole_run", history);
  training::Progress bar("training", std::int64_t{rounds} * carts * horizon, {.unit = "steps"});
  for (int round = 1; round <= rounds; ++round) {
    training::Mean episode_length;
    learn(dev, agent, optimizer, play(dev, agent, worlds, random, episode_length));
    schedule.step();
    if (episode_length.weight() > 0) history.add("episode length", round, episode_length.value());
    if (bar.advance(carts * horizon)) bar.show();
  }
  bar.finish();
  log.write().check();
  io::save("cart_pole_run/agent.safetensors", agent).check();
  std::printf("the pole stands for %.1f steps on average, over %d episodes\n", test(dev, agent, random), test_episodes);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "cart_pole: %s\n", error.what());
  return 1;
}
