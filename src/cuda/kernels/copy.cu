// Copies, conversions and fills.
#include "weft/kernels/copy.hpp"

#include "cuda/kernels/walker.cuh"
#include "weft/kernels/interleave.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {
namespace {

template <class To, class From, int N>
__global__ void __launch_bounds__(block_threads)
    copy_elements(To* to, const From* from, Wide<From> value, const __grid_constant__ Walker<2> walk) {
  const Index position = walk.first + thread_number();
  if (position >= walk.end) return;
  const auto offsets = walk.locate(position);
  to += offsets.of[0];
  if (from == nullptr || walk.strides[0][1] == 0) {
    if (from != nullptr) value = read_one(from + offsets.of[1]);
    return write_each<N>(to, [&](int) { return convert<Wide<To>>(value); });
  }
  const Vector<From, N> values = read<N>(from + offsets.of[1]);
  if constexpr (std::is_same_v<To, From>) {
    values.write(to);
  } else {
    write_each<N>(to, [&](int lane) { return convert<Wide<To>>(values[lane]); });
  }
}

// A matrix whose source is contiguous down its columns, and whose target is contiguous along its rows.
struct Transposition {
  static constexpr int side = warp_threads;

  Index rows;
  Index columns;
  Index to_row_step;
  Index from_column_step;
  Divisor row_tiles;
  Divisor column_tiles;
  Walker<2> matrices;
};

template <class To, class From>
__global__ void __launch_bounds__(block_threads)
    copy_tiles(To* to, const From* from, const __grid_constant__ Transposition plan) {
  constexpr int side = Transposition::side;
  constexpr int warps = block_threads / side;
  __shared__ Wide<From> tile[side][side + 1];  // the extra column spreads a column over the banks
  Index rest = blockIdx.x;
  const Index column = plan.column_tiles.peel(rest) * side;
  const Index row = plan.row_tiles.peel(rest) * side;
  const auto offsets = plan.matrices.locate(rest);
  const int lane = static_cast<int>(threadIdx.x) % side;
  const int warp = static_cast<int>(threadIdx.x) / side;
  const Index rows = smaller<Index>(side, plan.rows - row);
  const Index columns = smaller<Index>(side, plan.columns - column);
  sweep(
      warp, lane < rows ? columns : 0, warps,
      [&](Index at) { return read<1>(from + offsets.of[1] + (column + at) * plan.from_column_step + row + lane); },
      [&](Index at, Vector<From, 1> value) { tile[at][lane] = value[0]; });
  __syncthreads();
  for (int at = warp; at < rows && lane < columns; at += warps) {
    write_one(to + offsets.of[0] + (row + at) * plan.to_row_step + column + lane, convert<Wide<To>>(tile[lane][at]));
  }
}

template <class To, class From>
Outcome transpose(To* to, const From* from, const Walker<2>& walk, int down, Context& context) {
  const Index rows = walk.extents[down].value();
  const Index columns = walk.extents[0].value();
  kernels::Walk<2> others;
  for (int axis = walk.rank - 1; axis > 0; --axis) {
    if (axis == down) continue;
    others.extents.push_back(walk.extents[axis].value());
    for (int i = 0; i < 2; ++i) others.strides[i].push_back(walk.strides[axis][i]);
  }
  const Transposition plan{rows,
                           columns,
                           walk.strides[down][0],
                           walk.strides[0][1],
                           divide_up(rows, Transposition::side),
                           divide_up(columns, Transposition::side),
                           Walker<2>(others)};
  const Index tiles = plan.row_tiles.value() * plan.column_tiles.value() * plan.matrices.count();
  return launch(context, copy_tiles<To, From>, {tiles}, to, from, plan);
}

template <class To, class From>
Outcome copy(To* to, const From* from, Wide<From> value, const Walker<2>& walk, Context& context) {
  constexpr int lanes = smaller(widest<To>, widest<From>);
  const bool repeats = from == nullptr || walk.strides[0][1] == 0;
  if (walk.nearly_divides(lanes) && walk.has_vectors(0, to, lanes) && (repeats || walk.has_vectors(1, from, lanes))) {
    const Walker<2> groups = walk.grouped(lanes);
    const Walker<2> rest = walk.left_over(lanes);
    WEFT_TRY(launch(context, copy_elements<To, From, lanes>, thread_each(groups.count()), to, from, value, groups));
    return launch(context, copy_elements<To, From, 1>, thread_each(rest.count()), to, from, value, rest);
  }
  // With fewer rows or columns most of a tile would idle, and the cache gathers those well enough.
  constexpr Index fewest = 8;
  for (int axis = 1; axis < walk.rank && !repeats && walk.strides[0][0] == 1 && walk.strides[0][1] > 1; ++axis) {
    if (walk.strides[axis][1] == 1 && smaller(walk.extents[axis].value(), walk.extents[0].value()) >= fewest) {
      return transpose(to, from, walk, axis, context);
    }
  }
  return launch(context, copy_elements<To, From, 1>, thread_each(walk.count()), to, from, value, walk);
}

// Calls `body(T{})`.
template <class Body>
WEFT_DEVICE void with_element(DType element, Body body) {
  switch (element) {
    case DType::boolean: return body(bool{});
    case DType::uint8: return body(std::uint8_t{});
    case DType::int32: return body(std::int32_t{});
    case DType::int64: return body(std::int64_t{});
    case DType::float16: return body(float16{});
    case DType::bfloat16: return body(bfloat16{});
    case DType::float32: return body(float{});
    default: return body(double{});
  }
}

// One kernel for all the conversions that training does not wait on.
__global__ void __launch_bounds__(block_threads)
    convert_elements(void* to, DType target, const void* from, DType source, const __grid_constant__ Walker<2> walk) {
  const Index position = thread_number();
  if (position >= walk.end) return;
  const auto offsets = walk.locate(position);
  with_element(source, [&](auto source_type) {
    const auto value = read_one(static_cast<const decltype(source_type)*>(from) + offsets.of[1]);
    with_element(target, [&](auto target_type) {
      using To = decltype(target_type);
      write_one(static_cast<To*>(to) + offsets.of[0], convert<Wide<To>>(value));
    });
  });
}

template <class T, int N>
__global__ void __launch_bounds__(block_threads)
    interleave(const __grid_constant__ kernels::Interleave<T> kernel, Divisor vectors) {
  Index row = thread_number();
  T* const to = kernel.out + row * N;
  Index column = vectors.peel(row) * N;
  if (row >= kernel.rows) return;
  int part = 0;
  while (column >= kernel.widths[part]) column -= kernel.widths[part++];
  read<N>(kernel.parts[part] + row * kernel.widths[part] + column).write(to);
}

}  // namespace

