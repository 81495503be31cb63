// The rows of a batch never meet. So while the weight is small, a block takes one row through all the steps in one
// launch, reading the weight from the cache. Otherwise each step is a matrix product and a kernel for the gates.
#include "cuda/kernels/grid.cuh"
#include "cuda/libraries/library.hpp"
#include "cuda/libraries/product.hpp"
#include "weft/kernels/recurrent.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

namespace {

using kernels::CellKind;
using kernels::Recurrence;
using kernels::RecurrenceGradient;
using kernels::Sequence;

constexpr int most_row_width = 2048;

template <class T>
__device__ T logistic(T x) {
  return 1 / (1 + ::exp(-x));
}

// Where one unit of one row is in each array, at one step.
struct Unit {
  Index own;  // in [batch, hidden]
  Index gate, before, after;

  __device__ Unit(const Sequence& sequence, Index step, Index row, Index unit)
      : own(row * sequence.hidden + unit),
        gate((step * sequence.batch + row) * sequence.width() + unit),
        before(sequence.slot_before(step) * sequence.batch * sequence.hidden + own),
        after(sequence.slot_after(step) * sequence.batch * sequence.hidden + own) {}
};

// Returns the new state. `product(column)` is this row's state x weight.
template <class T, class Column>
__device__ T advance(const Recurrence<T>& kernel, Index step, Index row, Index unit, Column product) {
  const Unit at(kernel.sequence, step, row, unit);
  const Index n = kernel.sequence.hidden;
  T* const gates = kernel.gates + at.gate;
  const auto share = [&](int gate) {
    return product(gate * n + unit) + (kernel.bias != nullptr ? kernel.bias[gate * n + unit] : 0);
  };
  const auto sum = [&](int gate) { return gates[gate * n] + share(gate); };
  T state;
  if (kernel.sequence.kind == CellKind::lstm) {
    const T opened[] = {logistic(sum(0)), logistic(sum(1)), ::tanh(sum(2)), logistic(sum(3))};
    const T cell = opened[1] * kernel.memory[kernel.keeps ? at.before : at.own] + opened[0] * opened[2];
    kernel.memory[kernel.keeps ? at.after : at.own] = cell;
    for (int gate = 0; gate < 4; ++gate) gates[gate * n] = opened[gate];
    state = opened[3] * ::tanh(cell);
  } else if (kernel.sequence.kind == CellKind::gru) {
    const T reset = logistic(sum(0));
    const T update = logistic(sum(1));
    const T hidden_share = share(2);
    const T fresh = ::tanh(reset * hidden_share + gates[2 * n]);
    state = update * (kernel.states[at.before] - fresh) + fresh;
    kernel.memory[kernel.keeps ? at.after : at.own] = hidden_share;
    gates[0] = reset;
    gates[n] = update;
    gates[2 * n] = fresh;
  } else {
    const T x = sum(0);
    state = kernel.sequence.kind == CellKind::tanh ? ::tanh(x) : x < 0 ? 0 : x;
  }
  return kernel.states[at.after] = state;
}

// `carried` is the gradient for the state after the step, without the output's. It writes the step's gradients, and
// returns the part of the gradient for the state before that bypasses the weight.
template <class T>
__device__ T retreat(const RecurrenceGradient<T>& kernel, Index step, Index row, Index unit, T carried) {
  const Sequence& sequence = kernel.sequence;
  const Unit at(sequence, step, row, unit);
  const Index n = sequence.hidden;
  const T* const gates = kernel.gates + at.gate;
  T* const to = kernel.projection_gradient + at.gate;
  const T state =
      carried + (kernel.output_gradient != nullptr ? kernel.output_gradient[step * sequence.batch * n + at.own] : 0);
  if (sequence.kind == CellKind::lstm) {
    const T input = gates[0], forget = gates[n], fresh = gates[2 * n], output = gates[3 * n];
    const T squashed = ::tanh(kernel.memory[at.after]);
    const T old_cell = kernel.memory[at.before];
    const T cell = state * output * (1 - squashed * squashed) + kernel.cell_gradient[at.own];
    to[0] = cell * input * fresh * (1 - input);
    to[n] = cell * forget * old_cell * (1 - forget);
    to[2 * n] = cell * input * (1 - fresh * fresh);
    to[3 * n] = state * output * squashed * (1 - output);
    kernel.cell_gradient[at.own] = cell * forget;
    return 0;
  }
  if (sequence.kind == CellKind::gru) {
    const T reset = gates[0], update = gates[n], fresh = gates[2 * n];
    const T for_fresh = state * (1 - update) * (1 - fresh * fresh);
    const T for_reset = for_fresh * reset * kernel.memory[at.after] * (1 - reset);
    const T for_update = state * (1 - update) * update * (kernel.states[at.before] - fresh);
    T* const products = kernel.product_gradient + at.gate;
    to[0] = products[0] = for_reset;
    to[n] = products[n] = for_update;
    to[2 * n] = for_fresh;
    products[2 * n] = for_fresh * reset;
    return state * update;
  }
  const T y = kernel.states[at.after];
  to[0] = sequence.kind == CellKind::tanh ? state * (1 - y * y) : y <= 0 ? 0 : state;
  return 0;
}

// A block's product of one row, in shared memory, with a row-major [depth, columns] matrix. With fewer columns than
// threads, the depth is cut into parts.
template <class T>
struct RowProduct {
  const T* matrix;
  int depth, columns;
  T* row;
  T* sums;
  int parts = larger(static_cast<int>(blockDim.x) / columns, 1);

