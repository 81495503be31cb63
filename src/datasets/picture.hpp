// A decoded image file, and the decoder of each format.
#pragma once

#include <csetjmp>

#include "datasets/support.hpp"

namespace weft::detail::loading { inline namespace WEFT_RELEASE {

// Refuses an image of no pixels, or of more than the limit.
void check_pixels(const char* path, std::uint64_t rows, std::uint64_t columns);

// What a decoder gives: bytes of colour, or the numbers in the file, which may be indices or have 16 bits.
enum class Samples { colours, stored };

// Rows of pixels as the file orders them: grey or an index, grey and alpha, RGB, or RGBA.
struct Picture {
  Picture(const char* path, std::uint64_t rows, std::uint64_t columns, int depth, int bytes = 1);

  unsigned char* row(Index y) const { return pixels.data() + y * width * channels * sample_bytes; }

  Index height;
  Index width;
  int channels;
  int sample_bytes;  // 1, or 2 with the high byte first
  Block pixels;
  std::string exif;  // begins with `exif_mark`, or is empty
};

inline constexpr std::string_view exif_mark{"Exif\0\0", 6};

Picture decode_jpeg(const char* path, std::string_view file);
Picture decode_png(const char* path, std::string_view file, Samples samples);
Picture decode_bitmap(const char* path, std::string_view file, Samples samples);

// Runs calls into a C library that reports an error by a jump. False after one. `calls` must own nothing.
template <class Calls>
WEFT_NOINLINE bool survives(std::jmp_buf& landing, const Calls& calls) {
  if (setjmp(landing) != 0) return false;
  calls();
  return true;
}

}}  // namespace weft::detail::loading::WEFT_RELEASE
