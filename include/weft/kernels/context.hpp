// What every kernel builds on.
//
// A kernel is an aggregate of pointers and sizes in `weft::detail::kernels`, declared in this folder. A const
// pointer is read and any other is written. Its CPU body is an overload of `run(const Kernel&, Context&)` in `cpu/`.
#pragma once

#include "weft/core/dtype.hpp"
#include "weft/core/layout.hpp"
#include "weft/device/context.hpp"