  __device__ void compute() const {
    __syncthreads();
    const int length = (depth + parts - 1) / parts;
    for (int at = static_cast<int>(threadIdx.x); at < parts * columns; at += static_cast<int>(blockDim.x)) {
      const int first = at / columns * length;
      const int end = smaller(first + length, depth);
      const T* const column = matrix + at % columns;
      T sum = 0;
#pragma unroll 16
      for (int d = first; d < end; ++d) sum += row[d] * __ldg(column + d * columns);
      sums[at] = sum;
    }
    __syncthreads();
  }

  __device__ T operator()(Index column) const {
    T sum = 0;
    for (int part = 0; part < parts; ++part) sum += sums[part * columns + column];
    return sum;
  }
};

template <class T>
__global__ void __launch_bounds__(most_block_threads)
    advance_rows(const __grid_constant__ Recurrence<T> kernel, const T* transposed_weight) {
  __shared__ T state[most_row_width];
  __shared__ T sums[most_row_width];
  const Sequence& sequence = kernel.sequence;
  const Index n = sequence.hidden;
  const RowProduct<T> product{transposed_weight, static_cast<int>(n), static_cast<int>(sequence.width()), state, sums};
  const Index row = blockIdx.x;
  const T* const first = kernel.states + (sequence.first_slot() * sequence.batch + row) * n;
  for (Index unit = threadIdx.x; unit < n; unit += blockDim.x) state[unit] = first[unit];
  for (Index turn = 0; turn < sequence.steps; ++turn) {
    product.compute();
    for (Index unit = threadIdx.x; unit < n; unit += blockDim.x) {
      state[unit] = advance(kernel, sequence.step_at(turn), row, unit, product);
    }
  }
}

template <class T>
__global__ void __launch_bounds__(most_block_threads)
    retreat_rows(const __grid_constant__ RecurrenceGradient<T> kernel) {
  __shared__ T slopes[most_row_width];
  __shared__ T sums[most_row_width];
  const Sequence& sequence = kernel.sequence;
  const Index n = sequence.hidden;
  const Index width = sequence.width();
  const RowProduct<T> product{kernel.weight, static_cast<int>(width), static_cast<int>(n), slopes, sums};
  const Index row = blockIdx.x;
  T* const carried = kernel.state_gradient + row * n;
  for (Index turn = sequence.steps - 1; turn >= 0; --turn) {
    const Index step = sequence.step_at(turn);
    const T* const written = kernel.product_gradient + (step * sequence.batch + row) * width;
    for (Index unit = threadIdx.x; unit < n; unit += blockDim.x) {
      carried[unit] = retreat(kernel, step, row, unit, carried[unit]);
      for (Index at = unit; at < width; at += n) slopes[at] = written[at];
    }
    product.compute();
    for (Index unit = threadIdx.x; unit < n; unit += blockDim.x) carried[unit] += product(unit);
  }
}

template <class T>
__global__ void advance_step(const __grid_constant__ Recurrence<T> kernel, Index step, const T* products) {
  const Sequence& sequence = kernel.sequence;
  const Index at = thread_number();
  if (at >= sequence.batch * sequence.hidden) return;
  const Index row = at / sequence.hidden;
  const T* const own = products + row * sequence.width();
  advance(kernel, step, row, at % sequence.hidden, [own](Index column) { return own[column]; });
}

template <class T>
__global__ void retreat_step(const __grid_constant__ RecurrenceGradient<T> kernel, Index step) {
  const Index n = kernel.sequence.hidden;
  const Index at = thread_number();
  if (at >= kernel.sequence.batch * n) return;
  kernel.state_gradient[at] = retreat(kernel, step, at / n, at % n, kernel.state_gradient[at]);
}

// The threads of a block that takes a whole row, or 0 where going step by step is faster.
template <class T>
int row_threads(Context& context, const Sequence& sequence) {
  if (sequence.steps < 2 || sequence.width() > most_row_width) return 0;
  const Index weights = sequence.width() * sequence.hidden;
  const Index bytes = divide_up(sequence.batch, context.multiprocessors) * weights * Index{sizeof(T)};
  if (bytes > context.attachment<LibraryLimits>().most_streamed_bytes) return 0;
  return static_cast<int>(smaller<Index>(round_up(divide_up(weights, 16), 32), most_block_threads));
}

template <class T>
Strided<T> matrix_at(T* data, Index number, Index rows, Index columns) {
  return {data + number * rows * columns, {{rows, columns}, {columns, 1}}};
}

}  // namespace

