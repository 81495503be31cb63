// A clean stop on Ctrl-C.
#pragma once

#include "weft/core/config.hpp"

namespace weft::training { inline namespace WEFT_RELEASE {

/// While one lives, Ctrl-C sets `requested` in place of ending the program, and a second Ctrl-C ends it.
/// The last one to die puts the program's own handler back.
class Interrupt {
 public:
  Interrupt();
  Interrupt(const Interrupt&) = delete;
  Interrupt& operator=(const Interrupt&) = delete;
  ~Interrupt();

  /// Whether Ctrl-C has been pressed.
  bool requested() const;
};

}}  // namespace weft::training::WEFT_RELEASE
