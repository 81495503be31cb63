// The ops that gradients are made of. Every other op's header includes this.
#pragma once

#include "weft/ops/arithmetic.hpp"
#include "weft/ops/assign.hpp"
#include "weft/ops/cast.hpp"
#include "weft/ops/permute.hpp"
#include "weft/ops/reshape.hpp"
#include "weft/ops/slice.hpp"
#include "weft/ops/sum.hpp"
