// What every kernel builds on.
//
// A kernel is an aggregate of pointers and sizes in `weft::detail::kernels`, declared in this folder. A const
// pointer is read and any other is written. Its CPU body is an overload of `run(const Kernel&, Context&)` in `cpu/`.
// For a capture and a profile, it lists its pointers in `buffers`, counts its arithmetic in `operations`, and has
// `checks` set if it can refuse its values.
// Where T is a 16-bit float, what is spelled Wide<T> is float, as all arithmetic is. The CPU has such kernels only for
// products, convolutions and attention.
#pragma once

#include "weft/core/dtype.hpp"
#include "weft/core/layout.hpp"
#include "weft/device/buffer_visitor.hpp"
#include "weft/device/context.hpp"
