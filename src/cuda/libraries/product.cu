#include "cuda/kernels/grid.cuh"
#include "cuda/libraries/cublaslt.hpp"
#include "cuda/libraries/product.hpp"
#include "weft/kernels/matmul.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

namespace {

// Integers wrap around.
template <class T>
using Total = std::conditional_t<is_floating<T>, Wide<T>, std::conditional_t<sizeof(T) == 8, std::uint64_t, unsigned>>;

template <class T>
struct Matrices {
  T* data;
  Index row, column;
  Layout batch;
};

template <class T, class Result>
struct PlainProduct {
  Matrices<const T> a, b;
  Matrices<Result> c;
  const Result* bias;
  Index m, n, k;
  Total<T> scale;
  bool accumulates;
};

constexpr int plain_threads = plain_side * plain_side;

// Neighboring threads read along whichever axis is closer in memory.
template <class T>
__device__ void load_lines(Total<T> (&to)[plain_side][plain_depth + 1], const T* from, Index lines, Index line_step,
                           Index depth, Index depth_step) {
  const bool along = depth_step <= line_step;
  WEFT_UNROLL
  for (int turn = 0; turn < plain_side * plain_depth / plain_threads; ++turn) {
    const int at = turn * plain_threads + static_cast<int>(threadIdx.x);
    const int line = along ? at / plain_depth : at % plain_side;
    const int place = along ? at % plain_depth : at / plain_side;
    to[line][place] =
        line < lines && place < depth ? convert<Total<T>>(from[line * line_step + place * depth_step]) : 0;
  }
}

template <class T, class Result>
__global__ void __launch_bounds__(plain_threads) multiply_squares(const __grid_constant__ PlainProduct<T, Result> job) {
  __shared__ Total<T> rows[plain_side][plain_depth + 1];
  __shared__ Total<T> columns[plain_side][plain_depth + 1];
  const int row = static_cast<int>(threadIdx.x) / plain_side;
  const int column = static_cast<int>(threadIdx.x) % plain_side;
  const Index down = divide_up(job.m, plain_side);
  const Index across = divide_up(job.n, plain_side);
  const Index square = blockIdx.x;
  const Index j = square % across * plain_side;
  const Index i = square / across % down * plain_side;
  const Index matrix = square / across / down;
  const Index a = job.a.batch.offset_of(matrix) + i * job.a.row;
  const Index b = job.b.batch.offset_of(matrix) + j * job.b.column;
  Total<T> sum = 0;
  for (Index d = 0; d < job.k; d += plain_depth) {
    load_lines(rows, job.a.data + a + d * job.a.column, job.m - i, job.a.row, job.k - d, job.a.column);
    load_lines(columns, job.b.data + b + d * job.b.row, job.n - j, job.b.column, job.k - d, job.b.row);
    __syncthreads();
    Total<T> round = 0;
    WEFT_UNROLL
    for (int place = 0; place < plain_depth; ++place) round += rows[row][place] * columns[column][place];
    sum += round;
    __syncthreads();
  }
  if (i + row >= job.m || j + column >= job.n) return;
  Result& to = job.c.data[job.c.batch.offset_of(matrix) + (i + row) * job.c.row + (j + column) * job.c.column];
  sum *= job.scale;
  if (job.bias != nullptr) sum += convert<Total<T>>(job.bias[j + column]);
  if (job.accumulates) sum += convert<Total<T>>(to);
  to = convert<Result>(sum);
}

template <class T>
Matrices<T> matrices_of(const Strided<T>& x) {
  const int axes = x.layout.rank() - 2;
  return {
      x.data, x.layout.strides[axes], x.layout.strides[axes + 1], {part(x.layout.extents, 0, axes), x.layout.strides}};
}

template <class T, class Result>
Outcome multiply_plainly(Context& context, const Product<T, Result>& job) {
  const Extents& extents = job.c.layout.extents;
  const int axes = extents.size() - 2;
  const Index m = extents[axes];
  const Index n = extents[axes + 1];
  const Index squares = product(extents, 0, axes) * divide_up(m, plain_side) * divide_up(n, plain_side);
  const PlainProduct<T, Result> plain{matrices_of(job.a),
                                      matrices_of(job.b),
                                      matrices_of(job.c),
                                      job.bias,
                                      m,
                                      n,
                                      job.a.layout.extents.back(),
                                      static_cast<Total<T>>(job.scale),
                                      job.accumulates};
  return launch(context, multiply_squares<T, Result>, {squares, plain_threads}, plain);
}

// Each array is [count, rows, columns], in a form that cuBLASLt reads.
template <class T, class Result>
Outcome multiply_part(Context& context, Product<T, Result> job) {
  const Extents& extents = job.c.layout.extents;
  const Outcome outcome = run_on_cublaslt(
      context, {cuda_type<T>, cuda_type<Result>, extents[0], extents[1], extents[2], job.a.layout.extents[2],
                *blas_form(job.a.layout), *blas_form(job.b.layout), *blas_form(job.c.layout), job.a.data, job.b.data,
                job.bias, job.c.data, job.scale, job.accumulates});
  if (!is_declined(outcome)) return outcome;
  if (job.bias == nullptr || job.accumulates) return multiply_plainly(context, job);

  // Fewer of the library's kernels can add a bias than can add to the result.
  WEFT_TRY(copy_array(context, job.c, Strided<const Result>{job.bias, {extents, {0, 0, 1}}}));
  job.bias = nullptr;
  job.accumulates = true;
  return multiply_part(context, job);
}

template <class T>
Strided<T> with_one_batch_axis(const Strided<T>& x) {
  const auto& [extents, strides] = x.layout;
  const int axes = extents.size() - 2;
  return {x.data,
          {{product(extents, 0, axes), extents[axes], extents[axes + 1]},
           {*single_stride(x.layout, axes), strides[axes], strides[axes + 1]}}};
}

template <class T, class Result>
Outcome multiply_floats(Context& context, const Product<T, Result>& job) {
  const LibraryLimits& limits = context.attachment<LibraryLimits>();
  const ProductPlan plan = plan_product({{job.a.layout, job.a.data, sizeof(T)},
                                         {job.b.layout, job.b.data, sizeof(T)},
                                         {job.c.layout, job.c.data, sizeof(Result)}},
                                        is_half<T> || (std::is_same_v<T, float> && context.tf32), limits);
  if (plan.plain) return multiply_plainly(context, job);

  const Staged a(context, job.a, plan.copies[0]);
  const Staged b(context, job.b, plan.copies[1]);
  const Staged c(context, job.c, plan.copies[2]);
  const Index n = job.c.layout.extents.back();
  const Index padded = c->layout.extents.back();
  const Staged bias(context, Strided<const Result>{job.bias, {n, 1}},
                    job.bias != nullptr && padded != n ? std::optional(Layout{padded, 1}) : std::nullopt);
  WEFT_TRY(a.load());
  WEFT_TRY(b.load());
  WEFT_TRY(bias.load());
  WEFT_TRY(job.accumulates ? c.load() : c.reserve());

  const Product<T, Result> whole{with_one_batch_axis(*a), with_one_batch_axis(*b), with_one_batch_axis(*c)};
  const Extents& extents = whole.c.layout.extents;
  for (Index first = 0; first < extents[0]; first += limits.most_matrices) {
    const Index count = smaller(limits.most_matrices, extents[0] - first);
    for (Index row = 0; row < extents[1]; row += limits.most_rows) {
      const Index rows = smaller(limits.most_rows, extents[1] - row);
      WEFT_TRY(multiply_part<T, Result>(
          context, {whole.a.narrowed(0, first, count).narrowed(1, row, rows), whole.b.narrowed(0, first, count),
                    whole.c.narrowed(0, first, count).narrowed(1, row, rows), job.scale, job.accumulates, bias->data}));
    }
  }
  return c.store();
}

}  // namespace

