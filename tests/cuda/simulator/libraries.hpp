// What the stand-ins for cuBLASLt and cuDNN share.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>

#include "simulator.hpp"
#include "weft/core/float16.hpp"

namespace weft::simulator {

// While this is set, neither library finds a plan for anything.
inline bool libraries_decline = false;

// Unless this is 0, it is the status with which cuDNN fails to make a plan.
inline int cudnn_failure = 0;

enum class Element { float32, float64, float16, bfloat16 };

inline std::int64_t bytes_of(Element type) { return type == Element::float64 ? 8 : type == Element::float32 ? 4 : 2; }

template <class Visit>
auto visit_element(Element type, const void* data, Visit visit) {
  void* const place = const_cast<void*>(data);
  switch (type) {
    case Element::float32: return visit(static_cast<float*>(place));
    case Element::float64: return visit(static_cast<double*>(place));
    case Element::float16: return visit(static_cast<float16*>(place));
    default: return visit(static_cast<bfloat16*>(place));
  }
}

inline double load(Element type, const void* data, std::int64_t at) {
  return visit_element(type, data, [&](const auto* values) { return static_cast<double>(values[at]); });
}

inline void store(Element type, void* data, std::int64_t at, double value) {
  visit_element(type, data, [&]<class T>(T* values) { values[at] = static_cast<T>(value); });
}

// Keeps 10 bits of fraction.
inline double to_tf32(double value) {
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(static_cast<float>(value)) & ~0x1FFFU);
}

inline bool is_aligned(const void* pointer, std::int64_t bytes) {
  return reinterpret_cast<std::uintptr_t>(pointer) % static_cast<std::uintptr_t>(bytes) == 0;
}

}  // namespace weft::simulator
