// Atomics and a lock, which are plain variables and nothing where there are no threads.
#pragma once

#include "weft/core/config.hpp"

#ifndef WEFT_FREESTANDING
#include <atomic>

#include "weft/core/fork.hpp"

#if __has_include(<sys/single_threaded.h>)
#define WEFT_KNOWS_THREADS
#include <sys/single_threaded.h>
#endif

// Where it has no futex, as on Windows, libstdc++'s atomic `wait` can sleep through a `notify`.
#if defined(__GLIBCXX__) && !defined(__linux__)
#define WEFT_SLEEPS_ON_A_CONDITION
#include <condition_variable>
#include <mutex>
#endif
#endif

namespace weft::detail { inline namespace WEFT_CONFIG {

#ifdef WEFT_FREESTANDING

template <class T>
class Shared {
 public:
  constexpr Shared(T value = {}) : value_(value) {}
  T get() const { return value_; }
  void set(T value) { value_ = value; }
  T increment() { return ++value_; }
  T decrement() { return --value_; }
  void set_if_zero(T value) { value_ = value_ == T{} ? value : value_; }

 private:
  T value_;
};

struct Mutex {
  void lock() {}
  void unlock() {}
};

using InnermostMutex = Mutex;

#else

// Until a process starts its second thread it needs no locked instruction, and those are a tenth of a small step.
inline bool is_only_thread() {
#ifdef WEFT_KNOWS_THREADS
  return __libc_single_threaded != 0;
#else
  return false;
#endif
}

template <class T>
class Shared {
 public:
  constexpr Shared(T value = {}) : value_(value) {}
  T get() const { return value_.load(std::memory_order_acquire); }
  void set(T value) { value_.store(value, std::memory_order_release); }
  T increment() { return is_only_thread() ? put(get() + 1) : value_.fetch_add(1, std::memory_order_relaxed) + 1; }
  T decrement() { return is_only_thread() ? put(get() - 1) : value_.fetch_sub(1, std::memory_order_acq_rel) - 1; }

  void set_if_zero(T value) {
    T zero{};
    value_.compare_exchange_strong(zero, value);
  }

  void raise_to(T value) {
    T seen = get();
    while (seen < value && !value_.compare_exchange_weak(seen, value)) continue;
  }

 private:
  T put(T value) {
    set(value);
    return value;
  }

  std::atomic<T> value_;
};

enum class Waking { at_least_one, all };

#ifdef WEFT_SLEEPS_ON_A_CONDITION

struct Sleepers {
  std::mutex mutex;
  std::condition_variable changed;

  // It is never destroyed, since the destructor of a static object may take a lock.
  static Sleepers& all() {
    static auto* const sleepers = new Sleepers;
    return *sleepers;
  }
};

template <class T>
void sleep_while(const std::atomic<T>& state, T value) {
  std::unique_lock lock(Sleepers::all().mutex);
  Sleepers::all().changed.wait(lock, [&] { return state.load() != value; });
}

template <class T>
void wake(std::atomic<T>& /*state*/, Waking /*whom*/) {
  const std::lock_guard lock(Sleepers::all().mutex);
  Sleepers::all().changed.notify_all();
}

#else

template <class T>
void sleep_while(const std::atomic<T>& state, T value) {
  state.wait(value);
}

template <class T>
void wake(std::atomic<T>& state, Waking whom) {
  whom == Waking::all ? state.notify_all() : state.notify_one();
}

#endif

// <mutex> would add a tenth to the time that a small program takes to compile.
// A forked child finds it free, though what it guards may be half changed: the holder leaves its process's generation
// in the state, and that of an ancestor counts for nothing.
class Mutex {
 public:
  void lock() {
    if (is_only_thread()) return state_.store(held_here(), std::memory_order_relaxed);
    unsigned expected = free;
    if (!state_.compare_exchange_strong(expected, held_here(), std::memory_order_acquire)) wait();
  }

  void unlock() {
    if (is_only_thread()) return state_.store(free, std::memory_order_relaxed);
    if ((state_.exchange(free, std::memory_order_release) & contended) != 0) wake(state_, Waking::at_least_one);
  }

 private:
  unsigned held_here() const { return *generation_ << 2U | held; }

  WEFT_COLD void wait() {
    const unsigned awaited = held_here() | contended;
    while ((state_.exchange(awaited, std::memory_order_acquire) | contended) == awaited) sleep_while(state_, awaited);
  }

  static constexpr unsigned free = 0;
  static constexpr unsigned held = 1;
  static constexpr unsigned contended = 2;
  std::atomic<unsigned> state_{free};
  const unsigned* generation_ = &process_generation;  // a plug-in may have a count of its own
};

// A fork waits for it, so the child finds whole what it guards. Its holder must not take, make or destroy another.
class InnermostMutex : public Mutex {
  static void hold_across(void* mutex, ForkStage stage) {
    auto& self = *static_cast<InnermostMutex*>(mutex);
    stage == ForkStage::before ? self.lock() : self.unlock();
  }

  ForkWatch watch_{this, hold_across};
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

}}  // namespace weft::detail::WEFT_CONFIG
