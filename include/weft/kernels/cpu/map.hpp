// A functor compiles to one loop over whole vectors. Strides, broadcasting, conversions and tails are left to a
// driver that all functors share, which stages them through small buffers.
#pragma once

#include <utility>

#include "weft/kernels/cpu/copy.hpp"
#include "weft/kernels/cpu/fusion.hpp"
#include "weft/kernels/cpu/math.hpp"
#include "weft/kernels/map.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

// An input whose mask is 0 is one vector that repeats. The others have all bits set.
template <class C>
struct MapRun {
  const C* inputs[most_map_inputs];
  Index masks[most_map_inputs];
  C* out;
  Index length;
  bool streams = true;  // whether the arrays are too large to be in the cache already
};

template <class F, int Operand, class C, std::size_t... I>
void map_loop(const MapRun<C>& shared) {
  const MapRun<C> own = shared;  // a copy that the stores cannot alias
  for (Index at = 0; at < own.length; at += lanes<C>) {
    const auto place = [&](std::size_t i) { return own.inputs[i] + (at & own.masks[i]); };
    const auto input = [&](std::size_t i) { return Pack<C>::load(place(i)); };
    if (vector_bytes > 0 && own.streams) {
      prefetch_ahead(own.out + at);
      if constexpr (Operand < 0) {
        (prefetch_ahead(place(I)), ...);
      } else {
        prefetch_ahead(place(arity<F> + 1));
        prefetch_ahead(place((F::reads[Operand] & reads_result) != 0 ? arity<F> : 0));
      }
    }
    if constexpr (Operand < 0) {
      F::value(input(I)...).store(own.out + at);
    } else {
      F::template gradient<Operand>(input(arity<F> + 1), input(arity<F>), input(I)...).store(own.out + at);
    }
  }
}

template <class F, class C, int Operand = arity<F> - 1, std::size_t... I>
auto choose_map_loop(int gradient_for, std::index_sequence<I...> operands) -> void (*)(const MapRun<C>&) {
  if constexpr (Operand < 0) {
    return map_loop<F, -1, C, I...>;
  } else {
    if constexpr (is_real<C> && has_formula<F, Operand>) {
      if (gradient_for == Operand) return map_loop<F, Operand, C, I...>;
    }
    return choose_map_loop<F, C, Operand - 1>(gradient_for, operands);
  }
}

// The elements are of type T, but for the first input and the output. The arithmetic is in C.
template <class C, class T, class First, class Out>
class MapDriver {
 public:
  MapDriver(const MapPlan<T>& plan, void (*loop)(const MapRun<C>&)) : plan_(plan), loop_(loop) {
    for (int i = 0; i <= output; ++i) steps_[i] = plan.walk.strides[i].back();
    direct_ = std::is_same_v<Out, C> && std::is_same_v<First, C> && steps_[output] == 1;
    for (int i = 0; i < output; ++i) {
      run_.inputs[i] = staged_[i];
      run_.masks[i] = 0;
      direct_ = direct_ && steps_[i] <= 1;
      if (plan.inputs[i] == nullptr) Pack<C>(convert<C>(plan.scalars[i])).store(staged_[i]);
    }
  }

  WEFT_NOINLINE void map(const Index* offsets, Index length) {
    for (Index done = 0; done < length;) {
      Index count = direct_ ? length - done : smaller(length - done, block);
      if (count > lanes<C>) count -= count % lanes<C>;
      stage<First>(0, offsets[0] + done * steps_[0], count);
      for (int i = 1; i < output; ++i) stage<T>(i, offsets[i] + done * steps_[i], count);
      Out* out = static_cast<Out*>(plan_.out) + offsets[output] + done * steps_[output];
      const bool in_place = std::is_same_v<Out, C> && steps_[output] == 1 && count >= lanes<C>;
      run_.out = in_place ? reinterpret_cast<C*>(out) : staged_[output];
      run_.length = count;
      loop_(run_);
      if (!in_place) copy_run(out, steps_[output], staged_[output], 1, count);
      done += count;
    }
  }

