// Tensors as Eigen maps, and Eigen's matrices as tensors, with no copy. It needs <Eigen/Core>.
#pragma once

#include "weft/core/macros_off.hpp"

#include <Eigen/Core>

#include "weft/core/fast_math_off.hpp"

#include "weft/tensor/wrap.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// The sizes are never static, so that a failed call can give an empty map where there are no exceptions.
template <class T, int Rank>
using EigenMatrix = std::conditional_t<Rank == 1, Eigen::Matrix<T, Eigen::Dynamic, 1>,
                                       Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>>;

using EigenStride = Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>;

template <class T, int Rank>
using EigenMap = Eigen::Map<std::conditional_t<std::is_const_v<T>, const EigenMatrix<std::remove_const_t<T>, Rank>,
                                               EigenMatrix<std::remove_const_t<T>, Rank>>,
                            Eigen::Unaligned, EigenStride>;

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// An `Eigen::Map` that keeps a tensor's elements alive: a column vector for rank 1, and a matrix for rank 2.
/// T is const if it only reads.
template <class T, int Rank>
class EigenView : public detail::EigenMap<T, Rank> {
  using Map = detail::EigenMap<T, Rank>;

 public:
  EigenView(const EigenView&) = default;
  ~EigenView() = default;

  /// As for any map, assignment writes the elements.
  using Map::operator=;
  EigenView& operator=(const EigenView& other) {
    Map::operator=(other);
    return *this;
  }

 private:
  friend struct detail::Access;

  EigenView() : Map(nullptr, 0, Rank == 1 ? 1 : 0, detail::EigenStride(1, 1)) {}

  explicit EigenView(const detail::Handle& node)
      : Map(static_cast<T*>(node->data), node->layout.extents[0], Rank == 1 ? 1 : node->layout.extents[1],
            detail::EigenStride(node->layout.strides[0], node->layout.strides[Rank - 1])),
        node_(node) {}

  detail::Handle node_;
};

}}  // namespace weft::WEFT_CONFIG

namespace weft::detail { inline namespace WEFT_CONFIG {

template <class T, class X>
auto eigen_view(const char* op, const X& x) {
  constexpr int rank = ShapeOf<X>::rank == dyn ? 2 : ShapeOf<X>::rank;
  static_assert(rank == 1 || rank == 2, "as_eigen: the tensor must have one axis or two");
  static_assert(std::is_same_v<DeviceOf<X>, Cpu>, "as_eigen: the tensor must be on the CPU: use to(device, x)");
  static_assert(std::is_arithmetic_v<T>, "as_eigen: Eigen does not know Weft's 16-bit floats: use cast<float>(x)");
  const bool fits = usable(op, x) &&
                    (x.rank() == rank || fail(ErrorCode::shape_mismatch, op, ": ", x.shape(),
                                              " is not a matrix; for a vector, convert to Tensor<Shape<dyn>> first")) &&
                    (std::is_const_v<T> ? lend(op, node_of(x)) : expose(op, node_of(x), sizeof(T))) != nullptr;
  return fits ? Access::make<EigenView<T, rank>>(handle_of(x)) : Access::make<EigenView<T, rank>>();
}

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// A read-only map of [n] or [rows, columns], with the tensor's strides. An `AnyShape` must be a matrix.
template <detail::IsTensor X>
auto as_eigen(const X& x) {
  return detail::eigen_view<const detail::ElementOf<X>>("as_eigen", x);
}

/// As `as_eigen`, for writing. It hands the memory out as `mutable_data` does.
template <detail::IsTensor X>
auto as_mutable_eigen(const X& x) {
  return detail::eigen_view<detail::ElementOf<X>>("as_mutable_eigen", x);
}

/// A tensor over a matrix, an array, a map or a block of one: [n] for a vector type, and otherwise [rows, columns],
/// static where Eigen's are. As with `wrap`, the memory must outlive the tensor, and const memory cannot be written.
template <class M>
auto from_eigen(const Cpu& device, M&& matrix) {
  using Plain = std::remove_cvref_t<M>;
  static_assert((Plain::Flags & Eigen::DirectAccessBit) != 0,
                "from_eigen: an expression has no memory: evaluate it into a matrix first");
  static_assert(std::is_lvalue_reference_v<M> || !std::is_same_v<Plain, typename Plain::PlainObject>,
                "from_eigen: a temporary matrix would die before the tensor");
  static_assert(Eigen::Dynamic == dyn);
  auto* data = matrix.data();
  const auto view = [&]<class S>(S, const detail::Layout& layout) {
    using Element = std::remove_pointer_t<decltype(data)>;
    const auto storage = std::is_const_v<Element> ? detail::Storage::read_only : detail::Storage::exposed;
    return detail::from_handle<std::remove_const_t<Element>, Cpu, S>(
        detail::wrap_node("from_eigen", detail::state_of(device), data, dyn, layout, sizeof(Element), storage));
  };
  if constexpr (Plain::IsVectorAtCompileTime != 0) {
    return view(Shape<Plain::SizeAtCompileTime>{}, {matrix.size(), matrix.innerStride()});
  } else {
    return view(Shape<Plain::RowsAtCompileTime, Plain::ColsAtCompileTime>{},
                {{matrix.rows(), matrix.cols()}, {matrix.rowStride(), matrix.colStride()}});
  }
}

template <class M>
auto from_eigen(M&& matrix) {
  return from_eigen(default_device(), std::forward<M>(matrix));
}

}}  // namespace weft::WEFT_CONFIG

#include "weft/core/fast_math_on.hpp"
#include "weft/core/macros_on.hpp"
