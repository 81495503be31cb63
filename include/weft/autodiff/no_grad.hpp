// Ways to keep work off the tape.
#pragma once

#include "weft/tensor/erased.hpp"

namespace weft::inline WEFT_CONFIG {

/// Pauses all of this thread's tapes while it lives. A tape that is made inside it does record.
class NoGrad {
 public:
  [[nodiscard]] NoGrad()
      : muted_before_(std::exchange(detail::thread_tapes.last_muted, detail::thread_tapes.last_serial)) {}
  NoGrad(const NoGrad&) = delete;
  NoGrad& operator=(const NoGrad&) = delete;
  ~NoGrad() { detail::thread_tapes.last_muted = muted_before_; }

 private:
  std::uint64_t muted_before_;
};

/// The same elements, shared, as a new variable that no tape follows.
template <detail::IsTensor X>
X detach(const X& x) {
  if (!detail::usable("detach", x)) return {};
  return detail::shaped<detail::ShapeOf<X>>(detail::raw_view("detach", detail::erased(x), detail::layout_of(x)));
}

}  // namespace weft::inline WEFT_CONFIG
