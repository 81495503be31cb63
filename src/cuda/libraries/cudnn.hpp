// Runs graphs on cuDNN, and keeps the plan for each.
#pragma once

#include <optional>

#include "cuda/libraries/graph.hpp"
#include "cuda/libraries/library.hpp"
#include "cuda/libraries/plan_cache.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

struct GraphRequest {
  CudnnGraph graph;
  EngineRules rules;
  bool worth_timing = false;  // whether to run several plans, over the same result, and keep the fastest

  // For a graph that cuDNN compiles: all that it depends on but its extents and strides. Such graphs share kernels.
  std::optional<PlanKey> family = {};
};

// `describe` is called for a key that is new. The key holds all that it depends on, apart from the context's options.
// `pointers` are the graph's slots.
Outcome run_graph(Context& context, LibraryJob job, PlanKey key, const void* const* pointers,
                  const std::function<GraphRequest()>& describe);

}}  // namespace weft::detail::gpu::WEFT_RELEASE
