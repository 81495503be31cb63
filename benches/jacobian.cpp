// The prepared Jacobian of a small network, beside its prepared forward pass on as many rows as it has outputs.
#include "latency.hpp"

namespace weft::bench { namespace {

using Mlp = nn::Sequential<nn::Linear<16, 64>, nn::Tanh, nn::Linear<64, 64>, nn::Tanh, nn::Linear<64, 12>>;

void time_prepared(benchmark::State& state, const auto& function, const auto& x) {
  Prepared prepared = prepare(function, x);
  const std::vector<float> in = x.to_vector();
  std::vector<float> out = function(x).to_vector();
  for ([[maybe_unused]] auto iteration : state) benchmark::DoNotOptimize(prepared.run(in, out));
}

void of_jacobian(benchmark::State& state) {
  const Cpu cpu;
  const auto model = build(cpu, Mlp{});
  time_prepared(state, [&](const Tensor<Shape<16>>& x) { return jacobian(model, x); }, randn<Shape<16>>(cpu));
}

void of_rows(benchmark::State& state) {
  const Cpu cpu;
  const auto model = build(cpu, Mlp{});
  time_prepared(state, [&](const Tensor<Shape<12, 16>>& x) { return model(x); }, randn<Shape<12, 16>>(cpu));
}

BENCHMARK(of_jacobian)->Name("jacobian/prepared");
BENCHMARK(of_rows)->Name("jacobian/forward_on_12_rows");

}}  // namespace weft::bench
