#include <fstream>
#include <optional>
#include <string>

#include "support.hpp"
#include "weft/ops/matmul.hpp"

namespace weft::test { namespace {

bool openblas_is_loaded() {
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find("libopenblas") != std::string::npos) return true;
  }
  return false;
}

template <class T>
void expect_wefts_products(const Cpu& blas) {
  const Cpu cpu;
  const auto expect_same = [&](const auto& compute, const Extents& left, const Extents& right) {
    const Tensor<AnyShape, T> a = randn<T>(cpu, left);
    const Tensor<AnyShape, T> b = randn<T>(cpu, right);
    EXPECT_THAT(values(compute(to(blas, a), b)), near(values(compute(a, b)), sizeof(T) == 4 ? 1e-4 : 1e-12));
  };
  const auto plain = [](const auto& a, const auto& b) { return matmul(a, b); };
  expect_same(plain, {33, 20}, {20, 17});
  expect_same(plain, {2, 1, 5, 7}, {3, 7, 4});
  expect_same(plain, {9, 20}, {20});
  expect_same(plain, {20}, {20, 9});
  expect_same(plain, {4, 1}, {1, 5});
  expect_same(plain, {4, 0}, {0, 5});
  expect_same([](const auto& a, const auto& b) { return matmul(transpose(a, 0, 1), transpose(b, 0, 1)); }, {20, 33},
              {17, 20});
  expect_same([](const auto& a, const auto& b) { return linear(a, b, select(b, 1, 0)); }, {6, 20}, {17, 20});
  // BLAS has no form for these strides.
  expect_same([](const auto& a, const auto& b) { return matmul(select(a, 2, 1), b); }, {6, 20, 2}, {20, 3});
}

// One test, since the library stays loaded once it has been chosen.
TEST(OpenBlas, IsLoadedOnlyWhenChosenAndGivesTheSameProducts) {
  const Cpu cpu;
  ASSERT_TRUE(matmul(randn(cpu, {3, 4}), randn(cpu, {4, 5})).valid());
  EXPECT_FALSE(openblas_is_loaded());

  std::optional<Cpu> blas;
  try {
    blas.emplace(CpuOptions{.matmul = MatmulProvider::openblas});
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), ErrorCode::unsupported);
    EXPECT_THAT(error.what(), ::testing::HasSubstr("OpenBLAS"));
    GTEST_SKIP() << error.what();
  }
  EXPECT_TRUE(openblas_is_loaded() || !std::ifstream("/proc/self/maps"));
  expect_wefts_products<float>(*blas);
  expect_wefts_products<double>(*blas);
}

}}  // namespace weft::test
