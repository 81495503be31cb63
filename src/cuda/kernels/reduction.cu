// Reductions, by the CPU's rules. A block joins one part of the elements of some outputs, and a second launch joins
// the parts where there are several. There are no atomics, so the bits are the same in every run.
#include "weft/kernels/reduction.hpp"

#include "cuda/kernels/lane.cuh"
#include "cuda/kernels/walker.cuh"
#include "weft/kernels/cpu/reduction_rules.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {
namespace {

template <class Rule, class In, class Out>
struct Reducing {
  using Total = typename Rule::Out;

  const In* x;
  const In* centers;
  Out* out;
  Total* partials;  // [outputs, parts], or null for one part
  Total divisor;
  Walker<2> kept;  // in x and in out
  Walker<1> reduced;
  Index out_step;  // along the fastest kept axis
  bool across;     // whether a vector's lanes, and neighboring threads, have different outputs
  Split split;

  WEFT_DEVICE static Total join(Total a, Total b) { return Rule::join(Lane<Total>(a), Lane<Total>(b)).raw; }

  WEFT_DEVICE void finish(Index offset, Total total) const {
    if constexpr (is_real<Total>) total /= divisor;
    write_one(out + offset, total);
  }
};

template <class Rule, class In, class Out, int N>
__global__ void __launch_bounds__(block_threads) reduce(const __grid_constant__ Reducing<Rule, In, Out> plan) {
  using Total = typename Rule::Out;
  using Number = Lane<typename Rule::In>;
  const Split& split = plan.split;
  const int thread = static_cast<int>(threadIdx.x);
  const int row = plan.across ? thread / split.width() : thread & (split.height() - 1);
  const int column = plan.across ? thread & (split.width() - 1) : thread >> split.row_bits;
  Index part = blockIdx.x;
  const Index output = split.tiles.peel(part) * split.width() + column;
  const bool active = output < plan.kept.end;
  const auto offsets = plan.kept.locate(active ? output : 0);
  const int outputs = plan.across ? N : 1;

  Total totals[N];
  Number centers[N];
  for_lanes<N>([&](int lane) {
    totals[lane] = Rule::identity;
    centers[lane] = Rule::centered ? read_one(plan.centers + offsets.of[1] + lane % outputs * plan.out_step) : 0;
  });
  const Index first = part * split.part_rows;
  sweep(
      first + row, active ? smaller(first + split.part_rows, plan.reduced.end) : 0, split.height(),
      [&](Index at) { return read<N>(plan.x + offsets.of[0] + plan.reduced.locate(at).of[0]); },
      [&](Index at, Vector<In, N> x) {
        for_lanes<N>([&](int lane) {
          const Index position = plan.across ? at : at * N + lane;
          totals[lane] = plan.join(totals[lane], Rule::term(Number(x[lane]), centers[lane], position).raw);
        });
      });
  if (!plan.across) for_lanes<N - 1>([&](int lane) { totals[0] = plan.join(totals[0], totals[lane + 1]); });

  __shared__ Total handed[N][block_threads];
  const auto for_outputs = [&](auto body) {
    for_lanes<N>([&](int lane) {
      if (lane < outputs) body(lane);
    });
  };
  for (int half = split.height() / 2; half > 0; half /= 2) {
    if (row >= half && row < 2 * half) for_outputs([&](int lane) { handed[lane][thread] = totals[lane]; });
    __syncthreads();
    const int other = thread + half * (plan.across ? split.width() : 1);
    if (row < half) for_outputs([&](int lane) { totals[lane] = plan.join(totals[lane], handed[lane][other]); });
  }
  if (row != 0 || !active) return;
  for_outputs([&](int lane) {
    if (plan.partials == nullptr) return plan.finish(offsets.of[1] + lane * plan.out_step, totals[lane]);
    plan.partials[(output * outputs + lane) * split.parts.value() + part] = totals[lane];
  });
}

template <class Rule, class In, class Out>
__global__ void __launch_bounds__(most_block_threads)
    join_parts(const __grid_constant__ Reducing<Rule, In, Out> plan, Team team) {
  using Total = typename Rule::Out;
  const Index output = team.line();
  const Index parts = output < plan.kept.end ? plan.split.parts.value() : 0;
  Total total = Rule::identity;
  sweep(
      team.rank(), parts, team.size(), [&](Index at) { return plan.partials[output * parts + at]; },
      [&](Index, Total part) { total = plan.join(total, part); });
  total = team.fold(total, [&](Total a, Total b) { return plan.join(a, b); });
  if (team.rank() == 0 && parts > 0) plan.finish(plan.kept.locate(output).of[1], total);
}

template <class Rule, class In, class Out>
Outcome run_reduction(const In* x, const std::type_identity_t<In>* centers, Out* out, const kernels::Reduction& over,
                      typename Rule::Out divisor, Context& context) {
  using Total = typename Rule::Out;
  constexpr int most_lanes = is_floating<In> ? widest<In> : 1;
  const Walker<2> kept(kernels::Walk<2>{over.kept.extents, {over.kept.strides, over.out_strides}});
  const Walker<1> reduced(kernels::Walk<1>{over.reduced.extents, {over.reduced.strides}});
  const Index kept_step = kept.strides[0][0];
  const Index reduced_step = reduced.strides[0][0];
  const bool across = kept_step != 0 && (reduced_step == 0 || kept_step < reduced_step);

  bool wide = across ? kept.divides(most_lanes) && kept.has_vectors(0, x, most_lanes)
                     : reduced.divides(most_lanes) && reduced.has_vectors(0, x, most_lanes);
  for (const Index stride : across ? over.reduced.strides : over.kept.strides) wide = wide && stride % most_lanes == 0;
  const int lanes = wide ? most_lanes : 1;
  const Walker<2> columns = across ? kept.grouped(lanes) : kept;
  const Walker<1> rows = across ? reduced : reduced.grouped(lanes);
  const Split split(rows.count(), columns.count(), across);
  const Index parts = split.parts.value();

  const Scratch partials(context, parts > 1 ? kept.count() * parts * sizeof(Total) : 0);
  if (!partials) return partials.failure();
  Reducing<Rule, In, Out> plan{x,      centers, out, partials.as<Total>(), divisor, columns, rows, kept.strides[0][1],
                               across, split};
  WEFT_TRY(
      launch(context, wide ? reduce<Rule, In, Out, most_lanes> : reduce<Rule, In, Out, 1>, {split.blocks()}, plan));
  if (parts == 1) return {};
  plan.kept = kept;
  const Team team = Team::for_lines(kept.count(), parts);
  return launch(context, join_parts<Rule, In, Out>, team.grid(kept.count()), plan, team);
}

}  // namespace

