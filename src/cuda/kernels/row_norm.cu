// Layer and RMS norm. A team owns a row, which is read from memory once; its later passes come from the cache.
#include "cuda/kernels/columns.cuh"
#include "weft/kernels/normalization.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {
namespace {

template <class T, int N>
__global__ void __launch_bounds__(most_block_threads) normalize_rows(kernels::RowNorm<T> kernel, Team team) {
  using W = Wide<T>;
  const kernels::NormRows shape = kernel.shape;
  const Index row = team.line();
  const Index start = row * shape.width;
  const auto pass = [&](auto use) {
    const auto read_input = [&](Index at) { return read<N>(kernel.input + start + at); };
    sweep(team.rank() * N, row < shape.rows ? shape.width : 0, team.size() * N, read_input, use);
  };
  const auto size = static_cast<W>(shape.width);
  W mean = 0;
  if (shape.centered) {
    pass([&](Index, Vector<T, N> x) { for_lanes<N>([&](int lane) { mean += x[lane]; }); });
    mean = team.sum(mean) / size;
  }

  // The deviations' own sum corrects the rounding of the first pass.
  Sums<W> sums{};
  pass([&](Index, Vector<T, N> x) {
    for_lanes<N>([&](int lane) {
      const W deviation = x[lane] - mean;
      sums = {sums.first + deviation, ::fma(deviation, deviation, sums.second)};
    });
  });
  sums = team.sum(sums);
  const W residue = shape.centered ? sums.first / size : 0;
  mean += residue;
  const W scale = inverse_deviation<W>(sums.second / size - residue * residue, kernel.eps);
  if (team.rank() == 0 && row < shape.rows) {
    kernel.statistics[row] = mean;
    kernel.statistics[shape.rows + row] = scale;
  }

  pass([&](Index at, Vector<T, N> x) {
    const auto weight = read_or<N>(kernel.weight, at, 1);
    const auto bias = read_or<N>(kernel.bias, at, 0);
    write_each<N>(kernel.output + start + at,
                  [&](int lane) { return ::fma((x[lane] - mean) * scale, weight[lane], bias[lane]); });
  });
}

template <class T, int N>
__global__ void __launch_bounds__(most_block_threads)
    differentiate_rows(kernels::RowNormBackward<T> kernel, Team team) {
  using W = Wide<T>;
  using Pair = Both<Vector<T, N>>;
  const kernels::NormRows shape = kernel.shape;
  const bool active = team.line() < shape.rows;
  const Index row = active ? team.line() : 0;
  const Index start = row * shape.width;
  const auto pass = [&](auto use) {
    const auto read_pair = [&](Index at) {
      return Pair{read<N>(kernel.gradient + start + at), read<N>(kernel.input + start + at)};
    };
    sweep<3>(team.rank() * N, active ? shape.width : 0, team.size() * N, read_pair, use);
  };
  const W mean = kernel.statistics[row];
  const W scale = kernel.statistics[shape.rows + row];
  Sums<W> sums{};
  pass([&](Index at, Pair pair) {
    const auto weight = read_or<N>(kernel.weight, at, 1);
    for_lanes<N>([&](int lane) {
      const W g = pair.first[lane] * weight[lane];
      sums = {sums.first + g, ::fma(g, (pair.second[lane] - mean) * scale, sums.second)};
    });
  });
  sums = team.sum(sums);
  const W shift = shape.centered ? -sums.first / static_cast<W>(shape.width) : 0;
  const W slope = -sums.second / static_cast<W>(shape.width) * scale;
  pass([&](Index at, Pair pair) {
    const auto weight = read_or<N>(kernel.weight, at, 1);
    write_each<N>(kernel.input_gradient + start + at, [&](int lane) {
      return ::fma(pair.second[lane] - mean, slope, ::fma(pair.first[lane], weight[lane], shift)) * scale;
    });
  });
}

// The terms of the weight's gradient, and of the bias's.
template <class T, int N>
__global__ void __launch_bounds__(block_threads)
    sum_affine_terms(kernels::RowNormBackward<T> kernel, const __grid_constant__ Columns plan,
                     Sums<Wide<T>>* partials) {
  using W = Wide<T>;
  struct Row {
    Vector<T, N> g, x;
    W mean, scale;
  };
  const ColumnThread<N> thread(plan);
  Sums<W> sums[N] = {};
  if (thread.active()) {
    thread.template for_rows<2>(
        [&](Index row) {
          return Row{read<N>(kernel.gradient + thread.offset(row)), read<N>(kernel.input + thread.offset(row)),
                     kernel.statistics[row], kernel.statistics[plan.rows + row]};
        },
        [&](Index, Row row) {
          for_lanes<N>([&](int lane) {
            sums[lane].first = ::fma(row.g[lane], (row.x[lane] - row.mean) * row.scale, sums[lane].first);
            sums[lane].second += row.g[lane];
          });
        });
  }
  thread.hand_in(sums, partials);
}

}  // namespace

template <class T>
Outcome run(const kernels::RowNorm<T>& kernel, Context& context) {
  const kernels::NormRows shape = kernel.shape;
  const int lanes = lanes_for<T>(shape.width, kernel.input, kernel.weight, kernel.bias, kernel.output);
  const Team team = Team::for_lines(shape.rows, shape.width / lanes);
  return launch(context, lanes > 1 ? normalize_rows<T, widest<T>> : normalize_rows<T, 1>, team.grid(shape.rows), kernel,
                team);
}

template <class T>
Outcome run(const kernels::RowNormBackward<T>& kernel, Context& context) {
  using Partial = Sums<Wide<T>>;
  const kernels::NormRows shape = kernel.shape;
  const int lanes = lanes_for<T>(shape.width, kernel.gradient, kernel.input, kernel.weight, kernel.input_gradient);
  // These come first, since the input's gradient may be written over the result's.
  if (kernel.weight_gradient != nullptr || kernel.bias_gradient != nullptr) {
    const Columns plan(1, shape.rows, shape.width, lanes);
    const Scratch partials(context, shape.width * plan.parts() * sizeof(Partial));
    if (!partials) return partials.failure();
    WEFT_TRY(launch(context, lanes > 1 ? sum_affine_terms<T, widest<T>> : sum_affine_terms<T, 1>, plan.grid(), kernel,
                    plan, partials.as<Partial>()));
    WEFT_TRY(join_sums<T>({partials.as<Partial>(), shape.width, plan.parts(), plan.parts(), 1, nullptr,
                           kernel.weight_gradient, kernel.bias_gradient},
                          context));
  }
  if (kernel.input_gradient == nullptr) return {};
  const Team team = Team::for_lines(shape.rows, shape.width / lanes);
  return launch(context, lanes > 1 ? differentiate_rows<T, widest<T>> : differentiate_rows<T, 1>, team.grid(shape.rows),
                kernel, team);
}

}}  // namespace weft::detail::gpu::WEFT_RELEASE

#include "cuda/entry.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

WEFT_COMPILE_CUDA_FLOATING(kernels::RowNorm)
WEFT_COMPILE_CUDA_FLOATING(kernels::RowNormBackward)

}}  // namespace weft::detail::gpu::WEFT_RELEASE
