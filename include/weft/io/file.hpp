// Reads and writes whole files, with errors that name the file and the cause.
#pragma once

#ifdef WEFT_FREESTANDING
#error "A freestanding build has no files"
#endif

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <span>
#include <string>
#include <vector>

#if defined(__unix__) || defined(__APPLE__)
#include <sys/stat.h>
#endif

#include "weft/core/error.hpp"

namespace weft::detail::inline WEFT_CONFIG {

using Bytes = std::span<const std::byte>;

inline Status file_failure(const std::string& path, const char* action, int cause) {
  return failure(ErrorCode::io, path, ": cannot ", action, ": ", static_cast<const char*>(std::strerror(cause)));
}

// It reads to the end rather than asking for the size, which a pipe does not have.
inline Result<std::vector<std::byte>> read_file(const std::string& path) {
  struct Open {
    std::FILE* file;
    ~Open() {
      if (file != nullptr) std::fclose(file);
    }
  } const input{std::fopen(path.c_str(), "rb")};
  if (input.file == nullptr) return file_failure(path, "open", errno);

  constexpr std::size_t piece = 1 << 16;
  std::vector<std::byte> bytes;
  for (std::size_t got = piece; got == piece;) {
    const std::size_t before = bytes.size();
    bytes.resize(before + piece);
    got = std::fread(bytes.data() + before, 1, piece, input.file);
    bytes.resize(before + got);
  }
  if (std::ferror(input.file) != 0) return file_failure(path, "read", errno);
  return bytes;
}

// Writes the pieces and closes the file. Returns 0, or the first failure's errno.
inline int write_and_close(std::FILE* file, std::span<const Bytes> pieces) {
  int cause = 0;
  for (const Bytes piece : pieces) {
    if (cause == 0 && !piece.empty() && std::fwrite(piece.data(), 1, piece.size(), file) != piece.size()) cause = errno;
  }
  if (std::fclose(file) != 0 && cause == 0) cause = errno;
  return cause;
}

// Whether a rename may put a new file at `path`. A link, a pipe or a device must be written through instead.
inline bool is_replaceable([[maybe_unused]] const std::string& path) {
#if defined(__unix__) || defined(__APPLE__)
  struct stat facts {};
  return ::lstat(path.c_str(), &facts) != 0 || S_ISREG(facts.st_mode);
#else
  return false;
#endif
}

// Writes the pieces in a row. A plain file is written under another name and renamed, so that a failure leaves
// it as it was.
inline Status write_file(const std::string& path, std::span<const Bytes> pieces) {
  const bool renames = is_replaceable(path);
  std::string draft;
  std::FILE* file = renames ? nullptr : std::fopen(path.c_str(), "wb");
  for (int attempt = 0; renames && file == nullptr && (attempt == 0 || errno == EEXIST); ++attempt) {
    draft = path + ".part" + std::to_string(attempt);
    file = std::fopen(draft.c_str(), "wbx");
  }
  if (file == nullptr) return file_failure(path, "create", errno);

  int cause = write_and_close(file, pieces);
  if (renames && cause == 0 && std::rename(draft.c_str(), path.c_str()) != 0) cause = errno;
  if (cause == 0) return {};
  if (renames) std::remove(draft.c_str());
  return file_failure(path, "write", cause);
}

}  // namespace weft::detail::inline WEFT_CONFIG
