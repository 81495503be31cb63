// Records a function on inputs of a chosen length, and leaves the world as it was.
#pragma once

#include "weft/autodiff/no_grad.hpp"
#include "weft/capture/examples.hpp"
#include "weft/capture/recorder.hpp"

namespace weft::detail::capturing { inline namespace WEFT_CONFIG {

// The graph has a port for each input, and then one for each result. All of them are row-major.
inline RecordedStep rehearse(Rehearsal& rehearsal, Index length, Run run) {
  const Row<Example>& examples = rehearsal.examples;
  Row<Handle> values;
  for (const Example& example : examples) {
    if (run != Run::dry && !values.emplace_back(example.make(length, true))) return {Trust::failed};
  }
  Recorder recorder(run);
  {
    const NoGrad pause;
    const Observing<CaptureHooks> observing(thread_observers.recorder, recorder);
    Row<Handle> inputs;
    for (Index at = 0; at < examples.count(); ++at) {
      const Handle& input = inputs.emplace_back(examples[at].make(length, false));
      if (!input) return {Trust::failed};
      if (run != Run::dry) WEFT_LIBC(memcpy)(input->data, values[at]->data, input->owned_bytes);
      Rehearsal::add_port(*input, examples[at].element_size(), true);
    }
    rehearsal.result_types.clear();
    rehearsal.call(inputs);
  }
  return recorder.finish({});
}

}}  // namespace weft::detail::capturing::WEFT_CONFIG
