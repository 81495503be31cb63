// Tells objects of a fork. Only the thread that forks lives on in the child, so nothing there may wait for another.
#pragma once

#include "weft/core/config.hpp"

#if defined(__unix__) || defined(__APPLE__)
#define WEFT_HAS_FORK
#include <pthread.h>
#endif

namespace weft::detail { inline namespace WEFT_RELEASE {

enum class ForkStage { before, in_parent, in_child };

// One more in a forked child than in its parent.
inline unsigned process_generation = 0;

#ifdef WEFT_HAS_FORK

// While it lives, each fork calls `notice(owner, stage)` before it, and again in each process.
class ForkWatch {
 public:
  using Notice = void (*)(void* owner, ForkStage stage);

  ForkWatch(void* owner, Notice notice) : owner_(owner), notice_(notice) {
    pthread_mutex_lock(&list_.mutex);
    next_ = list_.first;
    if (next_ != nullptr) next_->link_ = &next_;
    list_.first = this;
    pthread_mutex_unlock(&list_.mutex);
  }

  ForkWatch(const ForkWatch&) = delete;
  ForkWatch& operator=(const ForkWatch&) = delete;

  ~ForkWatch() {
    pthread_mutex_lock(&list_.mutex);
    *link_ = next_;
    if (next_ != nullptr) next_->link_ = link_;
    pthread_mutex_unlock(&list_.mutex);
  }

 private:
  struct List {
    pthread_mutex_t mutex;
    ForkWatch* first;
  };

  template <ForkStage Stage>
  WEFT_COLD static void tell_all() {
    if (Stage == ForkStage::before) pthread_mutex_lock(&all.mutex);
    if (Stage == ForkStage::in_child) ++process_generation;
    for (ForkWatch* watch = all.first; watch != nullptr; watch = watch->next_) watch->notice_(watch->owner_, Stage);
    if (Stage != ForkStage::before) pthread_mutex_unlock(&all.mutex);
  }

  static inline List all{PTHREAD_MUTEX_INITIALIZER, nullptr};

  // At start-up, since the guard of a function's static is itself a lock that a child could find held.
  static inline const int registered =
      pthread_atfork(tell_all<ForkStage::before>, tell_all<ForkStage::in_parent>, tell_all<ForkStage::in_child>);

  void* owner_;
  Notice notice_;
  List& list_ = all;  // a plug-in may have a list of its own
  ForkWatch** link_ = &list_.first;
  ForkWatch* next_ = nullptr;
};

#else

struct ForkWatch {
  constexpr ForkWatch(void* /*owner*/, void (* /*notice*/)(void* owner, ForkStage stage)) {}
};

#endif

}}  // namespace weft::detail::WEFT_RELEASE
