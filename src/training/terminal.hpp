// What the progress bar asks of a terminal.
#pragma once

#include <cstdio>

namespace weft::detail {

// Whether the stream is a terminal that follows escape codes.
bool can_redraw(std::FILE* stream);

// 0 if it does not say.
std::size_t terminal_columns(std::FILE* stream);

}  // namespace weft::detail
