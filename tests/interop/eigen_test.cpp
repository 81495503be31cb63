#include "weft/interop/eigen.hpp"

#include "support.hpp"

namespace weft::test { namespace {

TEST(EigenInterop, AMapHasTheTensorsStridesAndKeepsItAlive) {
  const Cpu dev;
  {
    const auto map = as_eigen(scattered(tensor<Shape<2, 3>>(dev, {0, 1, 2, 3, 4, 5})));
    static_assert(std::is_same_v<decltype(map.data()), const float*>);
    EXPECT_GT(dev.memory().used_bytes, 0);
    EXPECT_EQ(map(1, 0), 3);
    EXPECT_TRUE(map.rowwise().sum() == Eigen::Vector2f(3, 12));
  }
  EXPECT_EQ(dev.memory().used_bytes, 0);
  EXPECT_EQ(as_eigen(expand(tensor(dev, {1, 2}), {3, 2})).sum(), 9);
}

TEST(EigenInterop, AMutableMapWritesAndATapeIsSafeFromIt) {
  const Cpu dev;
  const auto matrix = zeros<Shape<2, 2>>(dev);
  auto column = as_mutable_eigen(select<1>(matrix, 1));
  column = Eigen::Vector2f(1, 2);
  const auto x = ones_like(matrix);
  Tape tape;
  tape.watch(x);
  const auto y = sum(x * matrix);
  column = as_mutable_eigen(tensor(dev, {8, 9}));
  EXPECT_THAT(values(matrix), near({0, 8, 0, 9}));
  EXPECT_THAT(values(tape.backward(y)[x]), near({0, 1, 0, 2}));
}

TEST(EigenInterop, MatricesAndBlocksBecomeTensors) {
  const Cpu dev;
  Eigen::Matrix<double, 2, Eigen::Dynamic> matrix(2, 3);
  matrix << 0, 1, 2, 3, 4, 5;
  const auto whole = from_eigen(dev, matrix);
  static_assert(std::is_same_v<decltype(whole), const Tensor<Shape<2, dyn>, double>>);
  EXPECT_THAT(values(whole), near({0, 1, 2, 3, 4, 5}));
  EXPECT_THAT(values(from_eigen(dev, matrix.transpose())), near({0, 3, 1, 4, 2, 5}));
  EXPECT_THAT(values(from_eigen(dev, matrix.block(0, 1, 2, 2))), near({1, 2, 4, 5}));
  assign(from_eigen(dev, matrix.row(1)), 7);
  EXPECT_EQ(matrix.sum(), 24);
  EXPECT_EQ(as_eigen(whole).data(), matrix.data());
  Eigen::MatrixXf empty(0, 3);
  EXPECT_EQ(from_eigen(dev, empty).shape(), Extents({0, 3}));
}

TEST(EigenInterop, MisuseIsAnError) {
  const Cpu dev;
  const Eigen::Vector3f constant(1, 2, 3);
  EXPECT_FAILS("const memory", assign(from_eigen(dev, constant), 0));
  EXPECT_FAILS("as_mutable_eigen: the tensor [3] wraps const memory", as_mutable_eigen(from_eigen(dev, constant)));
  EXPECT_FAILS("as_eigen: [1, 2, 3] is not a matrix", as_eigen(Floats(zeros(dev, {1, 2, 3}))));
  EXPECT_FAILS("holds nothing", as_eigen(Floats()));
  const Eigen::Map<const Eigen::Vector3f, 0, Eigen::InnerStride<>> backwards(constant.data() + 2,
                                                                             Eigen::InnerStride<>(-1));
  EXPECT_FAILS("not negative", from_eigen(dev, backwards));
}

}}  // namespace weft::test
