// What follows, up to fast_math_on.hpp, is compiled with IEEE arithmetic, whatever the program's flags say. Both files
// are included many times. Where Clang ignores the pragma, kernels/cpu/strict.hpp does its work.

#include "weft/core/fast_math.hpp"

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
#endif

#include "weft/core/intrinsics.hpp"

#define WEFT_FLAGS_ARE_SET_ASIDE

#if defined(__CUDACC__)
#elif defined(__clang__)  // It has no macro for most parts of -ffast-math.
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wignored-pragmas"
#pragma float_control(precise, on, push)
#pragma clang diagnostic pop
#elif defined(__GNUC__) && WEFT_FAST_MATH
#pragma GCC push_options
#pragma GCC optimize("no-unsafe-math-optimizations", "no-associative-math", "no-reciprocal-math", "signed-zeros")
#pragma GCC optimize("no-finite-math-only", "no-allow-store-data-races")
#endif
