#include <gtest/gtest.h>

#include "kernels/tile_support.hpp"

namespace weft::test { namespace {

using detail::Cap;
using detail::Gate;
using detail::kernels::Matmul;

struct Strides {
  Index row, column, span;
};

// Row-major or column-major, with or without gaps, or broadcast.
Strides draw_strides(Draws& draws, Index rows, Index columns) {
  const Index gap = draws.below(2) * 3;
  Strides strides = draws.one_in(2) ? Strides{columns + gap, 1, 0} : Strides{1, rows + gap, 0};
  if (draws.one_in(5)) strides = {draws.below(2) * 2 * columns, draws.below(3), 0};
  if (rows > 0 && columns > 0) strides.span = (rows - 1) * strides.row + (columns - 1) * strides.column + 1;
  return strides;
}

template <class T>
void expect_plain_loop(Draws& draws, Index m, Index n, Index k, bool spoiled = false) {
  SCOPED_TRACE(::testing::Message() << "m " << m << ", n " << n << ", k " << k);
  const Index outer = 1 + draws.below(2);
  const Index inner = 1 + draws.below(2);
  const Strides left = draw_strides(draws, m, k);
  const Strides right = draw_strides(draws, k, n);
  auto a = draws.whole<T>(outer * left.span);
  auto b = draws.whole<T>(inner * right.span);
  if (spoiled) spoil(draws, draws.one_in(2) ? a : b);
  const auto bias = draws.whole<T>(draws.below(2) * n);
  std::vector<T> expected;
  for (Index product = 0; product < outer * inner; ++product) {
    for (Index at = 0; at < m * n; ++at) {
      const T* const row = a.data() + (k > 0 ? product / inner * left.span + at / n * left.row : 0);
      const T* const column = b.data() + (k > 0 ? product % inner * right.span + at % n * right.column : 0);
      T sum = bias.empty() ? 0 : bias[at % n];
      for (Index d = 0; d < k; ++d) sum += row[d * left.column] * column[d * right.row];
      expected.push_back(sum);
    }
  }
  std::vector<T> c(expected.size(), 77);
  const SplitDevice device(Gate::matmul, Cap::matmul_rows, 1 + static_cast<int>(draws.below(4)),
                           draws.one_in(3) ? draws.below(8) : 0);
  device.launch(Matmul<T>{a.data(),
                          b.data(),
                          bias.empty() ? nullptr : bias.data(),
                          c.data(),
                          m,
                          n,
                          k,
                          left.row,
                          left.column,
                          right.row,
                          right.column,
                          {outer, inner},
                          {left.span, 0},
                          {0, right.span}});
  EXPECT_TRUE(same_numbers(c, expected));
}

template <class T>
void expect_plain_loops(unsigned seed, int count) {
  Draws draws(seed);
  for (int i = 0; i < count; ++i) {
    const auto extent = [&](Index bound) { return draws.below(draws.one_in(4) ? 4 : bound); };
    Index extents[] = {extent(28), extent(70), extent(36)};
    // One long axis crosses the blocks of rows, the wide tile, the blocks of depth or the parts of the depth.
    if (draws.one_in(4)) extents[draws.below(3)] = 130 + draws.below(500);
    if (draws.one_in(25)) {
      expect_plain_loop<T>(draws, 1 + extents[0] % 9, 1 + extents[1] % 20, 2048 + draws.below(3000));
    } else {
      expect_plain_loop<T>(draws, extents[0], extents[1], extents[2]);
    }
  }
}

TEST(MatmulKernel, MatchesAPlainLoopInFloat) { expect_plain_loops<float>(1, 500); }
TEST(MatmulKernel, MatchesAPlainLoopInDouble) { expect_plain_loops<double>(2, 250); }
TEST(MatmulKernel, MatchesAPlainLoopInIntegers) { expect_plain_loops<int>(3, 40); }

TEST(MatmulKernel, GivesNanOnlyWhereAPlainLoopDoes) {
  Draws draws(6);
  for (int i = 0; i < 200; ++i)
    expect_plain_loop<float>(draws, 1 + draws.below(20), 1 + draws.below(70), 1 + draws.below(70), true);
}

TEST(MatmulKernel, MatchesAPlainLoopOnLongRows) {
  Draws draws(5);
  for (int i = 0; i < 12; ++i)
    expect_plain_loop<float>(draws, 4 + draws.below(12), 512 + draws.below(200), 33 + draws.below(20));
  for (int i = 0; i < 6; ++i) expect_plain_loop<double>(draws, 4, 256 + draws.below(50), 300);
}

TEST(MatmulKernel, MatchesAPlainLoopOnFewColumnsOrLittleDepth) {
  Draws draws(7);
  for (int i = 0; i < 100; ++i) {
    expect_plain_loop<float>(draws, 8 + draws.below(50), 1 + draws.below(5), 1 + draws.below(40));
    expect_plain_loop<float>(draws, 1 + draws.below(20), 1 + draws.below(150), 1 + draws.below(5));
  }
}

TEST(MatmulKernel, MatchesAPlainLoopWhereTasksSharePackedWeights) {
  Draws draws(6);
  for (int i = 0; i < 16; ++i)
    expect_plain_loop<float>(draws, 193 + draws.below(60), 2 + draws.below(200), 20 + draws.below(20));
  for (int i = 0; i < 8; ++i)
    expect_plain_loop<float>(draws, 25 + draws.below(30), 17 + draws.below(20), 400 + draws.below(400));
}

TEST(MatmulKernel, GivesTheSameBitsHoweverItIsSplit) {
  Draws draws(4);
  const Index shapes[][3] = {{301, 147, 330}, {50, 600, 512}, {2, 150, 700}, {9, 20, 5000},
                             {200, 1, 90},    {70, 3, 37},    {150, 75, 3}};
  for (const auto& shape : shapes) {
    const Index m = shape[0];
    const Index n = shape[1];
    const Index k = shape[2];
    const auto a = draws.fractions(m * k);
    const auto b = draws.fractions(k * n);
    for (const bool transposed : {false, true}) {
      const auto multiply = [&](int threads, Index cap) {
        std::vector<float> c(static_cast<std::size_t>(m * n));
        SplitDevice(Gate::matmul, Cap::matmul_rows, threads, cap)
            .launch(Matmul<float>{a.data(),
                                  b.data(),
                                  nullptr,
                                  c.data(),
                                  m,
                                  n,
                                  k,
                                  transposed ? 1 : k,
                                  transposed ? m : 1,
                                  transposed ? n : 1,
                                  transposed ? 1 : k,
                                  {},
                                  {},
                                  {}});
        return c;
      };
      const auto serial = multiply(1, 0);
      for (const int threads : {2, 7}) {
        for (const Index cap : {0, 1, 7})
          EXPECT_TRUE(multiply(threads, cap) == serial) << m << " x " << n << " x " << k;
      }
    }
  }
}

TEST(MatmulKernel, KeepsItsAccuracyOverALongDepth) {
  // One running sum of these would be wrong in the second digit.
  const float value = 0.1F;
  const float one = 1;
  const Index k = 4'000'000;
  float c[4];
  SplitDevice(Gate::matmul, Cap::matmul_rows, 1, 0)
      .launch(Matmul<float>{&value, &one, nullptr, c, 2, 2, k, 0, 0, 0, 0, {}, {}, {}});
  EXPECT_NEAR(c[3] / static_cast<float>(k), value, 2e-6);
}

}}  // namespace weft::test
