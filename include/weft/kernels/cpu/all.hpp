// The CPU body of every kernel. They are templates, so a program compiles only those that it launches.
#pragma once

#include "weft/kernels/cpu/channel_norm.hpp"
#include "weft/kernels/cpu/convolution.hpp"
#include "weft/kernels/cpu/convolution_weight.hpp"
#include "weft/kernels/cpu/copy.hpp"
#include "weft/kernels/cpu/indexing.hpp"
#include "weft/kernels/cpu/lines.hpp"
#include "weft/kernels/cpu/loss.hpp"
#include "weft/kernels/cpu/map.hpp"
#include "weft/kernels/cpu/matmul.hpp"
#include "weft/kernels/cpu/pooling.hpp"
#include "weft/kernels/cpu/progression.hpp"
#include "weft/kernels/cpu/random.hpp"
#include "weft/kernels/cpu/reduction.hpp"
#include "weft/kernels/cpu/row_norm.hpp"
#include "weft/kernels/cpu/update.hpp"
#include "weft/kernels/cpu/upsampling.hpp"
