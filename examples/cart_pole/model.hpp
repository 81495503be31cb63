// The two networks of the agent.
#pragma once

#include <weft/weft.hpp>

using namespace weft;

template <Index Out>
using Mlp = nn::Sequential<nn::Linear<4, 64>, nn::Tanh, nn::Linear<64, 64>, nn::Tanh, nn::Linear<64, Out>>;

struct Agent {
  Mlp<2> actor;   // scores for pushing left and right
  Mlp<1> critic;  // the reward that is still to come
  WEFT_MODULE(Agent, actor, critic);
};
