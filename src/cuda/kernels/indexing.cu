// Gather and scatter. A scatter adds with atomics where their order is free or cannot matter. Otherwise it sorts the
// indices, and gives each place one owner, which takes its elements in the CPU's order.
#include "weft/kernels/indexing.hpp"

#include "cuda/kernels/lane.cuh"
#include "cuda/kernels/pairs.cuh"
#include "cuda/kernels/walker.cuh"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {
namespace {

using kernels::Lookup;

struct Indices {
  const std::int64_t* data;
  Index step;
  Index bound;
  Index skipped;
  FaultSink faults;

  Indices(const Lookup& lookup, const Context& context)
      : data(lookup.indices), step(lookup.step), bound(lookup.bound), skipped(lookup.skipped), faults(context.faults) {}

  // -1 for one that is skipped, or out of range.
  WEFT_DEVICE Index at(Index offset) const {
    const std::int64_t place = data[offset];
    if (place >= 0 && place < bound) return place == skipped ? -1 : place;
    report(faults, ErrorCode::out_of_range, place, bound);
    return -1;
  }
};

__global__ void __launch_bounds__(block_threads)
    check_indices(Indices indices, const __grid_constant__ Walker<1> walk) {
  if (thread_number() < walk.end) indices.at(walk.locate(thread_number()).of[0]);
}

// An index is wrong even where its slice is empty.
Outcome check_only(const Lookup& lookup, Context& context) {
  const Walker<1> listed(lookup.listed);
  return launch(context, check_indices, thread_each(listed.count()), Indices(lookup, context), listed);
}

template <class T>
bool moves_vectors(const Walker<3>& walk, const T* block, const T* table, Index step) {
  constexpr int lanes = widest<T>;
  return walk.divides(lanes) && walk.strides[0][Lookup::index] == 0 && step % lanes == 0 &&
         walk.has_vectors(Lookup::block, block, lanes) && walk.has_vectors(Lookup::table, table, lanes);
}

template <class T, int N>
__global__ void __launch_bounds__(block_threads)
    gather(T* block, const T* table, Indices indices, const __grid_constant__ Walker<3> walk) {
  if (thread_number() >= walk.end) return;
  const auto offsets = walk.locate(thread_number());
  const Index place = indices.at(offsets.of[Lookup::index]);
  const auto values = place < 0 ? Vector<T, N>{} : read<N>(table + offsets.of[Lookup::table] + place * indices.step);
  values.write(block + offsets.of[Lookup::block]);
}

template <class T>
__global__ void __launch_bounds__(block_threads)
    add_atomically(const T* block, T* table, Indices indices, const __grid_constant__ Walker<3> walk) {
  if (thread_number() >= walk.end) return;
  const auto offsets = walk.locate(thread_number());
  const Index place = indices.at(offsets.of[Lookup::index]);
  if (place >= 0) atomicAdd(table + offsets.of[Lookup::table] + place * indices.step, block[offsets.of[Lookup::block]]);
}

// A scatter's axes are those of its slices, which share an index, and those that list the slices.
struct Slices {
  static constexpr int key = 3;  // one more operand, which numbers the table's lines along the indexed axis

  Walker<4> listed;
  Walker<3> within;
  Index dropped = 1;  // the key of a slice that goes nowhere, which is above all others

