// How a device reaches threads.
#pragma once

#include "weft/core/config.hpp"

namespace weft { inline namespace WEFT_RELEASE {

/// Lends threads to a `Cpu`. Derive from it to run Weft's kernels on the application's own pool.
class Executor {
 public:
  /// Call it with the number of a task. It does not throw, and never waits for another task.
  struct Task {
    void (*function)(void* state, int number);
    void* state;

    void operator()(int number) const { function(state, number); }
  };

  /// How many tasks can run at once.
  virtual int threads() const = 0;

  /// Calls `task(0)` to `task(count - 1)`, on any threads and in any order, and returns when all have ended.
  /// Threads that share a `Cpu` may call it at the same time.
  virtual void run(int count, Task task) = 0;

 protected:
  ~Executor() = default;
};

}}  // namespace weft::WEFT_RELEASE
