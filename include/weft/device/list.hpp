// Containers on a device's host memory, since there may be no heap.
#pragma once

#include <new>

#include "weft/device/state.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// The part of a List that does not depend on the type of its items, so that a program holds one copy of it.
class ListMemory {
 public:
  Index size() const { return size_; }
  DeviceState* device() const { return device_.get(); }

 protected:
  using Relocate = void (*)(void* to, void* from, Index count);

  ListMemory() = default;
  ListMemory(ListMemory&& other) noexcept { swap(other); }

  ~ListMemory() {
    if (items_ != nullptr) release();
  }

  void swap(ListMemory& other) noexcept {
    std::swap(device_, other.device_);
    std::swap(items_, other.items_);
    std::swap(size_, other.size_);
    std::swap(bytes_, other.bytes_);
  }

  // With no `relocate`, the items' bytes are copied.
  WEFT_NOINLINE bool grow(const char* op, DeviceState* device, std::size_t bytes, std::size_t item_size,
                          Relocate relocate) {
    if (items_ != nullptr) device = device_.get();
    bytes = larger(larger(bytes, 2 * bytes_), freestanding ? 0 : 32 * item_size);
    void* grown = allocate_host(op, device, bytes);
    if (grown == nullptr) return false;
    if (items_ == nullptr) {
      device_ = DeviceRef(device);
    } else {
      if (relocate != nullptr) relocate(grown, items_, size_);
      if (relocate == nullptr) WEFT_LIBC(memcpy)(grown, items_, static_cast<std::size_t>(size_) * item_size);
      release();
    }
    items_ = grown;
    bytes_ = bytes;
    return true;
  }

  void* items_ = nullptr;
  Index size_ = 0;
  std::size_t bytes_ = 0;

 private:
  void release() { device_->host.release(items_, bytes_); }

  DeviceRef device_;
};

// A growing array. It takes its memory from the first device that it is shown.
template <class T>
class List : public ListMemory {
 public:
  List() = default;
  List(List&& other) noexcept = default;

  List& operator=(List other) noexcept {
    swap(other);
    return *this;
  }

  ~List() { shrink(0); }

  // Makes room for `count` more. False after an error that names `op`.
  bool make_room(const char* op, DeviceState* device, Index count = 1) {
    const std::size_t bytes = static_cast<std::size_t>(size_ + count) * sizeof(T);
    return bytes <= bytes_ || grow(op, device, bytes, sizeof(T), relocation());
  }

  // There must be room.
  T& push(T item) { return *new (begin() + size_++) T(std::move(item)); }

  T& emplace(const auto&... fields) { return *new (begin() + size_++) T{fields...}; }

  // Empties `other` onto the end.
  void push_all(List& other) {
    if constexpr (!is_moved_as_bytes()) {
      relocation()(end(), other.items_, other.size_);
    } else {
      WEFT_LIBC(memcpy)(static_cast<void*>(end()), other.items_, static_cast<std::size_t>(other.size_) * sizeof(T));
    }
    size_ += std::exchange(other.size_, 0);
  }

  void shrink(Index size) {
    if constexpr (std::is_trivially_destructible_v<T>) size_ = smaller(size_, size);
    while (size_ > size) begin()[--size_].~T();
  }

  T& operator[](Index at) const { return begin()[at]; }
  T* begin() const { return static_cast<T*>(items_); }
  T* end() const { return begin() + size_; }

 private:
  // A type with no pointer into itself may say that copying its bytes moves it.
  static constexpr bool is_moved_as_bytes() {
    return std::is_trivially_copyable_v<T> || requires { T::moves_as_bytes; };
  }

  static constexpr Relocate relocation() {
    if constexpr (is_moved_as_bytes()) {
      return nullptr;
    } else {
      return [](void* to, void* from, Index count) {
        for (Index i = 0; i < count; ++i) {
          new (static_cast<T*>(to) + i) T(std::move(static_cast<T*>(from)[i]));
          static_cast<T*>(from)[i].~T();
        }
      };
    }
  }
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

}}  // namespace weft::detail::WEFT_CONFIG
