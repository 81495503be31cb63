// The checks of a program that runs on a board, where GoogleTest cannot.
#pragma once

#include <weft/weft.hpp>

#include "board.hpp"

inline int failures = 0;

inline bool expect(bool holds, const char* claim) {
  if (!holds) board::print("failed: ", claim);
  failures += holds ? 0 : 1;
  return holds;
}

inline bool expect_ok(const weft::Status& status) { return expect(status.ok(), status.message()); }

// What `main` returns.
inline int outcome() {
  expect_ok(weft::take_error());
  return failures == 0 ? 0 : 1;
}
