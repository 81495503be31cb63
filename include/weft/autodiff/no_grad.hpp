// Ways to keep work off the tape.
#pragma once

#include "weft/tensor/apply.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

WEFT_NOINLINE inline Handle detached_node(Node& node) {
  Handle view = view_node("detach", node, node.layout, 0);
  if (!view) return {};
  if (HostReads* reads = thread_tapes.host_reads) reads->cut = reads->cut || is_followed(node, reads->last_serial);

#ifndef WEFT_FREESTANDING
  view->origin.detached = true;
#endif
  return view;
}

struct DetachOp {
  static constexpr const char* name = "alias";

  template <class T, class D>
  Any<T, D> forward(Call& /*call*/, const Any<T, D>& x) const {
    return from_handle<T, D>(detached_node(*node_of(x)));
  }
};

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// Pauses all of this thread's tapes while it lives, and makes what the thread computes a constant to every other
/// thread's. A tape that is made inside it does record.
class NoGrad {
 public:
  [[nodiscard]] NoGrad() : muted_before_(detail::mute_tapes()) {
    if (detail::HostReads* reads = detail::thread_tapes.host_reads) reads->cut = true;
  }
  NoGrad(const NoGrad&) = delete;
  NoGrad& operator=(const NoGrad&) = delete;
  ~NoGrad() { detail::thread_tapes.last_muted = muted_before_; }

 private:
  std::uint64_t muted_before_;
};

/// The same elements, shared, as a new variable that no tape follows.
template <detail::IsTensor X>
X detach(const X& x) {
  return detail::shaped<detail::ShapeOf<X>>(detail::apply("detach", detail::DetachOp{}, detail::erased(x)));
}

}}  // namespace weft::WEFT_CONFIG
