// PyTorch's words for the ways to pad.
#pragma once

#include <map>
#include <string>

#include "weft/ops/pad.hpp"

namespace conformance {

inline weft::PadMode pad_mode(const std::string& word) {
  using weft::PadMode;
  const std::map<std::string, PadMode> modes{{"constant", PadMode::constant},
                                             {"zeros", PadMode::constant},
                                             {"reflect", PadMode::reflect},
                                             {"replicate", PadMode::replicate},
                                             {"circular", PadMode::circular}};
  return modes.at(word);
}

}  // namespace conformance
