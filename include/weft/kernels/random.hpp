// Fills memory with one draw from a device's random stream.
#pragma once

#include "weft/core/philox.hpp"
#include "weft/kernels/context.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

enum class Distribution {
  uniform,    // from `first` up to but not including `second`; the only one for integers
  normal,     // mean `first`, standard deviation `second`
  bernoulli,  // `second` with probability `first`, and otherwise 0
};

// Element i comes from the counter (i / n, the draw's number), where a counter's 128 bits give n = 4 floats
// or n = 2 doubles or integers. T is float, double or int64.
template <class T>
struct Draw {
  static constexpr const char* name = "draw";
  static constexpr bool precompiled = true;

  T* out;
  Index count;
  RandomStream* stream;
  Distribution distribution;
  T first;
  T second;

  constexpr Index operations() const { return count; }

  void buffers(BufferVisitor& visit) const {
    visit(out, count);
    visit(stream, 1);
  }
};

}}  // namespace weft::detail::kernels::WEFT_RELEASE
