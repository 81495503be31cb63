// What the tests of ops and layers share.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstring>
#include <string>
#include <vector>

#include "weft/ops/gradcheck.hpp"
#include "weft/tensor/print.hpp"
#include "weft/tensor/random.hpp"

// The statement throws a weft::Error whose message has these words.
#define EXPECT_FAILS(words, ...) EXPECT_THAT(weft::test::error_of([&] { __VA_ARGS__; }), testing::HasSubstr(words))

// EXPECT_GRADIENTS(order, function, inputs...): derivatives up to `order` agree with finite differences.
#define EXPECT_GRADIENTS(highest, ...)                                                                                \
  EXPECT_STREQ(weft::gradcheck({.eps = 1e-6, .atol = 1e-6, .rtol = 1e-5, .order = (highest)}, __VA_ARGS__).message(), \
               "")

namespace weft::test {

using Floats = Tensor<AnyShape>;
using Doubles = Tensor<AnyShape, double>;

template <class Action>
std::string error_of(Action action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

// The elements as doubles, row-major, for gmock's matchers.
template <class S, class T, class D>
std::vector<double> values(const Tensor<S, T, D>& x) {
  std::vector<double> all;
  for (const T value : x.to_vector()) all.push_back(static_cast<double>(value));
  return all;
}

// EXPECT_THAT(values(x), near({1, 2}))
inline auto near(const std::vector<double>& expected, double tolerance = 1e-5) {
  return testing::Pointwise(testing::NanSensitiveDoubleNear(tolerance), expected);
}

template <class T = double>
Tensor<AnyShape, T> normal(const Cpu& device, const Extents& extents) {
  return randn<T>(device, extents);
}

// A view of equal values with its axes in reverse order in memory, gaps between its elements, and an offset.
template <class S, class T>
Tensor<S, T> scattered(const Tensor<S, T>& x) {
  Extents reversed;
  Extents axes;
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    reversed.push_back(x.size(axis));
    axes.push_back(axis);
  }
  if (x.rank() < max_rank) reversed.push_back(2);
  const Tensor<AnyShape, T> block = zeros<T>(x.device(), reversed);
  const Tensor<AnyShape, T> view = permute(x.rank() < max_rank ? select(block, -1, 1) : block, axes);
  const NoGrad pause;
  assign(view, x);
  return view;
}

// Forces every gate one way while it lives, and clears the gates and the caps afterwards.
class ForcedGates {
 public:
  explicit ForcedGates(detail::Forced way) {
    for (const detail::GateEntry& entry : detail::gate_table) detail::force_gate(entry.gate, way);
  }
  ForcedGates(const ForcedGates&) = delete;
  ForcedGates& operator=(const ForcedGates&) = delete;
  ~ForcedGates() { detail::tuning = {}; }
};

}  // namespace weft::test
