// A steady clock. <chrono> is slow to compile, so it serves only where there is no POSIX.
#pragma once

#ifdef _WIN32
#include <chrono>
#else
#include <ctime>
#endif

#include "weft/core/config.hpp"

namespace weft::detail { inline namespace WEFT_RELEASE {

inline std::int64_t nanoseconds_now() {
#ifdef _WIN32
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
#else
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return std::int64_t{time.tv_sec} * 1'000'000'000 + time.tv_nsec;
#endif
}

}}  // namespace weft::detail::WEFT_RELEASE
