// What sharded weights ask of their folder.

#include "io/outcome.hpp"
#include "paths.hpp"

namespace weft::detail::files { inline namespace WEFT_RELEASE {

Outcome list_folder(const char* path, void* state, void (*add)(void* state, const char* name)) noexcept {
  return without_throwing([&]() -> Outcome {
    std::error_code error;
    for (fs::directory_iterator next(as_path(path), error); !error && next != fs::directory_iterator();
         next.increment(error)) {
      add(state, as_text(next->path().filename()).c_str());
    }
    return error ? refusal(ErrorCode::io, "cannot list its folder: ", error.message()) : Outcome{};
  });
}

bool is_same_file(const char* path, const char* other) noexcept try {
  std::error_code error;
  return fs::equivalent(as_path(path), as_path(other), error);
} catch (const std::exception&) {
  return false;
}

bool link_over(const char* from_text, const char* to_text) noexcept try {
  const fs::path from = as_path(from_text), to = as_path(to_text);
  if (const fs::file_status old = fs::symlink_status(to); fs::exists(old)) {
    if (!fs::is_regular_file(old) || (old.permissions() & fs::perms::owner_write) == fs::perms::none) return false;
    fs::permissions(from, old.permissions());
    fs::remove(to);
  }
  fs::create_hard_link(from, to);
  return true;
} catch (const std::exception&) {
  return false;
}

}}  // namespace weft::detail::files::WEFT_RELEASE
