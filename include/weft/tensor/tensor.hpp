// The tensor: a handle to elements on a device. Its members never record on a tape.
#pragma once

#include <span>

#include "weft/core/shape.hpp"
#include "weft/tensor/elements.hpp"
#include "weft/tensor/iterator.hpp"

#ifndef WEFT_FREESTANDING
#include <vector>
#endif

namespace weft::detail { inline namespace WEFT_CONFIG {

inline constexpr Layout no_layout{};

// Whether some tensor could have both shapes.
template <class A, class B>
inline constexpr bool can_agree = ShapeRule<same_shape_rule, A, B>::got == ShapeRule<same_shape_rule, A, B>::want;

// Whether every tensor of the first shape has the second.
template <class From, class To>
inline constexpr bool implies =
    std::is_same_v<To, AnyShape> ||
    (!std::is_same_v<From, AnyShape> && std::is_same_v<typename ShapeRule<same_shape_rule, From, To>::Result, From>);

// `node` if it has the `wanted` extents, of which some may be dyn. Invalid after an error that names `op`.
WEFT_NOINLINE inline Handle with_extents(const char* op, Handle node, const Extents& wanted) {
  if (!node) return node;
  const Verdict verdict = same_shape_rule(node->layout.extents, wanted);
  if (verdict.problem != nullptr) return refuse(op, verdict, node->layout.extents, " is not ", wanted);
  return node;
}

#ifndef WEFT_FREESTANDING
WEFT_COLD inline void tell_of_extent(const Node& node, int axis) {
  if (thread_tapes.tracer != nullptr) thread_tapes.tracer->extent_read(node, axis);
}
#endif

WEFT_COLD inline Index no_extent(const Layout& layout, Index axis) {
  return fail(ErrorCode::out_of_range, "size: ", layout.extents, " has no axis ", axis);
}

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// Elements of type T on a device of type D. S is a `Shape` or `AnyShape`. Copies and views share their elements,
/// also through a const tensor; `clone` copies them.
template <class S = AnyShape, class T = float, class D = Cpu>
class Tensor {
  static_assert(detail::is_shape<S>, "Tensor: the first argument is a Shape or AnyShape");
  static_assert(detail::is_element<T>, "Tensor: an element is a floating-point number, an integer or bool");

 public:
  using shape_type = S;
  using value_type = T;
  using device_type = D;

  /// An invalid tensor, to be assigned later.
  Tensor() = default;

  Tensor(const Tensor&) = default;
  Tensor(Tensor&&) noexcept = default;
  ~Tensor() = default;

  /// `x = y` makes x another handle to y. To write elements, use `assign`.
  Tensor& operator=(const Tensor&) & = default;
  Tensor& operator=(Tensor&&) & noexcept = default;

  /// The same variable under any shape that can agree with its own. What the compiler cannot check is checked now.
  template <class Other>
    requires detail::can_agree<Other, S>
  Tensor(const Tensor<Other, T, D>& other) : Tensor(other.handle()) {
    if constexpr (!detail::implies<Other, S>) {
      handle() = detail::with_extents("Tensor", std::move(handle()), detail::extents_of<S>);
    }
  }

  // Without this, g++ names neither shape. Ranks are left out so that functions can be overloaded on them.
  template <class Other>
    requires(Other::rank == S::rank && !detail::can_agree<Other, S>)
  Tensor(const Tensor<Other, T, D>& whose_extents_differ) = delete;

  /// False for a tensor that is unset or moved from, an absent parameter, and, without exceptions, a failed result.
  bool valid() const { return static_cast<bool>(handle()); }

  int rank() const { return layout().rank(); }

  /// The extents. A temporary gives a copy, so that a loop over `f(x).shape()` does not outlive them.
  const Extents& shape() const& { return read_layout().extents; }
  Extents shape() const&& { return read_layout().extents; }

  /// The distance between neighbours along each axis, in elements.
  const Extents& strides() const& { return read_layout().strides; }
  Extents strides() const&& { return read_layout().strides; }

  /// The extent of an axis. Negative axes count from the end.
  Index size(Index axis) const {
    const int at = detail::wrap_axis(axis, rank());
    return at >= 0 ? read_layout(at).extents[at] : detail::no_extent(layout(), axis);
  }

