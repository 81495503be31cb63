// What follows, up to fast_math_on.hpp, is compiled with IEEE arithmetic, whatever the program's flags say. Both files
// are included many times. Where Clang ignores the pragma, kernels/cpu/strict.hpp does its work.

#include "weft/core/compiler.hpp"

// Every library header of Weft's that has inline code comes first, since the program uses it too and keeps its flags.
#include <array>
#include <bit>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <new>
#include <optional>
#include <span>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

#ifndef WEFT_FREESTANDING
#include <atomic>
#include <charconv>
#include <cstdlib>
#include <exception>
#include <iosfwd>
#include <string>
#include <vector>
#ifdef _WIN32
#include <chrono>
#endif
#if defined(__GLIBCXX__) && !defined(__linux__)
#include <condition_variable>
#include <mutex>
#endif
#endif

#include "weft/core/intrinsics.hpp"

#define WEFT_FLAGS_ARE_SET_ASIDE

WEFT_BEGIN_IEEE
