#include "effect.hpp"

#include <algorithm>

namespace audio {

Effect::Effect(const char* weights) : network_(build(dev_, Network())) {
  io::load(weights, network_).check();
  network_.eval();
}

void Effect::prepare(Index longest_block) {
  prepared_ = weft::prepare([this, state = State(dev_)](const auto& samples) { return network_(samples, state); },
                            up_to(zeros(dev_, {longest_block, 1})));
  longest_block_ = static_cast<std::size_t>(longest_block);
}

bool Effect::process(std::span<float> block) noexcept {
  // Some hosts send longer blocks than they announced.
  do {
    const std::span<float> piece = block.first(std::min(block.size(), longest_block_));
    if (prepared_.run(piece, piece) != ErrorCode::ok) return false;
    block = block.subspan(piece.size());
  } while (!block.empty());
  return true;
}

}  // namespace audio
