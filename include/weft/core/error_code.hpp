// The kinds of failure.
#pragma once

#include "weft/core/config.hpp"

namespace weft { inline namespace WEFT_RELEASE {

/// Why a call failed. New codes go at the end.
enum class ErrorCode : int {
  ok,
  shape_mismatch,    ///< extents or ranks that do not fit the op
  out_of_range,      ///< an axis or an index
  invalid_argument,  ///< an option's value, or a tensor that holds nothing
  out_of_memory,
  autodiff,       ///< a gradient that is missing or would be wrong
  io,             ///< a file that cannot be opened, read or written
  bad_format,     ///< a file whose contents are wrong
  unsupported,    ///< something that this build or device cannot do
  device,         ///< a GPU that is missing, or a call to CUDA, cuBLAS or cuDNN that failed
  not_finite,     ///< a loss or a parameter that is NaN or infinite
  communication,  ///< ranks that make different calls, or one that has left
};

}}  // namespace weft::WEFT_RELEASE
