#include <filesystem>

#include "weft/training/log.hpp"

namespace weft::detail::inline WEFT_RELEASE {

int create_folders(const char* path) noexcept {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  return error.value();
}

}  // namespace weft::detail::inline WEFT_RELEASE
