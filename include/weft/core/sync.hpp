// Atomics and a lock, which are plain variables and nothing where there are no threads.
#pragma once

#include "weft/core/config.hpp"

#ifndef WEFT_FREESTANDING
#include <atomic>
#endif

namespace weft::detail::inline WEFT_CONFIG {

#ifdef WEFT_FREESTANDING

template <class T>
class Shared {
 public:
  constexpr Shared(T value = {}) : value_(value) {}
  T get() const { return value_; }
  void set(T value) { value_ = value; }
  T increment() { return ++value_; }
  T decrement() { return --value_; }
  void set_if_zero(T value) { value_ = value_ == 0 ? value : value_; }

 private:
  T value_;
};

struct Mutex {
  void lock() {}
  void unlock() {}
};

#else

template <class T>
class Shared {
 public:
  constexpr Shared(T value = {}) : value_(value) {}
  T get() const { return value_.load(std::memory_order_acquire); }
  void set(T value) { value_.store(value, std::memory_order_release); }
  T increment() { return value_.fetch_add(1, std::memory_order_relaxed) + 1; }
  T decrement() { return value_.fetch_sub(1, std::memory_order_acq_rel) - 1; }

  void set_if_zero(T value) {
    T zero = 0;
    value_.compare_exchange_strong(zero, value);
  }

  void raise_to(T value) {
    T seen = get();
    while (seen < value && !value_.compare_exchange_weak(seen, value)) continue;
  }

 private:
  std::atomic<T> value_;
};

// <mutex> would add a tenth to the time that a small program takes to compile.
class Mutex {
 public:
  void lock() {
    int expected = free;
    if (!state_.compare_exchange_strong(expected, held, std::memory_order_acquire)) wait();
  }

  void unlock() {
    if (state_.exchange(free, std::memory_order_release) == contended) state_.notify_one();
  }

 private:
  WEFT_COLD void wait() {
    while (state_.exchange(contended, std::memory_order_acquire) != free) state_.wait(contended);
  }

  static constexpr int free = 0;
  static constexpr int held = 1;
  static constexpr int contended = 2;
  std::atomic<int> state_{free};
};

#endif

class Lock {
 public:
  explicit Lock(Mutex& mutex) : mutex_(mutex) { mutex_.lock(); }
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;
  ~Lock() { mutex_.unlock(); }

 private:
  Mutex& mutex_;
};

}  // namespace weft::detail::inline WEFT_CONFIG