  // Short rows are staged end to end, as many as make whole vectors.
  WEFT_NOINLINE void map_rows(const Index* offsets, Index rows, Index width) {
    const Index unit = lanes<C> / smaller<Index>(lanes<C>, width & -width);
    const Index most = width <= block / 4 ? block / width & -unit : 0;
    for (Index row = 0; most == 0 && row < rows; ++row) {
      Index own[output + 1];
      for (int i = 0; i <= output; ++i) own[i] = offsets[i] + row * plan_.walk.row_stride(i);
      map(own, width);
    }
    for (Index done = 0; most > 0 && done < rows; done += most) {
      const Index count = smaller(most, rows - done);
      stage_rows<First>(0, offsets[0], done, count, width);
      for (int i = 1; i < output; ++i) stage_rows<T>(i, offsets[i], done, count, width);
      const Rows<Out> out = rows_of(static_cast<Out*>(plan_.out), output, offsets[output], done);
      const bool in_place = is_ready(out, count, width);
      run_.out = in_place ? reinterpret_cast<C*>(out.data) : staged_[output];
      run_.length = count * width;
      loop_(run_);
      if (!in_place) copy_rows<Out, C>(out, {staged_[output], width, 1}, count, width);
    }
  }

 private:
  static constexpr int output = most_map_inputs;
  static constexpr Index block = freestanding ? larger(8, lanes<C>) : 2048 / larger<Index>(sizeof(C), 4);

  template <class X>
  WEFT_INLINE Rows<X> rows_of(X* data, int i, Index offset, Index first) const {
    const Index row = plan_.walk.row_stride(i);
    return {data + offset + first * row, row, steps_[i]};
  }

  template <class X>
  WEFT_INLINE static bool is_ready(Rows<X> rows, Index count, Index width) {
    return std::is_same_v<const X, const C> && rows.step == 1 && rows.row == width && count * width % lanes<C> == 0;
  }

  template <class In>
  WEFT_INLINE void stage_rows(int i, Index offset, Index first, Index count, Index width) {
    if (plan_.inputs[i] == nullptr) return;
    const Rows<const In> from = rows_of(static_cast<const In*>(plan_.inputs[i]), i, offset, first);
    if (from.row == 0 && first > 0) return;
    const bool repeats = from.row == 0 && from.step == 0;
    run_.masks[i] = repeats ? 0 : -1;
    run_.inputs[i] = reinterpret_cast<const C*>(from.data);
    if (is_ready(from, count, width)) return;
    run_.inputs[i] = staged_[i];
    Pack<C>(convert<C>(*from.data)).store(staged_[i] + (repeats ? 0 : (count * width - 1) / lanes<C> * lanes<C>));
    if (!repeats) copy_rows<C, In>({staged_[i], width, 1}, from, count, width);
  }

  template <class In>
  WEFT_INLINE void stage(int i, Index offset, Index count) {
    if (plan_.inputs[i] == nullptr) return;
    const In* from = static_cast<const In*>(plan_.inputs[i]) + offset;
    run_.inputs[i] = staged_[i];
    run_.masks[i] = steps_[i] == 0 ? 0 : -1;
    if (std::is_same_v<In, C> && steps_[i] == 1 && count >= lanes<C>) {
      run_.inputs[i] = reinterpret_cast<const C*>(from);
    } else {
      // The lanes past a tail repeat its first value, which is as harmless to compute on as the tail itself.
      Pack<C>(convert<C>(*from)).store(staged_[i]);
      if (steps_[i] != 0) copy_run(staged_[i], 1, from, steps_[i], count);
    }
  }

  alignas(sizeof(Pack<C>)) C staged_[output + 1][as_size(block)];
  MapRun<C> run_;
  Index steps_[output + 1];
  const MapPlan<T>& plan_;
  void (*loop_)(const MapRun<C>&);
  bool direct_;
};