  /// The number of elements.
  Index numel() const { return valid() ? read_layout().count() : 0; }

  /// Whether the elements are row-major, with no gaps.
  bool is_contiguous() const { return detail::is_row_major(read_layout()); }

  D device() const { return detail::Access::make<D>(valid() ? handle()->device : nullptr); }

  /// One element, by an index for each axis. Negative indices count from the end.
  template <class... Indices>
    requires(std::is_integral_v<Indices> && ...)
  T at(Indices... indices) const {
    static_assert(detail::agree(S::rank, sizeof...(Indices)), "at: give one index for each axis");
    const Extents position{indices...};
    return detail::read_element<T, D>("at", handle().get(), &position);
  }

  /// The only element.
  T item() const {
    static_assert(detail::agree(detail::known_product(detail::extents_of<S>), 1), "item: it must have one element");
    return detail::read_element<T, D>("item", handle().get(), nullptr);
  }

  /// Reads all the elements, row-major. On the CPU it allocates nothing.
  void copy_to(std::span<T> values) const {
    detail::read_elements<T, D>("copy_to", handle().get(), values.data(), values.size());
  }

  /// Writes all the elements, row-major.
  void copy_from(std::span<const T> values) const {
    detail::write_elements<T, D>("copy_from", handle().get(), values.data(), values.size());
  }

#ifndef WEFT_FREESTANDING
  /// All the elements, row-major.
  std::vector<T> to_vector() const {
    using Stored = std::conditional_t<std::is_same_v<T, bool>, unsigned char, T>;  // vector<bool> packs its bits
    std::vector<Stored> values(static_cast<std::size_t>(numel()));
    detail::read_elements<T, D>("to_vector", handle().get(), reinterpret_cast<T*>(values.data()), values.size());
    if constexpr (std::is_same_v<T, bool>) {
      return std::vector<T>(values.begin(), values.end());
    } else {
      return values;
    }
  }
#endif

  /// The first element, in the device's memory. See `strides` for the others.
  const T* data() const { return static_cast<const T*>(detail::lend("data", handle().get())); }

  /// As `data`, for writing. Weft cannot see such writes, so from now on a tape copies this memory to save it.
  T* mutable_data() const { return static_cast<T*>(detail::expose("mutable_data", handle().get(), sizeof(T))); }

  /// Reading iterators, row-major. They are valid while the tensor is.
  auto begin() const
    requires std::is_same_v<D, Cpu>
  {
    detail::lend("begin", handle().get());
    return detail::ElementIterator<const T>(detail::ElementSource<const T>(handle().get()), 0);
  }
  auto end() const
    requires std::is_same_v<D, Cpu>
  {
    return begin() + numel();
  }

  /// A range of writing iterators, row-major. It hands the memory out as `mutable_data` does.
  auto mutable_elements() const
    requires std::is_same_v<D, Cpu>
  {
    const bool exposed = detail::expose("mutable_elements", handle().get(), sizeof(T)) != nullptr;
    return detail::ElementRange<T>(exposed ? handle() : detail::Handle());
  }

 private:
  friend struct detail::Access;
  template <class, class, class>
  friend class Tensor;

  static constexpr bool is_erased = std::is_same_v<S, AnyShape>;

  explicit Tensor(detail::Handle node) : state_(std::move(node)) {}

  const detail::Handle& handle() const {
    if constexpr (is_erased) {
      return state_;
    } else {
      return state_.state_;
    }
  }
  detail::Handle& handle() { return const_cast<detail::Handle&>(std::as_const(*this).handle()); }

  const detail::Layout& layout() const { return valid() ? handle()->layout : detail::no_layout; }

  // What the program does with an extent is hidden from a tracer, which must therefore know that it has read one.
  const detail::Layout& read_layout([[maybe_unused]] int axis = -1) const {
#ifndef WEFT_FREESTANDING
    if (valid() && handle()->origin.trace != 0) detail::tell_of_extent(*handle(), axis);
#endif
    return layout();
  }

  // A shaped tensor holds a shapeless one, so that an op can drop the shape at no cost.
  std::conditional_t<is_erased, detail::WatchedHandle, Tensor<AnyShape, T, D>> state_;
};

}}  // namespace weft::WEFT_CONFIG