template <class To, class From>
Outcome run(const kernels::Copy<To, From>& kernel, Context& context) {
  const Walker<2> walk(kernel.walk, 0);
  constexpr bool to_float = std::is_same_v<To, float> && (is_half<From> || std::is_same_v<From, std::uint8_t>);
  if (kernel.from == nullptr || std::is_same_v<To, From>) {
    using Bits = BitsOf<To>;
    const auto value = __builtin_bit_cast(Bits, convert<To>(kernel.value));
    return copy(reinterpret_cast<Bits*>(kernel.to), reinterpret_cast<const Bits*>(kernel.from), value, walk, context);
  }
  if constexpr (to_float || (is_half<To> && std::is_same_v<From, float>)) {
    return copy(kernel.to, kernel.from, 0, walk, context);
  } else {
    return launch(context, convert_elements, thread_each(walk.count()), kernel.to, dtype_of<To>, kernel.from,
                  dtype_of<From>, walk);
  }
}

template <class T>
Outcome run(const kernels::Interleave<T>& kernel, Context& context) {
  using Bits = BitsOf<T>;
  int lanes = lanes_for<T>(kernel.width, kernel.out);
  for (int i = 0; i < kernel.count; ++i) lanes = smaller(lanes, lanes_for<T>(kernel.widths[i], kernel.parts[i]));
  return launch(context, lanes > 1 ? interleave<Bits, widest<T>> : interleave<Bits, 1>,
                thread_each(kernel.rows * kernel.width / lanes), __builtin_bit_cast(kernels::Interleave<Bits>, kernel),
                kernel.width / lanes);
}

}}  // namespace weft::detail::gpu::WEFT_RELEASE

#include "cuda/entry.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

#define WEFT_ROW(To)                                 \
  WEFT_COMPILE_CUDA(kernels::Copy<To, float>)        \
  WEFT_COMPILE_CUDA(kernels::Copy<To, double>)       \
  WEFT_COMPILE_CUDA(kernels::Copy<To, float16>)      \
  WEFT_COMPILE_CUDA(kernels::Copy<To, bfloat16>)     \
  WEFT_COMPILE_CUDA(kernels::Copy<To, std::int64_t>) \
  WEFT_COMPILE_CUDA(kernels::Copy<To, std::int32_t>) \
  WEFT_COMPILE_CUDA(kernels::Copy<To, std::uint8_t>) \
  WEFT_COMPILE_CUDA(kernels::Copy<To, bool>)
WEFT_ROW(float)
WEFT_ROW(double)
WEFT_ROW(float16)
WEFT_ROW(bfloat16)
WEFT_ROW(std::int64_t)
WEFT_ROW(std::int32_t)
WEFT_ROW(std::uint8_t)
WEFT_ROW(bool)

WEFT_COMPILE_CUDA_ELEMENTS(kernels::Interleave)

}}  // namespace weft::detail::gpu::WEFT_RELEASE
