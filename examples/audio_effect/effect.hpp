// One channel of the effect, with the calls that a plug-in host makes.
#pragma once

#include <span>

#include "model.hpp"

namespace audio {

class Effect {
 public:
  // Throws weft::Error if the file does not hold the network's weights.
  explicit Effect(const char* weights);

  // Does all the allocating and planning, and clears the state. Call it while the audio thread is stopped.
  void prepare(Index longest_block);

  // On the audio thread: replaces a block of any length by its output. Before `prepare` it does nothing, and is false.
  [[nodiscard]] bool process(std::span<float> block) noexcept;

  // On the audio thread: forgets the signal so far.
  void reset() noexcept { prepared_.reset(); }

 private:
  Cpu dev_{{.threads = 1}};
  Built<Network> network_;
  Prepared prepared_;
  std::size_t longest_block_ = 0;
};

}  // namespace audio
