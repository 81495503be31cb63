// The decompositions, in double whatever the tensor's type.
#include "weft/kernels/decomposition.hpp"

#include "../entry.hpp"
#include "weft/kernels/cpu/scratch.hpp"

#ifdef WEFT_HAS_EIGEN
// Each instruction set has an Eigen of its own, and so may the program.
#define WEFT_EIGEN_NAMED(set) weft_eigen_##set
#define WEFT_EIGEN_FOR(set) WEFT_EIGEN_NAMED(set)
#define Eigen WEFT_EIGEN_FOR(WEFT_COMPILING_ISA)  // NOLINT(readability-identifier-naming)
#define EIGEN_DONT_PARALLELIZE
#define EIGEN_NO_DEBUG
#include <Eigen/Eigenvalues>
#include <Eigen/QR>
#include <Eigen/SVD>
#endif

namespace weft::detail::kernels { inline namespace WEFT_ISA {
#ifdef WEFT_HAS_EIGEN
namespace {

// With a `Most`, no matrix takes memory from the heap.
template <int Most>
struct Factors {
  using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::ColMajor, Most, Most>;
  Matrix parts[3];

  static Matrix times(const Matrix& a, const Matrix& b) { return a * b; }

  void qr(const Matrix& a, bool is_full) {
    const Eigen::HouseholderQR<Matrix> found(a);
    const Index inner = is_full ? a.rows() : std::min(a.rows(), a.cols());
    parts[0].setIdentity(a.rows(), inner);
    parts[0].applyOnTheLeft(found.householderQ());
    parts[1] = found.matrixQR().topRows(inner).template triangularView<Eigen::Upper>();
  }

  bool eigh(const Matrix& a) {
    const Eigen::SelfAdjointEigenSolver<Matrix> found(a);
    parts[0] = found.eigenvalues();
    parts[1] = found.eigenvectors();
    return found.info() == Eigen::Success;
  }

  // The eigenvectors of the Gram matrix make the columns orthogonal to half of double's digits, which is all of
  // float's. Jacobi's method, which is slow from any other start, then finds the rest.
  bool svd(const Matrix& given, bool is_full, bool needs_all_digits) {
    const bool is_wide = given.cols() > given.rows();
    const double scale = std::max(given.cwiseAbs().maxCoeff(), std::numeric_limits<double>::min());
    const Matrix a = (is_wide ? Matrix(given.transpose()) : given) / scale;
    const Index n = a.cols();
    if (!eigh(-times(a.transpose(), a))) return false;
    Matrix v = parts[1];
    qr(times(a, v), is_full);
    Matrix& u = parts[0];
    Matrix values = parts[1].diagonal();
    if (needs_all_digits) {
      const Eigen::JacobiSVD<Matrix, Eigen::NoQRPreconditioner> found(parts[1].topRows(n),
                                                                      Eigen::ComputeFullU | Eigen::ComputeFullV);
      u.leftCols(n) = times(u.leftCols(n), found.matrixU());
      v = times(v, found.matrixV());
      values = found.singularValues();
    }
    for (Index i = 0; i < n; ++i) {
      if (values(i) < 0) values(i) = -values(i), u.col(i) *= -1;
      for (Index j = i; j > 0 && values(j) > values(j - 1); --j) {
        std::swap(values(j), values(j - 1));
        u.col(j).swap(u.col(j - 1)), v.col(j).swap(v.col(j - 1));
      }
    }
    if (is_wide) u.swap(v);
    parts[1] = values * scale;
    parts[2] = v.transpose();
    return true;
  }

  bool pinv(const Matrix& a, double absolute, double relative, bool needs_all_digits) {
    if (!svd(a, false, needs_all_digits)) return false;
    const double least = std::max(absolute, relative * parts[1](0));
    for (Index i = 0; i < parts[1].size(); ++i) parts[0].col(i) *= parts[1](i) > least ? 1 / parts[1](i) : 0;
    parts[0] = times(parts[0], parts[2]).transpose();
    return true;
  }

  template <class T, bool UsesHeap>
  bool run(const Decompose<T, UsesHeap>& kernel, Index at) {
    using Rows = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
    Matrix a = Eigen::Map<const Rows>(kernel.a + at * kernel.rows * kernel.columns, kernel.rows, kernel.columns)
                   .template cast<double>();
    if (kernel.kind == Decomposition::eigh) a.template triangularView<Eigen::StrictlyUpper>().setZero();
    if (!a.allFinite()) return false;
    bool holds = true;
    switch (kernel.kind) {
      case Decomposition::qr: qr(a, kernel.is_full); break;
      case Decomposition::svd: holds = svd(a, kernel.is_full, sizeof(T) == 8); break;
      case Decomposition::eigh: holds = eigh(a); break;
      case Decomposition::pinv: holds = pinv(a, kernel.absolute, kernel.relative, sizeof(T) == 8); break;
    }
    for (int i = 0; holds && i < 3 && kernel.results[i] != nullptr; ++i)
      Eigen::Map<Rows>(kernel.results[i] + at * kernel.sizes[i], parts[i].rows(), parts[i].cols()) =
          parts[i].template cast<T>();
    return holds;
  }
};

}  // namespace
#endif

template <class T, bool UsesHeap>
void run([[maybe_unused]] const Decompose<T, UsesHeap>& kernel, Context& context) {
#ifdef WEFT_HAS_EIGEN
  const Team team = team_for(context, Gate::random, kernel.count * kernel.rows * kernel.columns);
  for_each_until_refused(context, team, kernel.count, 0, [&](Index at, int /*worker*/) -> Index {
    Factors<UsesHeap ? Eigen::Dynamic : largest_on_stack> factors;
    return factors.run(kernel, at) ? -1 : at;
  });
#else
  context.fault = {ErrorCode::invalid_argument, 0, 1};
#endif
}

}}  // namespace weft::detail::kernels::WEFT_ISA

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

WEFT_COMPILE(Decompose<float, false>)
WEFT_COMPILE(Decompose<float, true>)
WEFT_COMPILE(Decompose<double, false>)
WEFT_COMPILE(Decompose<double, true>)

}}  // namespace weft::detail::kernels::WEFT_RELEASE
