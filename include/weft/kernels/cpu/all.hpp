// The CPU body of every kernel. They are templates, so a program compiles only those that it launches.
#pragma once

#include "weft/kernels/cpu/copy.hpp"
#include "weft/kernels/cpu/indexing.hpp"
#include "weft/kernels/cpu/interleave.hpp"
#include "weft/kernels/cpu/lines.hpp"
#include "weft/kernels/cpu/map.hpp"
#include "weft/kernels/cpu/matmul.hpp"
#include "weft/kernels/cpu/reduction.hpp"
#include "weft/kernels/cpu/sampling.hpp"
#include "weft/kernels/cpu/scan.hpp"
#include "weft/kernels/cpu/sort.hpp"

// These come before attention and the recurrent step, which must see their `multiply`.
#ifdef WEFT_FREESTANDING
#include "weft/kernels/cpu/scalar/convolution.hpp"
#include "weft/kernels/cpu/scalar/elementwise.hpp"
#include "weft/kernels/cpu/scalar/integer_convolution.hpp"
#include "weft/kernels/cpu/scalar/matmul.hpp"
#endif

// `weft::weft` has compiled these for every type that they take, so its users need not even parse them.
#ifndef WEFT_PRECOMPILED
#include "weft/kernels/cpu/attention.hpp"
#include "weft/kernels/cpu/channel_norm.hpp"
#include "weft/kernels/cpu/convolution.hpp"
#include "weft/kernels/cpu/convolution_weight.hpp"
#include "weft/kernels/cpu/ctc.hpp"
#include "weft/kernels/cpu/elimination.hpp"
#include "weft/kernels/cpu/fourier.hpp"
#include "weft/kernels/cpu/gamma.hpp"
#include "weft/kernels/cpu/half_attention.hpp"
#include "weft/kernels/cpu/half_matmul.hpp"
#include "weft/kernels/cpu/integer_convolution.hpp"
#include "weft/kernels/cpu/loss.hpp"
#include "weft/kernels/cpu/matrix_exponential.hpp"
#include "weft/kernels/cpu/pooling.hpp"
#include "weft/kernels/cpu/progression.hpp"
#include "weft/kernels/cpu/quantized_product.hpp"
#include "weft/kernels/cpu/random.hpp"
#include "weft/kernels/cpu/recurrent.hpp"
#include "weft/kernels/cpu/row_norm.hpp"
#include "weft/kernels/cpu/small_convolution.hpp"
#include "weft/kernels/cpu/update.hpp"
#include "weft/kernels/cpu/upsampling.hpp"
#include "weft/kernels/cpu/warping.hpp"
#endif
