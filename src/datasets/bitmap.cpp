// BMP files, by stb_image.
#include <cstring>

#include "datasets/picture.hpp"

#ifdef WEFT_HAS_STB
// Only this decoder is compiled, and it is private, so a program may have a stb_image of its own.
#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STBI_ONLY_BMP
#define STBI_NO_STDIO
#define STBI_NO_LINEAR
#pragma GCC diagnostic ignored "-Wunused-function"
#include <stb/stb_image.h>
#endif

namespace weft::detail::loading { inline namespace WEFT_RELEASE {

#ifdef WEFT_HAS_STB

namespace {

// The library reads zeros past the end of a file, so this notes when it asks for bytes that are not there.
struct Feed {
  static int read(void* state, char* to, int count) {
    auto& self = *static_cast<Feed*>(state);
    self.starved = self.starved || self.unread.empty();
    const std::size_t given = self.unread.copy(to, static_cast<std::size_t>(count));
    self.unread.remove_prefix(given);
    return static_cast<int>(given);
  }

  static void skip(void* state, int count) {
    auto& self = *static_cast<Feed*>(state);
    self.unread.remove_prefix(smaller(static_cast<std::size_t>(count), self.unread.size()));
  }

  static int ended(void* state) { return static_cast<Feed*>(state)->unread.empty() ? 1 : 0; }

  std::string_view unread;
  bool starved = false;
};

// The library always looks colours up, so this gives a file a palette in which each index is its own grey. Empty if
// the file has no palette.
std::string with_counting_palette(std::string_view file) {
  const auto number = [&](std::size_t at, std::size_t bytes) {
    std::uint64_t value = 0;
    while (bytes-- > 0) value = value << 8 | (at + bytes < file.size() ? file[at + bytes] & 0xFFU : 0);
    return value;
  };
  const std::uint64_t header = number(14, 4);
  const bool is_oldest = header == 12;
  if (number(is_oldest ? 24 : 28, 2) > 8) return {};
  const std::uint64_t entry = is_oldest ? 3 : 4;
  const std::uint64_t end = smaller<std::uint64_t>(number(10, 4), file.size());
  std::string copy(file);
  for (std::uint64_t index = 0, at = 14 + header; index < 256 && at + entry <= end; ++index, at += entry) {
    copy.replace(static_cast<std::size_t>(at), 3, 3, static_cast<char>(index));
  }
  return copy;
}

}  // namespace

Picture decode_bitmap(const char* path, std::string_view file, Samples samples) {
  const std::string indexed = samples == Samples::stored ? with_counting_palette(file) : "";
  if (!indexed.empty()) file = indexed;
  constexpr stbi_io_callbacks callbacks{Feed::read, Feed::skip, Feed::ended};
  int width = 0;
  int height = 0;
  int channels = 0;
  if (Feed feed{file}; stbi_info_from_callbacks(&callbacks, &feed, &width, &height, &channels) == 0) {
    reject_file(path, "cannot decode it as BMP: its header is damaged, or it is compressed");
  }
  if (!indexed.empty()) channels = 1;
  Picture picture(path, static_cast<std::uint64_t>(std::llabs(height)), static_cast<std::uint64_t>(width), channels);
  Feed feed{file};
  feed.starved = static_cast<std::size_t>(picture.height * picture.width / 8) > file.size();
  if (!feed.starved) {
    const std::unique_ptr<stbi_uc, void (*)(void*)> pixels(
        stbi_load_from_callbacks(&callbacks, &feed, &width, &height, &channels, picture.channels), stbi_image_free);
    if (!pixels) reject_file(path, "cannot decode it as BMP: ", stbi_failure_reason());
    std::memcpy(picture.pixels.data(), pixels.get(), picture.pixels.size());
  }
  if (feed.starved) reject_file(path, "truncated: its pixels end early");
  return picture;
}

#else

Picture decode_bitmap(const char* path, std::string_view /*file*/, Samples /*samples*/) {
  reject_without(path, "a BMP file", "stb_image", "libstb-dev");
}

#endif

}}  // namespace weft::detail::loading::WEFT_RELEASE
