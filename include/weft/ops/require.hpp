// A check on values that needs no read on the host, so that a plan repeats it.
#pragma once

#include "weft/kernels/scan.hpp"
#include "weft/ops/primitives.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// `rule` is the message, which starts with the op's name. An export leaves the check out. False after an error.
template <class S, class D>
WEFT_NOINLINE bool require_all(const char* rule, const Tensor<S, bool, D>& holds) {
  if (!usable(rule, holds)) return false;
  if (thread_tapes.tracer != nullptr || layout_of(holds).count() == 0) return true;
  const Any<bool, D> dense = row_major(rule, erased(holds));
  return launch(dense, rule, kernels::Require{data_of(dense), layout_of(holds).count()});
}

}}  // namespace weft::detail::WEFT_CONFIG
