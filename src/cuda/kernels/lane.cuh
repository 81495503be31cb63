// The CPU's pack, one lane wide, so that its functors and rules run in a thread. Include it before any CPU header.
#pragma once

#define WEFT_VECTOR_BYTES 0
#define WEFT_HAS_FMA 1

#include "cuda/kernels/grid.cuh"
#include "weft/kernels/cpu/math.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

template <class T>
using Lane = kernels::Pack<T, 1>;

}}  // namespace weft::detail::gpu::WEFT_RELEASE
