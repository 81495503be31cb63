// Elementwise functors. A thread reads up to 16 bytes of each input as they are, and only then looks at their type, so
// one kernel in float serves the 16-bit floats too, and one in int64 serves every integer.
#pragma once

#include <utility>

#include "cuda/kernels/math.cuh"
#include "cuda/kernels/walker.cuh"
#include "weft/kernels/map.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

using Chunk = Vector<std::uint32_t, 4>;

struct MapAccess {
  DType element;  // none for a scalar, and for an input that is not read
  int size;       // of an element
  int bytes;      // that a thread reads or writes
  bool repeats;   // whether one element stands for all of a thread's
};

// The arithmetic is in C.
template <class C>
struct MapLaunch {
  static constexpr int output = kernels::most_map_inputs;
  static constexpr int width = std::is_same_v<C, float> ? 4 : 1;  // the elements that are computed together

  Walker<output + 1> walk;  // in bytes
  const char* inputs[output];
  char* out;
  MapAccess accesses[output + 1];
  C scalars[output];
  int lanes;  // a thread's elements: 1, `width`, or twice that
  int gradient_for;
  FaultSink faults;
};

WEFT_DEVICE Chunk read_chunk(const char* from, int bytes) {
  const auto* const words = reinterpret_cast<const std::uint32_t*>(from);
  Chunk chunk{};
  if (bytes == 16) {
    chunk = read<4>(words);
  } else if (bytes == 8) {
    const auto pair = read<2>(words);
    chunk = {pair[0], pair[1]};
  } else if (bytes == 4) {
    chunk.words[0] = *words;
  } else if (bytes == 2) {
    chunk.words[0] = *reinterpret_cast<const std::uint16_t*>(from);
  } else if (bytes == 1) {
    chunk.words[0] = *reinterpret_cast<const std::uint8_t*>(from);
  }
  return chunk;
}

WEFT_DEVICE void write_chunk(char* to, int bytes, Chunk chunk) {
  auto* const words = reinterpret_cast<std::uint32_t*>(to);
  if (bytes == 16) {
    chunk.write(words);
  } else if (bytes == 8) {
    Vector<std::uint32_t, 2>{chunk[0], chunk[1]}.write(words);
  } else if (bytes == 4) {
    *words = chunk[0];
  } else if (bytes == 2) {
    *reinterpret_cast<std::uint16_t*>(to) = static_cast<std::uint16_t>(chunk[0]);
  } else {
    *reinterpret_cast<std::uint8_t*>(to) = static_cast<std::uint8_t>(chunk[0]);
  }
}

// Fills a chunk with its first element.
WEFT_DEVICE Chunk repeated_chunk(Chunk chunk, int size) {
  const std::uint32_t word = chunk[0] * (size == 1 ? 0x01010101U : size == 2 ? 0x00010001U : 1U);
  return {word, word, word, word};
}

// Gives the first four of a chunk's elements, or with `upper` the next four.
template <bool Condition>
WEFT_DEVICE void unpack(Chunk chunk, DType element, bool upper, float scalar, float (&values)[4]) {
  const std::uint32_t halves[2] = {upper ? chunk[2] : chunk[0], upper ? chunk[3] : chunk[1]};
  if (element == DType::none) {
    for_lanes<4>([&](int lane) { values[lane] = scalar; });
  } else if (Condition) {
    for_lanes<4>([&](int lane) { values[lane] = ((upper ? chunk[1] : chunk[0]) >> 8 * lane & 0xFFU) != 0 ? 1 : 0; });
  } else if (element == DType::bfloat16) {
    for_lanes<4>([&](int lane) { values[lane] = widen_half<bfloat16>(halves[lane / 2], lane % 2); });
  } else if (element == DType::float16) {
    for_lanes<4>([&](int lane) { values[lane] = widen_half<float16>(halves[lane / 2], lane % 2); });
  } else {
    for_lanes<4>([&](int lane) { values[lane] = __builtin_bit_cast(float, chunk[lane]); });
  }
}

