// Whether a module is training, kept so that a captured step can tell when that changes, or the module goes.
#pragma once

#include "weft/tensor/watch.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

#ifdef WEFT_FREESTANDING

using Mode = bool;

inline void note_use(const Mode& /*mode*/) {}

#else

// A bool. Once a recording has met it, the value lives in a cell that the plans share.
class Mode {
 public:
  Mode(bool training) : training_(training) {}
  Mode(const Mode& other) : training_(other) {}
  Mode(Mode&& other) noexcept : training_(other.leave()) {}
  ~Mode() { leave(); }

  Mode& operator=(bool training) {
    note_use(*this);
    ModeCell* cell = cell_.get();
    (cell != nullptr ? cell->training : training_) = training;
    return *this;
  }

  Mode& operator=(const Mode& other) {
    *this = static_cast<bool>(other);
    return *this;
  }

  Mode& operator=(Mode&& other) noexcept {
    leave();
    training_ = other.leave();
    return *this;
  }

  operator bool() const {
    note_use(*this);
    const ModeCell* cell = cell_.get();
    return cell != nullptr ? cell->training : training_;
  }

  friend void note_use(const Mode& mode) {
    if (is_observed()) mode.tell_recorder();
  }

 private:
  // Threads that share a model may record at once.
  WEFT_COLD void tell_recorder() const {
    if (thread_observers.recorder == nullptr) return;
    if (cell_.get() == nullptr) {
      auto* made = new ModeCell{training_};
      cell_.set_if_zero(made);
      if (cell_.get() != made) delete made;
    }
    thread_observers.recorder->watch_mode(*cell_.get());
  }

  // Tells the plans that the module is no longer where they found it.
  WEFT_NOINLINE bool leave() noexcept {
    if (ModeCell* cell = cell_.get()) {
      training_ = cell->training;
      cell_.set(nullptr);
      cell->gone.set(true);
      cell->release();
    }
    return training_;
  }

  bool training_;
  mutable Shared<ModeCell*> cell_;
};

#endif

}}  // namespace weft::detail::WEFT_CONFIG
