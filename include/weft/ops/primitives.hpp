// The ops that gradients are made of. Every other op's header includes this.
#pragma once

#include "weft/ops/arithmetic.hpp"
#include "weft/ops/assign.hpp"
#include "weft/ops/cast.hpp"
#include "weft/ops/permute.hpp"
#include "weft/ops/precision.hpp"
#include "weft/ops/reshape.hpp"
#include "weft/ops/slice.hpp"
#include "weft/ops/sum.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// These call each other, so they can be compiled only here, once all are declared.
WEFT_PRECOMPILE(gradient_rules)
WEFT_PRECOMPILE(run_pass)
WEFT_PRECOMPILE(sum_over)
WEFT_PRECOMPILE(spread)
WEFT_PRECOMPILE(sum_to)
WEFT_PRECOMPILE(map_with)
WEFT_PRECOMPILE(map_any, kernels::Where)
WEFT_PRECOMPILE(map_any, kernels::Add)
WEFT_PRECOMPILE(map_any, kernels::Sub)
WEFT_PRECOMPILE(map_any, kernels::Mul)
WEFT_PRECOMPILE(map_any, kernels::Div)
WEFT_PRECOMPILE(map_any, kernels::Neg)
WEFT_PRECOMPILE(map_any, kernels::Less)
WEFT_PRECOMPILE(map_any, kernels::LessEqual)
WEFT_PRECOMPILE(map_any, kernels::Greater)
WEFT_PRECOMPILE(reshaped)
WEFT_PRECOMPILE(permute_any)
WEFT_PRECOMPILE(expand_any)
WEFT_PRECOMPILE(sliced)

}}  // namespace weft::detail::WEFT_CONFIG
