#include "terminal.hpp"

#ifdef _WIN32
#include <io.h>
#include <windows.h>
#else
#include <sys/ioctl.h>
#include <unistd.h>
#endif

namespace weft::detail {

#ifdef _WIN32

static HANDLE console_of(std::FILE* stream) { return reinterpret_cast<HANDLE>(_get_osfhandle(_fileno(stream))); }

bool can_redraw(std::FILE* stream) {
  DWORD mode = 0;
  return GetConsoleMode(console_of(stream), &mode) != 0 &&
         SetConsoleMode(console_of(stream), mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING) != 0;
}

std::size_t terminal_columns(std::FILE* stream) {
  CONSOLE_SCREEN_BUFFER_INFO facts{};
  return GetConsoleScreenBufferInfo(console_of(stream), &facts) != 0 ? static_cast<std::size_t>(facts.dwSize.X) : 0;
}

#else

bool can_redraw(std::FILE* stream) { return isatty(fileno(stream)) != 0; }

std::size_t terminal_columns(std::FILE* stream) {
  winsize size{};
  return ioctl(fileno(stream), TIOCGWINSZ, &size) == 0 ? size.ws_col : 0;
}

#endif

}  // namespace weft::detail