template <class T, class Result>
Outcome multiply(Context& context, const Product<T, Result>& job) {
  if (job.c.layout.count() == 0) return {};
  if constexpr (is_floating<T>) {
    return multiply_floats(context, job);
  } else {
    return multiply_plainly(context, job);
  }
}

template Outcome multiply(Context&, const Product<float>&);
template Outcome multiply(Context&, const Product<double>&);
template Outcome multiply(Context&, const Product<float16>&);
template Outcome multiply(Context&, const Product<bfloat16>&);
template Outcome multiply(Context&, const Product<float16, float>&);
template Outcome multiply(Context&, const Product<bfloat16, float>&);

template <class T>
Outcome run(const kernels::Matmul<T>& kernel, Context& context) {
  const auto layout = [&](Index rows, Index columns, const Extents& steps, Index row_step, Index column_step) {
    return Layout{joined(kernel.batch, {rows, columns}), joined(steps, {row_step, column_step})};
  };
  return multiply(context,
                  Product<T>{.a = {kernel.a, layout(kernel.m, kernel.k, kernel.a_batch, kernel.a_row, kernel.a_column)},
                             .b = {kernel.b, layout(kernel.k, kernel.n, kernel.b_batch, kernel.b_row, kernel.b_column)},
                             .c = {kernel.c, row_major_layout(joined(kernel.batch, {kernel.m, kernel.n}))},
                             .bias = kernel.bias});
}

}}  // namespace weft::detail::gpu::WEFT_RELEASE

#include "cuda/entry.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

WEFT_COMPILE_CUDA_FLOATING(kernels::Matmul)
WEFT_COMPILE_CUDA(kernels::Matmul<std::int64_t>)
WEFT_COMPILE_CUDA(kernels::Matmul<std::int32_t>)
WEFT_COMPILE_CUDA(kernels::Matmul<std::uint8_t>)

}}  // namespace weft::detail::gpu::WEFT_RELEASE
