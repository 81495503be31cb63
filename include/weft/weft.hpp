// All of Weft's core: tensors, autodiff, ops, layers and optimizers.
#pragma once

#include "weft/autodiff/tape.hpp"
#include "weft/nn/containers.hpp"
#include "weft/nn/dropout.hpp"
#include "weft/nn/linear.hpp"
#include "weft/nn/parameters.hpp"
#include "weft/nn/state.hpp"
#include "weft/ops/dropout.hpp"
#include "weft/ops/gradcheck.hpp"
#include "weft/ops/matmul.hpp"
#include "weft/ops/primitives.hpp"
#include "weft/optim/rules.hpp"
#include "weft/tensor/creation.hpp"
#include "weft/tensor/print.hpp"
#include "weft/tensor/random.hpp"
#include "weft/tensor/wrap.hpp"
