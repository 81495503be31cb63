#pragma once

#include <dlpack/dlpack.h>

namespace manual::interop_page {

extern DLManagedTensor* theirs;

}  // namespace manual::interop_page