  explicit Slices(const Lookup& lookup) {
    const kernels::Walk<3>& walk = lookup.walk;
    dropped = lookup.bound;
    for (int axis = walk.extents.size() - 1; axis >= 0; --axis) {
      const bool indexed = walk.strides[Lookup::table][axis] == 0;
      if (!indexed && walk.strides[Lookup::index][axis] == 0) {
        within.add_axis(walk, axis);
        continue;
      }
      listed.strides[listed.rank][key] = indexed ? 0 : dropped;
      listed.add_axis(walk, axis);
      if (!indexed) dropped *= walk.extents[axis];
    }
  }
};

__global__ void __launch_bounds__(block_threads)
    key_slices(Indices indices, const __grid_constant__ Slices slices, Pairs pairs) {
  const Index number = thread_number();
  if (number >= pairs.count) return;
  const auto offsets = slices.listed.locate(number);
  const Index place = indices.at(offsets.of[Lookup::index]);
  pairs.keys[number] = static_cast<std::uint64_t>(place < 0 ? slices.dropped : offsets.of[Slices::key] + place);
  pairs.numbers[number] = number;
}

// The end of the run of equal keys that starts at `first`, in time that grows as the logarithm of its length.
WEFT_DEVICE Index end_of_run(const Pairs& pairs, Index first) {
  const auto within = [&](Index at) { return at < pairs.count && pairs.keys[at] == pairs.keys[first]; };
  Index last = first;
  Index step = 1;
  for (; within(last + step); step *= 2) last += step;
  while ((step /= 2) > 0) last += within(last + step) ? step : 0;
  return last + 1;
}

template <class T, int N>
__global__ void __launch_bounds__(block_threads)
    deposit_in_order(const T* block, T* table, bool adds, Indices indices, const __grid_constant__ Slices slices,
                     Divisor vectors, Pairs pairs) {
  Index first = thread_number();
  const auto within = slices.within.locate(vectors.peel(first));
  if (first >= pairs.count || pairs.keys[first] == static_cast<std::uint64_t>(slices.dropped)) return;
  if (first > 0 && pairs.keys[first - 1] == pairs.keys[first]) return;
  const Index end = end_of_run(pairs, first);
  const auto slice = slices.listed.locate(pairs.numbers[first]);
  table += within.of[Lookup::table] + slice.of[Lookup::table] + indices.data[slice.of[Lookup::index]] * indices.step;
  const auto read_slice = [&](Index at) {
    return read<N>(block + within.of[Lookup::block] + slices.listed.locate(pairs.numbers[at]).of[Lookup::block]);
  };
  if (!adds) return read_slice(end - 1).write(table);
  const Vector<T, N> before = read<N>(table);
  Lane<Wide<T>> totals[N];
  for_lanes<N>([&](int lane) { totals[lane] = before[lane]; });
  sweep(first, end, 1, read_slice,
        [&](Index, Vector<T, N> values) { for_lanes<N>([&](int lane) { totals[lane] += values[lane]; }); });
  write_each<N>(table, [&](int lane) { return totals[lane].raw; });
}

template <class T>
Outcome scatter_in_order(const kernels::Scatter<T>& kernel, Context& context) {
  constexpr int most_lanes = is_floating<T> ? widest<T> : 1;
  const Indices indices(kernel.lookup, context);
  Slices slices(kernel.lookup);
  bool wide = most_lanes > 1 && moves_vectors(slices.within, kernel.block, kernel.table, indices.step);
  for (int axis = 0; axis < slices.listed.rank; ++axis) {
    const Index* const strides = slices.listed.strides[axis];
    wide = wide && strides[Lookup::block] % most_lanes == 0 && strides[Lookup::table] % most_lanes == 0;
  }
  if (wide) slices.within = slices.within.grouped(most_lanes);

  const Index count = slices.listed.count();
  const Scratch scratch(context, Pairs::bytes(count));
  if (!scratch) return scratch.failure();
  Pairs pairs(scratch, count);
  WEFT_TRY(launch(context, key_slices, thread_each(count), indices, slices, pairs));
  WEFT_TRY(pairs.sort(bits_for(slices.dropped + 1), context));
  return launch(context, wide ? deposit_in_order<T, most_lanes> : deposit_in_order<T, 1>,
                thread_each(count * slices.within.count()), kernel.block, kernel.table, kernel.adds, indices, slices,
                slices.within.count(), pairs);
}

}  // namespace

template <class T>
Outcome run(const kernels::Gather<T>& kernel, Context& context) {
  using Bits = BitsOf<T>;
  Walker<3> walk(kernel.lookup.walk);
  if (walk.count() == 0) return check_only(kernel.lookup, context);
  const bool wide = moves_vectors(walk, kernel.block, kernel.table, kernel.lookup.step);
  if (wide) walk = walk.grouped(widest<T>);
  return launch(context, wide ? gather<Bits, widest<T>> : gather<Bits, 1>, thread_each(walk.count()),
                reinterpret_cast<Bits*>(kernel.block), reinterpret_cast<const Bits*>(kernel.table),
                Indices(kernel.lookup, context), walk);
}

template <class T>
Outcome run(const kernels::Scatter<T>& kernel, Context& context) {
  const Walker<3> walk(kernel.lookup.walk);
  if (walk.count() == 0) return check_only(kernel.lookup, context);
  if constexpr (sizeof(T) >= 4) {
    using Atom = std::conditional_t<is_real<T>, T, std::conditional_t<sizeof(T) == 4, unsigned, unsigned long long>>;
    if (kernel.adds && !(is_real<T> && context.deterministic)) {
      return launch(context, add_atomically<Atom>, thread_each(walk.count()),
                    reinterpret_cast<const Atom*>(kernel.block), reinterpret_cast<Atom*>(kernel.table),
                    Indices(kernel.lookup, context), walk);
    }
  }
  return scatter_in_order(kernel, context);
}

}}  // namespace weft::detail::gpu::WEFT_RELEASE

#include "cuda/entry.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

WEFT_COMPILE_CUDA_ELEMENTS(kernels::Gather)
WEFT_COMPILE_CUDA_ELEMENTS(kernels::Scatter)

}}  // namespace weft::detail::gpu::WEFT_RELEASE
