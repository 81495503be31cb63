// A decoded image file, and the decoder of each format.
#pragma once

#include <csetjmp>

#include "datasets/support.hpp"

namespace weft::detail::loading::inline WEFT_RELEASE {

// Refuses an image of no pixels, or of more than the limit.
void check_pixels(const char* path, std::uint64_t rows, std::uint64_t columns);

// Rows of pixels as the file stores them: grey, grey and alpha, RGB, or RGBA.
struct Picture {
  Picture(const char* path, std::uint64_t rows, std::uint64_t columns, int depth);

  unsigned char* row(Index y) const { return pixels.data() + y * width * channels; }

  Index height;
  Index width;
  int channels;
  Block pixels;
  std::string exif;  // begins with `exif_mark`, or is empty
};

inline constexpr std::string_view exif_mark{"Exif\0\0", 6};

Picture decode_jpeg(const char* path, std::string_view file);
Picture decode_png(const char* path, std::string_view file);
Picture decode_bitmap(const char* path, std::string_view file);

// Runs calls into a C library that reports an error by a jump. False after one. `calls` must own nothing.
template <class Calls>
WEFT_NOINLINE bool survives(std::jmp_buf& landing, const Calls& calls) {
  if (setjmp(landing) != 0) return false;
  calls();
  return true;
}

}  // namespace weft::detail::loading::inline WEFT_RELEASE
