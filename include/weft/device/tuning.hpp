// When a kernel goes parallel, and how large its tasks are. Neither changes a bit of its result.
#pragma once

#include "weft/core/config.hpp"

// X(name, work): a kernel with less work than this stays on the caller's thread. Work counts multiply-adds
// for matmul, convolution, attention and recurrent, and elements for the rest. The figures are the
// crossovers that `weft_calibrate` prints: the median of ten runs on two Zen 3 cores, to the nearest power of two.
#define WEFT_GATES(X)     \
  X(elementwise, 65536)   \
  X(reduction, 131072)    \
  X(softmax, 8192)        \
  X(scan, 4096)           \
  X(random, 1024)         \
  X(indexing, 16384)      \
  X(embedding, 32768)     \
  X(matmul, 2097152)      \
  X(convolution, 1048576) \
  X(pooling, 131072)      \
  X(upsampling, 16384)    \
  X(normalization, 32768) \
  X(attention, 32768)     \
  X(recurrent, 2097152)   \
  X(optimizer, 32768)

// X(name): a limit on what one task takes. A reduction's block fixes its order of summation, so it has none.
#define WEFT_CAPS(X)       \
  X(elementwise_elements)  \
  X(reduction_outputs)     \
  X(softmax_rows)          \
  X(scan_rows)             \
  X(random_elements)       \
  X(indexing_rows)         \
  X(embedding_rows)        \
  X(matmul_rows)           \
  X(convolution_positions) \
  X(pooling_outputs)       \
  X(pooling_channels)      \
  X(upsampling_rows)       \
  X(normalization_rows)    \
  X(attention_heads)       \
  X(recurrent_rows)        \
  X(optimizer_elements)

namespace weft::detail { inline namespace WEFT_RELEASE {

#define WEFT_ROW(name, ...) name,
enum class Gate { WEFT_GATES(WEFT_ROW) count };
#undef WEFT_ROW
#define WEFT_ROW(name) name,
enum class Cap { WEFT_CAPS(WEFT_ROW) count };
#undef WEFT_ROW

enum class Forced : signed char { no, serial, parallel };

// What tests and the calibration override. All zero in production. Change it only while no kernel runs.
struct Tuning {
  Forced gates[static_cast<int>(Gate::count)];
  Index caps[static_cast<int>(Cap::count)];
  Index forced_tasks;  // how many tasks have run behind gates forced to parallel
};

WEFT_SHARED inline Tuning tuning{};

inline void force_gate(Gate gate, Forced way) { tuning.gates[static_cast<int>(gate)] = way; }

WEFT_INLINE constexpr Index calibrated_work(Gate gate) {
#define WEFT_ROW(name, work) \
  if (gate == Gate::name) return work;
  WEFT_GATES(WEFT_ROW)
#undef WEFT_ROW
  return 0;
}

struct GateEntry {
  const char* name;
  Gate gate;
};

#define WEFT_ROW(name, work) {#name, Gate::name},
inline constexpr GateEntry gate_table[] = {WEFT_GATES(WEFT_ROW)};
#undef WEFT_ROW

struct CapEntry {
  const char* name;
  Cap cap;

  Index get() const { return tuning.caps[static_cast<int>(cap)]; }
  void set(Index size) const { tuning.caps[static_cast<int>(cap)] = size; }  // 0 keeps the calibrated size
};

#define WEFT_ROW(name) {#name, Cap::name},
inline constexpr CapEntry cap_table[] = {WEFT_CAPS(WEFT_ROW)};
#undef WEFT_ROW

}}  // namespace weft::detail::WEFT_RELEASE
