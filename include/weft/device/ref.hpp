// A pointer that counts. <memory> needs a heap, and would slow every program's compilation.
#pragma once

#include <utility>

#include "weft/core/config.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// T has a counter `references`, and a static `drop(object)` that lowers it and ends the object at 0.
template <class T>
class Ref {
 public:
  Ref() = default;
  explicit Ref(T* object) : object_(object) {
    if (object_ != nullptr) object_->references.increment();
  }
  Ref(const Ref& other) : Ref(other.object_) {}
  Ref(Ref&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}

  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }

  ~Ref() {
    if (object_ != nullptr) T::drop(*object_);
  }

  explicit operator bool() const { return object_ != nullptr; }
  T* get() const { return object_; }
  T* operator->() const { return object_; }

 private:
  T* object_ = nullptr;
};

}}  // namespace weft::detail::WEFT_CONFIG