template <class T>
Outcome run(const Recurrence<T>& kernel, Context& context) {
  const Sequence& sequence = kernel.sequence;
  const Index batch = sequence.batch, hidden = sequence.hidden, width = sequence.width();
  if (sequence.steps == 0 || batch == 0 || hidden == 0) return {};
  const Strided<const T> weight = matrix_at(kernel.weight, 0, width, hidden).transposed();
  if (const int threads = row_threads<T>(context, sequence); threads != 0) {
    const Staged transposed(context, weight, row_major_layout(weight.layout.extents));
    WEFT_TRY(transposed.load());
    return launch(context, advance_rows<T>, {batch, threads}, kernel, transposed->data);
  }

  const Scratch room(context, static_cast<std::size_t>(batch * width) * sizeof(T));
  if (!room) return room.failure();
  const Strided<T> products = matrix_at(room.as<T>(), 0, batch, width);
  for (Index turn = 0; turn < sequence.steps; ++turn) {
    const Index step = sequence.step_at(turn);
    const Strided<T> before = matrix_at(kernel.states, sequence.slot_before(step), batch, hidden);
    WEFT_TRY(multiply<T, T>(context, {before, weight, products}));
    WEFT_TRY(launch(context, advance_step<T>, thread_each(batch * hidden), kernel, step, products.data));
  }
  return {};
}

template <class T>
Outcome run(const RecurrenceGradient<T>& kernel, Context& context) {
  const Sequence& sequence = kernel.sequence;
  const Index batch = sequence.batch, hidden = sequence.hidden, width = sequence.width();
  if (sequence.steps == 0 || batch == 0 || hidden == 0) return {};
  if (const int threads = row_threads<T>(context, sequence); threads != 0) {
    return launch(context, retreat_rows<T>, {batch, threads}, kernel);
  }
  for (Index turn = sequence.steps - 1; turn >= 0; --turn) {
    const Index step = sequence.step_at(turn);
    WEFT_TRY(launch(context, retreat_step<T>, thread_each(batch * hidden), kernel, step));
    WEFT_TRY(multiply<T, T>(context, {.a = matrix_at(kernel.product_gradient, step, batch, width),
                                      .b = matrix_at(kernel.weight, 0, width, hidden),
                                      .c = matrix_at(kernel.state_gradient, 0, batch, hidden),
                                      .accumulates = sequence.kind == CellKind::gru}));
  }
  return {};
}

}}  // namespace weft::detail::gpu::WEFT_RELEASE

#include "cuda/entry.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

WEFT_COMPILE_CUDA_REAL(kernels::Recurrence)
WEFT_COMPILE_CUDA_REAL(kernels::RecurrenceGradient)

}}  // namespace weft::detail::gpu::WEFT_RELEASE
