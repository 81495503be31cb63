// What `weft::weft` knows about the machine. These are compiled, so they report by value and never throw.
#pragma once

#include "weft/core/executor.hpp"
#include "weft/device/context.hpp"

namespace weft::detail { inline namespace WEFT_RELEASE {

inline constexpr int most_threads = 4096;

// A choice that an environment variable can override. `rejected` is the variable's text if it made no sense.
template <class T>
struct Setting {
  T value;
  const char* rejected;
};

// The best instruction set of this processor, unless WEFT_ISA names a lower one.
Setting<kernels::Isa> chosen_isa() noexcept;

// Those that go with the best instruction set. There are none if WEFT_ISA names a set.
kernels::Extensions chosen_extensions() noexcept;

// The cores that the process may run on.
int available_cores() noexcept;

// Those, unless WEFT_NUM_THREADS says otherwise.
Setting<int> default_threads() noexcept;

// Null if memory has run out. No thread starts until the executor first runs. In a child that is forked after that,
// every executor has one thread.
Executor* make_executor(int threads) noexcept;
void destroy_executor(Executor* executor) noexcept;

// Null where OpenBLAS is not installed, or the build left it out.
const kernels::Blas* load_openblas() noexcept;

}}  // namespace weft::detail::WEFT_RELEASE
