// All of Weft that the configuration has, but for the bridges to Eigen and DLPack.
#pragma once

#include "weft/core/macros_off.hpp"

#include "weft/core/fast_math_off.hpp"

// First, so that a diagnostic in one of these has a short chain of includes.
#include "weft/ops/primitives.hpp"

// The rest.
#include "weft/autodiff/tape.hpp"
#include "weft/capture/capture.hpp"
#include "weft/capture/prepare.hpp"
#include "weft/capture/unchanging.hpp"
#include "weft/device/choice.hpp"
#include "weft/io/checkpoint.hpp"
#include "weft/io/weights.hpp"
#include "weft/io/wrap.hpp"
#include "weft/nn/activation.hpp"
#include "weft/nn/attention.hpp"
#include "weft/nn/autocast.hpp"
#include "weft/nn/containers.hpp"
#include "weft/nn/convolution.hpp"
#include "weft/nn/dropout.hpp"
#include "weft/nn/embedding.hpp"
#include "weft/nn/flatten.hpp"
#include "weft/nn/init_structured.hpp"
#include "weft/nn/linear.hpp"
#include "weft/nn/loss.hpp"
#include "weft/nn/normalization.hpp"
#include "weft/nn/pad.hpp"
#include "weft/nn/parameters.hpp"
#include "weft/nn/pixel_shuffle.hpp"
#include "weft/nn/pooling.hpp"
#include "weft/nn/print.hpp"
#include "weft/nn/recurrent.hpp"
#include "weft/nn/state.hpp"
#include "weft/nn/transformer.hpp"
#include "weft/nn/upsample.hpp"
#include "weft/ops/activation.hpp"
#include "weft/ops/attention.hpp"
#include "weft/ops/batch_norm.hpp"
#include "weft/ops/cat.hpp"
#include "weft/ops/convolution.hpp"
#include "weft/ops/cross_entropy.hpp"
#include "weft/ops/custom.hpp"
#include "weft/ops/dropout.hpp"
#include "weft/ops/embedding.hpp"
#include "weft/ops/gradcheck.hpp"
#include "weft/ops/indexing.hpp"
#include "weft/ops/interpolate.hpp"
#include "weft/ops/layer_norm.hpp"
#include "weft/ops/loss.hpp"
#include "weft/ops/math.hpp"
#include "weft/ops/matmul.hpp"
#include "weft/ops/matrix.hpp"
#include "weft/ops/max.hpp"
#include "weft/ops/pad.hpp"
#include "weft/ops/pooling.hpp"
#include "weft/ops/ranges.hpp"
#include "weft/ops/rearrange.hpp"
#include "weft/ops/recompute.hpp"
#include "weft/ops/reduction.hpp"
#include "weft/ops/sampling.hpp"
#include "weft/ops/similarity.hpp"
#include "weft/ops/softmax.hpp"
#include "weft/ops/sort.hpp"
#include "weft/optim/clipping.hpp"
#include "weft/optim/grad_scaler.hpp"
#include "weft/optim/plateau.hpp"
#include "weft/optim/rules.hpp"
#include "weft/optim/schedules.hpp"
#include "weft/optim/sequential.hpp"
#include "weft/optim/transfer.hpp"
#include "weft/profile/profiler.hpp"
#include "weft/tensor/any_tensor.hpp"
#include "weft/tensor/creation.hpp"
#include "weft/tensor/print.hpp"
#include "weft/tensor/random.hpp"
#include "weft/tensor/wrap.hpp"

#ifndef WEFT_FREESTANDING
#include "weft/datasets/csv.hpp"
#include "weft/datasets/idx.hpp"
#include "weft/datasets/image.hpp"
#include "weft/datasets/loader.hpp"
#include "weft/datasets/text.hpp"
#include "weft/datasets/transforms.hpp"
#endif

#ifdef WEFT_HAS_DISTRIBUTED
#include "weft/distributed/collectives.hpp"
#include "weft/distributed/data_parallel.hpp"
#include "weft/training/parallel.hpp"
#endif

#ifdef WEFT_HAS_ONNX
#include "weft/onnx/load.hpp"
#include "weft/onnx/save.hpp"
#endif

#ifdef WEFT_PRECOMPILED
#include "weft/training/fit.hpp"
#endif

#include "weft/core/fast_math_on.hpp"
#include "weft/core/macros_on.hpp"
