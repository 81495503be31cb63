// What every kernel builds on.
//
// A kernel is an aggregate of pointers and sizes in `weft::detail::kernels`, declared in this folder. A const
// pointer is read and any other is written. Its CPU body is an overload of `run(const Kernel&, Context&)` in `cpu/`.
// For a capture and a profile, it lists its pointers in `buffers`, counts its arithmetic in `operations`, and has
// `checks` set if it can refuse its values.
// Only a GPU runs kernels whose T is a 16-bit float. What is spelled Wide<T> is then float, as all arithmetic is.
#pragma once

#include "weft/core/dtype.hpp"
#include "weft/core/layout.hpp"
#include "weft/device/buffer_visitor.hpp"
#include "weft/device/context.hpp"
