// A growing array on the heap. With std::vector and <algorithm> in its place, this folder would add more than a second
// to the time that every program takes to compile, whether or not it captures.
#pragma once

#include <new>
#include <utility>

#include "weft/core/config.hpp"

namespace weft::detail::capturing { inline namespace WEFT_CONFIG {

// Its members mean what std::vector's do.
template <class T>
class Row {
 public:
  Row() = default;

  explicit Row(Index count, const T& value = {}) {
    reserve(count);
    while (count_ < count) emplace_back(value);
  }

  Row(const T* first, const T* last) { append(first, last); }
  Row(const Row& other) : Row(other.begin(), other.end()) {}

  Row(Row&& other) noexcept : items_(other.items_), count_(other.count_), capacity_(other.capacity_) {
    other.items_ = nullptr;
    other.count_ = other.capacity_ = 0;
  }

  Row& operator=(Row other) noexcept {
    this->~Row();
    new (this) Row(static_cast<Row&&>(other));
    return *this;
  }

  ~Row() {
    clear();
    ::operator delete(items_);
  }

  Index count() const { return count_; }
  std::size_t size() const { return static_cast<std::size_t>(count_); }
  bool empty() const { return count_ == 0; }

  T* data() const { return items_; }
  T* begin() const { return items_; }
  T* end() const { return items_ + count_; }
  T& operator[](Index at) const { return items_[at]; }
  T& back() const { return items_[count_ - 1]; }

  // The arguments must not lie in the row.
  template <class... Arguments>
  T& emplace_back(Arguments&&... arguments) {
    if (count_ == capacity_) reserve(count_ + 1);
    new (end()) T(static_cast<Arguments&&>(arguments)...);
    return items_[count_++];
  }

  void push_back(T item) {
    if (count_ == capacity_) reserve(count_ + 1);
    new (end()) T(static_cast<T&&>(item));
    ++count_;
  }

  void pop_back() { items_[--count_].~T(); }

  void append(const T* first, const T* last) {
    if (count_ + (last - first) > capacity_) reserve(count_ + (last - first));
    if constexpr (__is_trivially_copyable(T)) {
      if (first != last) WEFT_LIBC(memcpy)(end(), first, static_cast<std::size_t>(last - first) * sizeof(T));
      count_ += last - first;
    } else {
      while (first != last) push_back(*first++);
    }
  }

  void insert(T* place, T item) {
    const Index at = place - items_;
    push_back(static_cast<T&&>(item));
    if (at == count_ - 1) return;
    T last = static_cast<T&&>(back());
    for (Index i = count_ - 1; i > at; --i) items_[i] = static_cast<T&&>(items_[i - 1]);
    items_[at] = static_cast<T&&>(last);
  }

  void erase(T* first, T* last) {
    if (first == last) return;
    while (last != end()) *first++ = static_cast<T&&>(*last++);
    while (end() != first) pop_back();
  }

  void erase(T* place) { erase(place, place + 1); }

  void clear() {
    if constexpr (__is_trivially_copyable(T)) count_ = 0;
    while (count_ > 0) pop_back();
  }

  void resize(Index count) {
    while (count_ > count) pop_back();
    while (count_ < count) push_back({});
  }

  WEFT_NOINLINE void reserve(Index count) {
    if (count <= capacity_) return;
    const Index capacity = larger(count, 2 * capacity_);
    T* grown = static_cast<T*>(::operator new(static_cast<std::size_t>(capacity) * sizeof(T)));
    for (Index i = 0; i < count_; ++i) {
      new (grown + i) T(static_cast<T&&>(items_[i]));
      items_[i].~T();
    }
    ::operator delete(items_);
    items_ = grown;
    capacity_ = capacity;
  }

  // For numbers.
  bool operator==(const Row& other) const {
    return count_ == other.count_ && (empty() || WEFT_LIBC(memcmp)(items_, other.items_, size() * sizeof(T)) == 0);
  }

 private:
  T* items_ = nullptr;
  Index count_ = 0;
  Index capacity_ = 0;
};

// A heap sort, which allocates nothing.
template <class T, class Before>
void sort_row(Row<T>& items, const Before& before) {
  const auto sink = [&](Index at, Index end) {
    for (Index child = 0; (child = 2 * at + 1) < end; at = child) {
      if (child + 1 < end && before(items[child], items[child + 1])) ++child;
      if (!before(items[at], items[child])) return;
      std::swap(items[at], items[child]);
    }
  };
  for (Index at = items.count() / 2 - 1; at >= 0; --at) sink(at, items.count());
  for (Index end = items.count() - 1; end > 0; --end) {
    std::swap(items[0], items[end]);
    sink(0, end);
  }
}

}}  // namespace weft::detail::capturing::WEFT_CONFIG
