// Between Weft's paths, which are UTF-8, and std::filesystem's. On Windows those would read text by the code page.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace weft::detail {

namespace fs = std::filesystem;

inline fs::path as_path(std::string_view text) {
#ifdef _WIN32
  return std::u8string(text.begin(), text.end());
#else
  return text;
#endif
}

inline std::string as_text(const fs::path& path) {
  const std::u8string text = path.generic_u8string();
  return {text.begin(), text.end()};
}

}  // namespace weft::detail
