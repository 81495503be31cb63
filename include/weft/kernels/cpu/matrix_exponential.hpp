// A matrix is halved until it is small, goes into Taylor's series, and is squared as often. The series is a polynomial
// in the fourth power, after Paterson and Stockmeyer. All the work is in products, so it runs on the register tile.
#pragma once

#include "weft/kernels/cpu/math/basic.hpp"
#include "weft/kernels/cpu/product.hpp"
#include "weft/kernels/cpu/scratch.hpp"
#include "weft/kernels/decomposition.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

// The largest sum of sizes along a column.
template <class T>
T column_norm(const T* a, Index n) {
  Pack<T> most = 0;
  for_each_vector<T>(n, [&](Index j, auto count) {
    Pack<T> total = 0;
    for (Index i = 0; i < n; ++i) total += abs(load(a + i * n + j, count));
    most = maximum(most, total);
  });
  return fold_lanes(most, [](auto x, auto y) { return maximum(x, y); });
}

// `room` holds six matrices.
template <class T>
void exponentiate(const T* a, T* y, Index n, T* room, T* workspace) {
  constexpr int degree = sizeof(T) == 4 ? 12 : 20;  // which gives every digit up to a norm of 1.5
  const Index size = n * n;
  const auto power = [&](int exponent) { return room + (exponent - 1) * size; };
  const auto times = [&](const T* left, const T* right, T* to, bool adds) {
    multiply<T>({n, n, n, {left, n, 1}, Matrix<T>{right, n, 1}, to, n, nullptr, adds}, workspace);
  };
  const T norm = column_norm(a, n);
  T scale = is_finite(norm) ? 1 : not_a_number<T>;
  int squarings = 0;
  for (; is_finite(norm) && norm * scale > static_cast<T>(1.5); ++squarings) scale /= 2;
  for_each_vector<T>(size, [&](Index at, auto count) { store(room + at, load(a + at, count) * scale, count); });
  for (int exponent = 2; exponent <= 4; ++exponent) times(power(exponent - 1), room, power(exponent), false);

  T factors[as_size(degree + 1)] = {1};
  for (int i = 1; i <= degree; ++i) factors[i] = factors[i - 1] / static_cast<T>(i);
  T* const turns[] = {power(5), power(6)};
  int turn = 0;
  for (int first = degree - 4; first >= 0; first -= 4, turn ^= 1) {
    T* const to = turns[turn];
    for_each_vector<T>(size, [&](Index at, auto count) {
      Pack<T> sum = 0;
      for (int i = first + 4 == degree ? 4 : 3; i > 0; --i)
        sum = fma(load(power(i) + at, count), factors[first + i], sum);
      store(to + at, sum, count);
    });
    for (Index i = 0; i < n; ++i) to[i * (n + 1)] += factors[first];
    if (first + 4 < degree) times(turns[turn ^ 1], power(4), to, true);
  }
  for (; squarings > 0; --squarings, turn ^= 1) times(turns[turn ^ 1], turns[turn ^ 1], turns[turn], false);
  WEFT_LIBC(memcpy)(y, turns[turn ^ 1], static_cast<std::size_t>(size) * sizeof(T));
}

template <class T>
void run(const MatrixExponential<T>& kernel, Context& context) {
  const Index n = kernel.n;
  if (kernel.count * n == 0) return;
  Team team = team_for(context, Gate::softmax, kernel.count * n * n * 8);
  team.workers = static_cast<int>(smaller<Index>(team.workers, kernel.count));
  const Scratch<T> room(context, 6 * n * n, team.workers),
      workspace(context, product_workspace<T>(n, n, n), team.workers);
  if (!room || !workspace) return;
  for_each_range(context, team, Cap::matmul_rows, kernel.count, 1, [&](Index begin, Index end, int worker) {
    for (Index at = begin; at < end; ++at)
      exponentiate(kernel.a + at * n * n, kernel.y + at * n * n, n, room.data(worker), workspace.data(worker));
  });
}

}}  // namespace weft::detail::kernels::WEFT_ISA
