// The calls between the public classes, which are compiled for each function, and the rest of this folder, which
// `weft::weft` compiles once. Other programs take the bodies from entry_bodies.hpp.
#pragma once

#include "weft/capture/examples.hpp"
#include "weft/capture/signature.hpp"

#if WEFT_CALLS_COMPILED
#define WEFT_CAPTURE_ENTRY
#else
#define WEFT_CAPTURE_ENTRY inline
#endif

namespace weft { inline namespace WEFT_RELEASE {

struct CaptureOptions {
  /// The most plans to keep. The one that has gone unused for longest makes room.
  Index max_plans = 16;
};

/// What a captured function has done so far. The last three describe the plan that was made or replayed last.
struct CaptureStats {
  Index plans = 0;                ///< kept now
  Index recordings = 0;           ///< calls whose kernels had no plan yet
  Index replays = 0;              ///< calls that replayed a plan
  Index launches = 0;             ///< kernels in a replay
  std::size_t planned_bytes = 0;  ///< for all that the step makes and does not return, with the kernels' scratch space
  std::size_t live_bytes = 0;     ///< the most of that which is needed at once
};

}}  // namespace weft::WEFT_RELEASE

namespace weft::detail::capturing { inline namespace WEFT_CONFIG {

enum class Way { replay, record, plain, refuse };

// What a replay gives: a result with its tensors taken out, which is null after an error, and those tensors.
struct Replayed {
  const void* pattern;
  Handle* tensors;
};

// Runs the function under `recorder`, with `stand_ins` for its tensors. It lists the result's, and returns its pattern.
using RecordedCall = Boxed (*)(void* state, CaptureHooks& recorder, Row<Handle>& stand_ins,
                               Row<const Handle*>& results);

// The caller's memory for one input or result.
struct HostArray {
  void* data;
  std::size_t bytes;
  DType type;
  bool writable;
};

// `held` holds a HeldCall, which the first call makes. `finish_holding` is false after an error.
WEFT_CAPTURE_ENTRY void start_holding(Boxed& held, const CaptureOptions& options);
WEFT_CAPTURE_ENTRY bool finish_holding(const Boxed& held);
WEFT_CAPTURE_ENTRY CaptureStats stats_of_held(const Boxed& held);
WEFT_CAPTURE_ENTRY void clear_held(const Boxed& held);

// `plans` holds a PlanCache, which the first call makes. The caller fills in the signature, and then asks for the way.
WEFT_CAPTURE_ENTRY Signature& start_call(Boxed& plans, const CaptureOptions& options, const void* argument_types);
WEFT_CAPTURE_ENTRY Way choose_way(const Boxed& plans);
WEFT_CAPTURE_ENTRY Replayed replay_call(const Boxed& plans);
WEFT_CAPTURE_ENTRY void record_call(const Boxed& plans, RecordedCall call, void* state);
WEFT_CAPTURE_ENTRY CaptureStats stats_of(const Boxed& plans);
WEFT_CAPTURE_ENTRY void clear_plans(const Boxed& plans);

// A RealTime for a Rehearsal. It is empty after an error.
WEFT_CAPTURE_ENTRY Boxed prepare_real_time(Boxed rehearsal);
WEFT_CAPTURE_ENTRY ErrorCode run_real_time(const Boxed& real_time, const HostArray* arrays, Index count) noexcept;
WEFT_CAPTURE_ENTRY void reset_real_time(const Boxed& real_time) noexcept;
WEFT_CAPTURE_ENTRY void publish_real_time(const Boxed& real_time);
WEFT_CAPTURE_ENTRY void share_real_time(const Boxed& real_time) noexcept;
WEFT_CAPTURE_ENTRY bool collect_real_time(const Boxed& real_time);

}}  // namespace weft::detail::capturing::WEFT_CONFIG
