// Weft's matrix product beside OpenBLAS's and Eigen's, on square, skinny and small shapes.
//
// Eigen runs on one thread, so set WEFT_NUM_THREADS=1 to compare all three. Weft and OpenBLAS go through the op,
// and so also pay for its checks and for a new result.

#include <benchmark/benchmark.h>

#include <Eigen/Core>
#include <string>

#include "weft/ops/matmul.hpp"
#include "weft/tensor/random.hpp"

namespace {

using weft::Index;

struct Sizes {
  Index m, n, k;
};

void count_work(benchmark::State& state, const Sizes& sizes) {
  state.counters["flop"] = {2.0 * static_cast<double>(sizes.m * sizes.n * sizes.k),
                            benchmark::Counter::kIsIterationInvariantRate};
}

void multiply_with(weft::MatmulProvider provider, benchmark::State& state, const Sizes& sizes) try {
  const weft::Cpu cpu({.matmul = provider});
  const auto a = weft::randn(cpu, {sizes.m, sizes.k});
  const auto b = weft::randn(cpu, {sizes.k, sizes.n});
  for ([[maybe_unused]] auto step : state) benchmark::DoNotOptimize(weft::matmul(a, b));
  count_work(state, sizes);
} catch (const weft::Error& error) {
  state.SkipWithError(error.what());
}

void with_weft(benchmark::State& state, const Sizes& sizes) { multiply_with(weft::MatmulProvider::weft, state, sizes); }

void with_openblas(benchmark::State& state, const Sizes& sizes) {
  multiply_with(weft::MatmulProvider::openblas, state, sizes);
}

void with_eigen(benchmark::State& state, const Sizes& sizes) {
  using Matrix = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  const Matrix a = Matrix::Random(sizes.m, sizes.k);
  const Matrix b = Matrix::Random(sizes.k, sizes.n);
  Matrix c(sizes.m, sizes.n);
  for ([[maybe_unused]] auto step : state) {
    c.noalias() = a * b;
    benchmark::DoNotOptimize(c.data());
    benchmark::ClobberMemory();
  }
  count_work(state, sizes);
}

[[maybe_unused]] const bool registered = [] {
  const std::pair<std::string, Sizes> shapes[] = {
      {"square", {128, 128, 128}},  {"square", {512, 512, 512}},  {"square", {1024, 1024, 1024}},
      {"skinny", {1, 1024, 1024}},  {"skinny", {16, 1024, 1024}}, {"skinny", {4096, 16, 256}},
      {"skinny", {1024, 1024, 16}}, {"skinny", {32, 32, 16384}},  {"small", {8, 8, 8}},
      {"small", {32, 64, 64}},      {"small", {32, 10, 64}},      {"small", {67, 45, 53}},
  };
  const std::pair<std::string, decltype(&with_weft)> providers[] = {
      {"weft", with_weft}, {"openblas", with_openblas}, {"eigen", with_eigen}};
  for (const auto& [kind, sizes] : shapes) {
    const std::string name = "matmul/" + kind + "/" + std::to_string(sizes.m) + "x" + std::to_string(sizes.n) + "x" +
                             std::to_string(sizes.k) + "/";
    for (const auto& [provider, function] : providers) {
      benchmark::RegisterBenchmark((name + provider).c_str(), function, sizes)
          ->UseRealTime()
          ->Unit(benchmark::kMicrosecond);
    }
  }
  return true;
}();

}  // namespace
