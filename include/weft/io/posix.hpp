// The calls on files that differ between systems, for POSIX. windows.hpp has the same ones. A failure sets errno.
#pragma once

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "weft/core/config.hpp"

namespace weft::detail::files { inline namespace WEFT_RELEASE {

inline std::FILE* open_file(const std::string& path, const char* mode) { return std::fopen(path.c_str(), mode); }

inline void remove_file(const std::string& path) { std::remove(path.c_str()); }

// Negative after a failure.
inline std::int64_t file_size(const std::string& path) {
  struct stat facts{};
  return ::stat(path.c_str(), &facts) == 0 ? facts.st_size : -1;
}

inline bool seek_to(std::FILE* file, std::int64_t offset, int from = SEEK_SET) {
  return ::fseeko(file, static_cast<off_t>(offset), from) == 0;
}

inline std::int64_t position_in(std::FILE* file) { return ::ftello(file); }

// Whether the path by which a file was opened now names another.
inline bool was_replaced(std::FILE* file, const std::string& path) {
  struct stat held{};
  struct stat named{};
  return ::fstat(::fileno(file), &held) == 0 && ::stat(path.c_str(), &named) == 0 && held.st_ino != named.st_ino;
}

// A new name lasts once its folder is synced. Some file systems refuse that, and the file is whole anyway.
inline void sync_folder_of(const std::string& path) {
  const int folder = ::open((path.substr(0, path.rfind('/') + 1) + ".").c_str(), O_RDONLY | O_CLOEXEC);
  if (folder < 0) return;
  ::fsync(folder);
  ::close(folder);
}

// A draft has one name, so that killed runs leave one at most. Writers take turns by a lock on it, and one that waited
// starts again if the file that it holds has since been renamed.
inline std::FILE* claim_draft(const std::string& draft) {
  for (;;) {
    const int number = ::open(draft.c_str(), O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
    if (number < 0) return nullptr;
    struct stat held{};
    struct stat named{};
    const bool again =
        (::flock(number, LOCK_EX) != 0 && errno == EINTR) ||
        (::fstat(number, &held) == 0 && (::lstat(draft.c_str(), &named) != 0 || named.st_ino != held.st_ino));
    if (std::FILE* file = again || ::ftruncate(number, 0) != 0 ? nullptr : ::fdopen(number, "wb")) return file;
    const int cause = errno;
    ::close(number);
    errno = cause;
    if (!again) return nullptr;
  }
}

// Opens what is to replace `path`, and sets `draft` to its name. A pipe or a device has no draft, and is itself opened.
// A link stays, so `path` becomes what it points to.
inline std::FILE* open_replacement(std::string& path, std::string& draft) {
  if (char* resolved = ::realpath(path.c_str(), nullptr)) {
    path = resolved;
    std::free(resolved);
  }
  struct stat old{};
  const bool exists = ::lstat(path.c_str(), &old) == 0;
  if (path.empty() || (exists && !S_ISREG(old.st_mode))) return open_file(path, "wb");
  std::FILE* file = exists && ::access(path.c_str(), W_OK) != 0 ? nullptr : claim_draft(path + ".part");
  if (file == nullptr) return nullptr;
  draft = path + ".part";
  if (exists) ::fchmod(::fileno(file), old.st_mode & 0777);
  return file;
}

// Puts a flushed draft on the disk, and then in the place of `path`.
inline bool replace_with(std::FILE* file, const std::string& draft, const std::string& path) {
  if (::fsync(::fileno(file)) != 0 || std::rename(draft.c_str(), path.c_str()) != 0) return false;
  sync_folder_of(path);
  return true;
}

}}  // namespace weft::detail::files::WEFT_RELEASE
