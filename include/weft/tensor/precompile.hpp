// Lets `weft::weft` compile the erased ops that nearly every program uses, for float and double on the CPU.
// That halves the time that a small program takes to compile. Programs without exceptions compile their own.
#pragma once

#include "weft/core/config.hpp"

// src/cpu/ops_*.cpp define one of these as nothing, and so hold the code.
#ifndef WEFT_EXTERN_FLOAT
#define WEFT_EXTERN_FLOAT extern
#endif
#ifndef WEFT_EXTERN_DOUBLE
#define WEFT_EXTERN_DOUBLE extern
#endif

// Both stand after the template, whose last two arguments are the element type and the device. Any arguments
// before those follow its name. A function's return type must be spelled out.
#define WEFT_PRECOMPILE(...) WEFT_FOR_REAL_TYPES(WEFT_INSTANTIATE_FUNCTION, __VA_ARGS__, )
#define WEFT_PRECOMPILE_CLASS(...) WEFT_FOR_REAL_TYPES(WEFT_INSTANTIATE_CLASS, __VA_ARGS__, )

// For an op that fewer programs use, and for float alone. A file of src/cpu/ops/ repeats the line as WEFT_COMPILE, so
// that a program links the op, and its kernels, only if it calls one from that file.
#define WEFT_PRECOMPILE_APART(...) WEFT_FOR_FLOAT(extern, __VA_ARGS__, )
#define WEFT_COMPILE(...) WEFT_FOR_FLOAT(, __VA_ARGS__, )

#define WEFT_INSTANTIATE_FUNCTION(name, ...) template decltype(name<__VA_ARGS__, Cpu>) name<__VA_ARGS__, Cpu>;
#define WEFT_INSTANTIATE_CLASS(name, ...) template class name<__VA_ARGS__, Cpu>;
#if WEFT_CALLS_COMPILED
#define WEFT_FOR_REAL_TYPES(instantiate, name, ...) \
  WEFT_EXTERN_FLOAT instantiate(name, __VA_ARGS__ float) WEFT_EXTERN_DOUBLE instantiate(name, __VA_ARGS__ double)
#define WEFT_FOR_FLOAT(linkage, name, ...) linkage WEFT_INSTANTIATE_FUNCTION(name, __VA_ARGS__ float)
#else
#define WEFT_FOR_REAL_TYPES(instantiate, name, ...)
#define WEFT_FOR_FLOAT(linkage, name, ...)
#endif
