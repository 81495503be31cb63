// Turns header kernels into compiled entry points. Each file in kernels/ is built once for each instruction
// set, with WEFT_COMPILING_ISA naming it, and includes this after the bodies that it lists.
#pragma once

#include "weft/kernels/context.hpp"

#if WEFT_FAST_MATH
#error "-ffast-math, or a part of it, was set on one of Weft's own targets: set it on your targets or on a directory"
#endif

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

template <Isa Set, class Kernel>
void run_compiled(const Kernel& kernel, Context& context) {
  static_assert(Kernel::precompiled, "launch would never call this entry point");
  run(kernel, context);
}

}}  // namespace weft::detail::kernels::WEFT_RELEASE

// Use these inside namespace weft::detail::kernels::WEFT_RELEASE.
#define WEFT_COMPILE(...) template void run_compiled<Isa::WEFT_COMPILING_ISA>(const __VA_ARGS__&, Context&);
#define WEFT_COMPILE_REAL(Kernel) \
  WEFT_COMPILE(Kernel<float>)     \
  WEFT_COMPILE(Kernel<double>)
#define WEFT_COMPILE_HALVES(Kernel) \
  WEFT_COMPILE(Kernel<float16>)     \
  WEFT_COMPILE(Kernel<bfloat16>)
#define WEFT_COMPILE_FUNCTOR(Functor) \
  WEFT_COMPILE(Map<Functor, float>)   \
  WEFT_COMPILE(Map<Functor, double>)
