// The ways in which the benchmarks run a step.
#pragma once

namespace weft::bench {

// `checked` is under `capture`, and `captured` under `capture_unchanging`.
enum class Mode { eager, checked, captured };

}  // namespace weft::bench
