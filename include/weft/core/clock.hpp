// A steady clock. <chrono> is slow to compile.
#pragma once

#include <ctime>

#include "weft/core/config.hpp"

namespace weft::detail { inline namespace WEFT_RELEASE {

inline std::int64_t nanoseconds_now() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return std::int64_t{time.tv_sec} * 1'000'000'000 + time.tv_nsec;
}

}}  // namespace weft::detail::WEFT_RELEASE
