// What the tests of the pooling, upsampling and normalization kernels share.
#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <tuple>

#include "kernels/tile_support.hpp"

namespace weft::test {

struct Draw : Draws {
  using Draws::Draws;

  Index between(Index least, Index most) { return least + below(most - least + 1); }
  bool coin() { return one_in(2); }

  // Within 2 of `center`.
  template <class T>
  std::vector<T> values(Index count, double center = 0) {
    std::vector<T> drawn;
    for (const float fraction : fractions(count)) drawn.push_back(static_cast<T>(center + 2.0 * fraction));
    return drawn;
  }
};

// `slack` scales the tolerance of T.
template <class T>
void expect_near(const std::vector<T>& got, const std::vector<double>& want, double slack = 1) {
  ASSERT_EQ(got.size(), want.size());
  const double tolerance = slack * (sizeof(T) == 4 ? 2e-5 : 1e-12);
  for (std::size_t i = 0; i < got.size(); ++i) {
    if (got[i] == want[i] || (std::isnan(got[i]) && std::isnan(want[i]))) continue;
    ASSERT_NEAR(got[i], want[i], tolerance * (1 + std::abs(want[i]))) << "element " << i;
  }
}

template <class T>
bool same_bits(const std::vector<T>& a, const std::vector<T>& b) {
  return a.empty() || std::memcmp(a.data(), b.data(), a.size() * sizeof(T)) == 0;
}

// Runs the kernel on one thread, and then split under each cap, which must leave the same bits in `results`.
template <class Kernel, class... T>
void launch_every_way(const Kernel& kernel, detail::Gate gate, std::initializer_list<detail::Cap> caps,
                      std::vector<T>&... results) {
  const std::tuple<std::vector<T>...> before{results...};
  SplitDevice(gate, *caps.begin(), 1, 0).launch(kernel);
  const std::tuple<std::vector<T>...> serial{results...};
  for (const detail::Cap cap : caps) {
    for (const Index size : {0, 1, 2, 3, 7}) {
      std::tie(results...) = before;
      SplitDevice(gate, cap, 3, size).launch(kernel);
      EXPECT_TRUE(std::apply([&](const auto&... want) { return (same_bits(results, want) && ...); }, serial))
          << Kernel::name << " capped at " << size;
    }
  }
}

}  // namespace weft::test
