// Failures of the compiled formats.
#pragma once

#include <new>

#include "weft/core/text.hpp"
#include "weft/io/compiled.hpp"

namespace weft::detail::files {

// A failure whose message is the pieces in a row, with no control characters.
template <class... Pieces>
Outcome refusal(ErrorCode code, const Pieces&... pieces) {
  Text text;
  append(text, {Piece(pieces)...});
  Outcome outcome{code};
  for (std::size_t i = 0; i < text.size() && i + 1 < sizeof outcome.message; ++i) {
    outcome.message[i] = static_cast<unsigned char>(text[i]) < 0x20 ? '?' : text[i];
  }
  return outcome;
}

template <class Body>
Outcome without_throwing(Body body) noexcept {
  try {
    return body();
  } catch (const std::bad_alloc&) {
    return {ErrorCode::out_of_memory, "out of memory"};
  }
}

}  // namespace weft::detail::files