template <bool Condition, class C>
WEFT_DEVICE void unpack(Chunk chunk, DType element, bool /*upper*/, C scalar, C (&values)[1]) {
  const std::uint64_t bits = chunk[0] | std::uint64_t{chunk[1]} << 32;
  values[0] = Condition ? static_cast<C>(bits != 0) : __builtin_bit_cast(C, bits);
  if (!is_real<C> && element == DType::int32) values[0] = static_cast<std::int32_t>(chunk[0]);
  if (element == DType::none) values[0] = scalar;
}

template <bool Predicate>
WEFT_DEVICE void pack(const float (&values)[4], DType element, bool upper, Chunk& chunk) {
  if constexpr (Predicate) {
    chunk.words[1] = Vector<bool, 4>::of([&](int lane) { return values[lane] != 0; }).words[0];
    if (!upper) chunk.words[0] = chunk[1];
  } else if (element == DType::float32) {
    chunk = Chunk::of([&](int lane) { return __builtin_bit_cast(std::uint32_t, values[lane]); });
  } else {
    for_lanes<2>([&](int i) {
      chunk.words[2 + i] = element == DType::bfloat16 ? narrow_halves<bfloat16>(values[2 * i], values[2 * i + 1])
                                                      : narrow_halves<float16>(values[2 * i], values[2 * i + 1]);
      if (!upper) chunk.words[i] = chunk[2 + i];
    });
  }
}

// A narrower integer takes the low bytes, and so wraps as its own arithmetic would have.
template <bool Predicate, class C>
WEFT_DEVICE void pack(const C (&values)[1], DType /*element*/, bool /*upper*/, Chunk& chunk) {
  const std::uint64_t bits = Predicate ? values[0] != 0 : __builtin_bit_cast(std::uint64_t, values[0]);
  chunk = {static_cast<std::uint32_t>(bits), static_cast<std::uint32_t>(bits >> 32)};
}

using kernels::has_formula;

// Computes the value if `Operand` is -1. If not, it computes the gradient that the launch names, from `Operand` down.
template <class F, int Operand, class C, int Inputs, int Width, std::size_t... I>
WEFT_DEVICE void apply(const MapLaunch<C>& launch, const C (&in)[Inputs][Width], C (&out)[Width],
                       std::index_sequence<I...> operands) {
  constexpr int arity = sizeof...(I);
  const auto each = [&](auto formula) {
    out[0] = formula(0).raw;
    if (Width > 1 && launch.lanes > 1) for_lanes<Width - 1>([&](int lane) { out[lane + 1] = formula(lane + 1).raw; });
  };
  if constexpr (Operand < 0) {
    if constexpr (std::is_base_of_v<kernels::Division, F> && !is_real<C>) {
      if (in[1][0] == 0) return report(launch.faults, ErrorCode::invalid_argument, 0, 0);
    }
    each([&](int lane) { return F::value(Lane<C>(in[I][lane])...); });
  } else {
    if constexpr (has_formula<F, Operand>) {
      if (launch.gradient_for == Operand) {
        return each([&](int lane) {
          return F::template gradient<Operand>(Lane<C>(in[arity + 1][lane]), Lane<C>(in[arity][lane]),
                                               Lane<C>(in[I][lane])...);
        });
      }
    }
    if constexpr (Operand > 0) apply<F, Operand - 1>(launch, in, out, operands);
  }
}

template <class F, class C, bool Gradient>
__global__ void __launch_bounds__(block_threads) map_elements(const __grid_constant__ MapLaunch<C> launch) {
  constexpr int arity = kernels::arity<F>;
  constexpr int inputs = Gradient ? arity + 2 : arity;
  constexpr int width = MapLaunch<C>::width;
  constexpr int output = MapLaunch<C>::output;
  const Index position = launch.walk.first + thread_number();
  if (position >= launch.walk.end) return;
  const auto offsets = launch.walk.locate(position);

  Chunk chunks[inputs];
  for_lanes<inputs>([&](int i) { chunks[i] = read_chunk(launch.inputs[i] + offsets.of[i], launch.accesses[i].bytes); });
  for_lanes<inputs>([&](int i) {
    if (width > 1 && launch.accesses[i].repeats) chunks[i] = repeated_chunk(chunks[i], launch.accesses[i].size);
  });

  Chunk result{};
#pragma unroll 1
  for (bool upper = false;; upper = true) {
    C in[inputs][width];
    unpack<kernels::has_condition<F>>(chunks[0], launch.accesses[0].element, upper, launch.scalars[0], in[0]);
    for_lanes<inputs - 1>([&](int i) {
      unpack<false>(chunks[i + 1], launch.accesses[i + 1].element, upper, launch.scalars[i + 1], in[i + 1]);
    });
    C out[width] = {};
    apply<F, Gradient ? arity - 1 : -1>(launch, in, out, std::make_index_sequence<arity>{});
    pack<std::is_base_of_v<kernels::Predicate, F>>(out, launch.accesses[output].element, upper, result);
    if (width == 1 || upper || launch.lanes <= width) break;
  }
  write_chunk(launch.out + offsets.of[output], launch.accesses[output].bytes, result);
}

