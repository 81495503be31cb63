// The kernels of this folder are for a freestanding build with no vectors, where flash, stack and the count of
// instructions matter, and caches and threads do not. Each is an overload of `run` that `IsScalar` constrains, and so
// is chosen over the general one.
#pragma once

#include "weft/kernels/cpu/simd.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

template <class T>
concept IsScalar = (freestanding && lanes<T> == 1 && !is_half<T>);

}}  // namespace weft::detail::kernels::WEFT_ISA
