// Containers on a device's host memory, since there may be no heap.
#pragma once

#include <new>

#include "weft/device/state.hpp"

namespace weft::detail::inline WEFT_CONFIG {

// A growing array. It takes its memory from the first device that it is shown.
template <class T>
class List {
 public:
  List() = default;
  List(List&& other) noexcept { swap(other); }

  List& operator=(List other) noexcept {
    swap(other);
    return *this;
  }

  ~List() {
    shrink(0);
    if (items_ != nullptr) device_->host.release(items_, bytes(capacity_));
  }

  // Makes room for `count` more. False after an error that names `op`.
  bool make_room(const char* op, DeviceState* device, Index count = 1) {
    return size_ + count <= capacity_ || grow(op, device, larger(size_ + count, 2 * capacity_));
  }

  // There must be room.
  T& push(T item) { return *new (items_ + size_++) T(std::move(item)); }

  void shrink(Index size) {
    while (size_ > size) items_[--size_].~T();
  }

  Index size() const { return size_; }
  T& operator[](Index at) const { return items_[at]; }
  T* begin() const { return items_; }
  T* end() const { return items_ + size_; }
  DeviceState* device() const { return device_.get(); }

 private:
  static std::size_t bytes(Index count) { return static_cast<std::size_t>(count) * sizeof(T); }

  void swap(List& other) noexcept {
    std::swap(device_, other.device_);
    std::swap(items_, other.items_);
    std::swap(size_, other.size_);
    std::swap(capacity_, other.capacity_);
  }

  WEFT_NOINLINE bool grow(const char* op, DeviceState* device, Index capacity) {
    if (!freestanding) capacity = larger<Index>(capacity, 32);
    List grown;
    grown.device_ = items_ != nullptr ? device_ : DeviceRef(device);
    grown.items_ = static_cast<T*>(allocate_host(op, grown.device(), bytes(capacity)));
    if (grown.items_ == nullptr) return false;
    grown.capacity_ = capacity;
    for (T& item : *this) grown.push(std::move(item));
    swap(grown);
    return true;
  }

  DeviceRef device_;
  T* items_ = nullptr;
  Index size_ = 0;
  Index capacity_ = 0;
};

// Numbers distinct keys in the order in which they are added, and finds them again in constant time.
class KeyIndex {
 public:
  Index size() const { return keys_.size(); }
  std::uint64_t key(Index number) const { return keys_[number]; }

  // -1 for a key that was not added.
  Index find(std::uint64_t key) const { return cells_.size() == 0 ? -1 : cell_for(key); }

  // Makes room for `count` more. False after an error that names `op`.
  WEFT_NOINLINE bool make_room(const char* op, DeviceState* device, Index count = 1) {
    if (!keys_.make_room(op, device, count)) return false;
    if (2 * (size() + count) <= cells_.size()) return true;
    Index cell_count = freestanding ? 8 : 64;
    while (cell_count < 2 * (size() + count)) cell_count *= 2;
    List<Index> cells;
    if (!cells.make_room(op, keys_.device(), cell_count)) return false;
    for (Index i = 0; i < cell_count; ++i) cells.push(-1);
    cells_ = std::move(cells);
    for (Index number = 0; number < size(); ++number) cell_for(keys_[number]) = number;
    return true;
  }

  // There must be room, and the key must be new.
  Index add(std::uint64_t key) {
    keys_.push(key);
    return cell_for(key) = size() - 1;
  }

 private:
  Index& cell_for(std::uint64_t key) const {
    const std::uint32_t mixed = static_cast<std::uint32_t>(key ^ (key >> 32)) * 0x9E3779B1U;
    for (std::size_t at = mixed ^ (mixed >> 15);; ++at) {
      Index& cell = cells_[static_cast<Index>(at & static_cast<std::size_t>(cells_.size() - 1))];
      if (cell < 0 || keys_[cell] == key) return cell;
    }
  }

  List<std::uint64_t> keys_;
  List<Index> cells_;
};

}  // namespace weft::detail::inline WEFT_CONFIG