template <class T>
using MapArithmetic = std::conditional_t<is_floating<T>, Wide<T>, std::int64_t>;

// The elements are of type T, but for the first input and the output.
template <class T, class First, class Out, class C = MapArithmetic<T>>
WEFT_NOINLINE Outcome launch_map(const kernels::MapPlan<T>& plan, void (*kernel)(MapLaunch<C>), Context& context) {
  constexpr int output = MapLaunch<C>::output;
  constexpr int lanes = MapLaunch<C>::width > 1 ? widest<T> : 1;
  const Walker<output + 1> walk(plan.walk, output);
  MapLaunch<C> own{{}, {}, static_cast<char*>(plan.out), {}, {}, 1, plan.gradient_for, context.faults};
  own.accesses[output] = {dtype_of<Out>, sizeof(Out), 0, false};
  bool wide = lanes > 1 && walk.nearly_divides(lanes) && walk.has_vectors(output, plan.out, sizeof(Out), lanes);
  for (int i = 0; i < output; ++i) {
    own.inputs[i] = static_cast<const char*>(plan.inputs[i]);
    own.scalars[i] = static_cast<C>(plan.scalars[i]);
    if (plan.inputs[i] == nullptr) continue;
    const int size = i == 0 ? sizeof(First) : sizeof(T);
    own.accesses[i] = {i == 0 ? dtype_of<First> : dtype_of<T>, size, 0, walk.strides[0][i] == 0};
    wide = wide && (own.accesses[i].repeats || walk.has_vectors(i, plan.inputs[i], size, lanes));
  }
  const auto start = [&](const Walker<output + 1>& part, int part_lanes) {
    own.walk = part;
    own.lanes = part_lanes;
    for (int i = 0; i <= output; ++i) {
      MapAccess& access = own.accesses[i];
      access.bytes = access.size * (access.repeats ? 1 : part_lanes);
      for (int axis = 0; axis < part.rank; ++axis) own.walk.strides[axis][i] *= access.size;
    }
    return launch(context, kernel, thread_each(part.count()), own);
  };
  if (!wide) return start(walk, 1);
  WEFT_TRY(start(walk.grouped(lanes), lanes));
  return walk.divides(lanes) ? Outcome{} : start(walk.left_over(lanes), 1);
}

template <class F, std::size_t... I>
constexpr bool has_any_formula(std::index_sequence<I...> /*operands*/) {
  return (has_formula<F, I> || ...);
}

template <class F, class T>
Outcome run(const kernels::Map<F, T>& kernel, Context& context) {
  using C = MapArithmetic<T>;
  if constexpr (is_floating<T> || std::is_base_of_v<kernels::AnyNumber, F>) {
    void (*body)(MapLaunch<C>) = map_elements<F, C, false>;
    if constexpr (is_floating<T> && has_any_formula<F>(std::make_index_sequence<kernels::arity<F>>{})) {
      if (kernel.plan.gradient_for >= 0) body = map_elements<F, C, true>;
    }
    using First = std::conditional_t<kernels::has_condition<F>, bool, T>;
    return launch_map<T, First, kernels::MapResult<F, T>>(kernel.plan, body, context);
  } else {
    return {ErrorCode::unsupported, F::name, "it takes floating-point numbers only"};
  }
}

}}  // namespace weft::detail::gpu::WEFT_RELEASE