// Only floating-point numbers are ever averaged.
template <class T>
Outcome run(const kernels::Sum<T>& kernel, Context& context) {
  return run_reduction<kernels::SumRule<Wide<T>>>(kernel.x, nullptr, kernel.out, kernel.over, kernel.divisor, context);
}

template <class T>
Outcome run(const kernels::SquaredDeviation<T>& kernel, Context& context) {
  return run_reduction<kernels::DeviationRule<T>>(kernel.x, kernel.center, kernel.out, kernel.over, kernel.divisor,
                                                  context);
}

template <class T>
Outcome run(const kernels::Prod<T>& kernel, Context& context) {
  return run_reduction<kernels::ProductRule<T>>(kernel.x, nullptr, kernel.out, kernel.over, 1, context);
}

template <class T, bool Largest>
Outcome run(const kernels::Extreme<T, Largest>& kernel, Context& context) {
  return run_reduction<kernels::ExtremeRule<T, Largest>>(kernel.x, nullptr, kernel.out, kernel.over, 1, context);
}

template <class T>
Outcome run(const kernels::FirstMatch<T>& kernel, Context& context) {
  return run_reduction<kernels::MatchRule<T>>(kernel.x, kernel.wanted, kernel.out, kernel.over, 1, context);
}

}}  // namespace weft::detail::gpu::WEFT_RELEASE

#include "cuda/entry.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

WEFT_COMPILE_CUDA_ELEMENTS(kernels::Sum)
WEFT_COMPILE_CUDA_REAL(kernels::SquaredDeviation)
WEFT_COMPILE_CUDA_REAL(kernels::Prod)
WEFT_COMPILE_CUDA_INTEGERS(kernels::Prod)

#define WEFT_ROW(T)                             \
  WEFT_COMPILE_CUDA(kernels::Extreme<T, true>)  \
  WEFT_COMPILE_CUDA(kernels::Extreme<T, false>) \
  WEFT_COMPILE_CUDA(kernels::FirstMatch<T>)
WEFT_ROW(float)
WEFT_ROW(double)
WEFT_ROW(std::int64_t)
WEFT_ROW(std::int32_t)
WEFT_ROW(std::uint8_t)
WEFT_ROW(bool)

}}  // namespace weft::detail::gpu::WEFT_RELEASE
