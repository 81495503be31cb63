#pragma once

#include "onnx/site.hpp"

namespace manual::adding_an_op_page {

using detail::onnx::Site;
extern detail::onnx::Forms forms;

}  // namespace manual::adding_an_op_page