// Maps a region that needs no staging: whole vectors of contiguous operands. False for any other.
template <class C>
WEFT_INLINE bool map_directly(const MapPlan<C>& plan, void (*loop)(const MapRun<C>&), const Region& region) {
  if (plan.walk.extents.size() != 1 || plan.walk.strides[most_map_inputs][0] != 1 || region.length % lanes<C> != 0)
    return false;
  Pack<C> repeats[most_map_inputs];
  MapRun<C> run;
  WEFT_UNROLL
  for (int i = 0; i < most_map_inputs; ++i) {
    const auto* const input = static_cast<const C*>(plan.inputs[i]);
    const Index step = plan.walk.strides[i][0];
    if (step > 1) return false;
    run.masks[i] = -step;
    run.inputs[i] = step == 1 ? input + region.first : reinterpret_cast<const C*>(repeats + i);
    if (step == 0) repeats[i] = input != nullptr ? *input : plan.scalars[i];
  }
  run.out = static_cast<C*>(plan.out) + region.first;
  run.length = region.length;
  run.streams = plan.walk.extents[0] > 16 * 1024;
  for (Index left = region.rows; loop(run), --left > 0; run.out += region.pitch) {
    WEFT_UNROLL
    for (int i = 0; i < most_map_inputs; ++i) run.inputs[i] += region.pitch & run.masks[i];
  }
  return true;
}

template <class C, class T, class First, class Out>
WEFT_NOINLINE void map_region(const MapPlan<T>& plan, void (*loop)(const MapRun<C>&), const Region& region) {
  if constexpr (is_real<C> && std::is_same_v<First, C> && std::is_same_v<Out, C> && !freestanding) {
    if (map_directly(plan, loop, region)) return;
  }
  MapDriver<C, T, First, Out> driver(plan, loop);
  for (Index row = 0, begin = region.first; row < region.rows; ++row, begin += region.pitch) {
    for_each_panel(plan.walk, begin, begin + region.length, [&](const Index* offsets, Index rows, Index length) {
      if constexpr (!freestanding) {
        if (rows > 1) return driver.map_rows(offsets, rows, length);
      }
      driver.map(offsets, length);
    });
  }
}

template <class C, class T, class First, class Out>
WEFT_NOINLINE void run_map(const MapPlan<T>& plan, void (*loop)(const MapRun<C>&), Context& context) {
  if (const Fusion* fusion = fusion_of(context); fusion != nullptr && fusion->region != nullptr)
    return map_region<C, T, First, Out>(plan, loop, *fusion->region);
  const Finisher finisher(context);
  const Index count = product(plan.walk.extents);
  const Team team = team_for(context, Gate::elementwise, count);
  for_each_range(context, team, Cap::elementwise_elements, count, 64, [&](Index begin, Index end, int) {
    finisher.in_blocks(begin, end, 1, [&](Index first, Index last) {
      map_region<C, T, First, Out>(plan, loop, {first, last - first});
    });
  });
}

template <class T>
bool divides_by_zero(const MapPlan<T>& plan) {
  const T* divisors = plan.inputs[1] != nullptr ? static_cast<const T*>(plan.inputs[1]) : &plan.scalars[1];
  bool found = false;
  for_each_run(plan.walk, 0, product(plan.walk.extents), [&](const Index* offsets, Index length) {
    for (Index i = 0; i < length; ++i) found |= divisors[offsets[1] + i * plan.walk.strides[1].back()] == 0;
  });
  return found;
}

// False after a fault.
template <class F, class T>
WEFT_INLINE bool check_divisors([[maybe_unused]] const MapPlan<T>& plan, [[maybe_unused]] Context& context) {
  if constexpr (std::is_base_of_v<Division, F> && std::is_integral_v<T>) {
    if (product(plan.walk.extents) > 0 && divides_by_zero(plan)) {
      context.fault = {ErrorCode::invalid_argument, 0, 0};
      return false;
    }
  }
  return true;
}

template <class F, class T>
void run(const Map<F, T>& kernel, Context& context) {
  if (!check_divisors<F>(kernel.plan, context)) return;
  using C = std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>;
  const auto loop = choose_map_loop<F, C>(kernel.plan.gradient_for, std::make_index_sequence<arity<F>>{});
  run_map<C, T, std::conditional_t<has_condition<F>, bool, T>, MapResult<F, T>>(kernel.plan, loop, context);
}

}}  // namespace weft::detail::kernels::WEFT_ISA
