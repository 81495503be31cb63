// Iterators over a tensor's elements in row-major order, whatever its strides.
#pragma once

#include <array>  // brings the iterator tags, without the streams of <iterator>
#include <compare>

#include "weft/tensor/node.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// Random access to `source(0)`, `source(1)`, and so on.
template <class Source>
class PositionIterator {
 public:
  using reference = decltype(std::declval<const Source&>()(0));
  using value_type = std::remove_cvref_t<reference>;
  using difference_type = Index;
  using pointer = std::add_pointer_t<reference>;
  using iterator_category = std::random_access_iterator_tag;

  PositionIterator() = default;
  PositionIterator(Source source, Index position) : source_(std::move(source)), position_(position) {}

  reference operator*() const { return source_(position_); }
  reference operator[](Index step) const { return source_(position_ + step); }

  PositionIterator& operator+=(Index step) {
    position_ += step;
    return *this;
  }
  PositionIterator& operator-=(Index step) { return *this += -step; }
  PositionIterator& operator++() { return *this += 1; }
  PositionIterator& operator--() { return *this -= 1; }
  PositionIterator operator++(int) { return {source_, position_++}; }
  PositionIterator operator--(int) { return {source_, position_--}; }

  friend PositionIterator operator+(PositionIterator at, Index step) { return at += step; }
  friend PositionIterator operator+(Index step, PositionIterator at) { return at += step; }
  friend PositionIterator operator-(PositionIterator at, Index step) { return at -= step; }
  friend Index operator-(const PositionIterator& a, const PositionIterator& b) { return a.position_ - b.position_; }
  friend bool operator==(const PositionIterator& a, const PositionIterator& b) { return a.position_ == b.position_; }
  friend auto operator<=>(const PositionIterator& a, const PositionIterator& b) { return a.position_ <=> b.position_; }

 private:
  Source source_{};
  Index position_ = 0;
};

template <class T>
struct ElementSource {
  T* data = nullptr;
  const Layout* scattered = nullptr;  // null where the elements are row-major

  ElementSource() = default;

  explicit ElementSource(const Node* node) {
    if (node == nullptr) return;
    data = static_cast<T*>(node->data);
    scattered = is_row_major(node->layout) ? nullptr : &node->layout;
  }

  T& operator()(Index position) const { return data[scattered != nullptr ? scattered->offset_of(position) : position]; }
};

template <class T>
using ElementIterator = PositionIterator<ElementSource<T>>;

// Keeps its tensor alive, so that a loop may run over a temporary's elements.
template <class T>
class ElementRange {
 public:
  explicit ElementRange(Handle node) : node_(std::move(node)) {}

  Index size() const { return node_ ? node_->layout.count() : 0; }
  ElementIterator<T> begin() const { return {ElementSource<T>(node_.get()), 0}; }
  ElementIterator<T> end() const { return begin() + size(); }

 private:
  Handle node_;
};

}}  // namespace weft::detail::WEFT_CONFIG
