// Files on disk: reading at any offset, and writing so that a failure or a crash leaves the old file whole.
#pragma once

#ifdef WEFT_FREESTANDING
#error "A freestanding build has no files"
#endif

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

#ifdef _WIN32
#include <io.h>
// As in <windows.h>, whose macros must not reach the user.
extern "C" __declspec(dllimport) int __stdcall MoveFileExA(const char*, const char*, unsigned long);
#else
#include <sys/file.h>
#include <unistd.h>
#endif

#include "weft/io/extensions.hpp"

namespace weft::detail::files { inline namespace WEFT_CONFIG {

WEFT_COLD inline bool fail_on_file(const char* action) {
  return fail(ErrorCode::io, "cannot ", action, ": ", static_cast<const char*>(std::strerror(errno)));
}

// A new name lasts once its folder is synced. Some file systems refuse that, and the file is whole anyway.
inline void sync_folder_of([[maybe_unused]] const std::string& path) {
#ifndef _WIN32
  const int folder = ::open((path.substr(0, path.rfind('/') + 1) + ".").c_str(), O_RDONLY | O_CLOEXEC);
  if (folder < 0) return;
  ::fsync(folder);
  ::close(folder);
#endif
}

class OpenFile {
 public:
  explicit OpenFile(std::FILE* file = nullptr) : file_(file) {}
  OpenFile(OpenFile&& other) noexcept : file_(std::exchange(other.file_, nullptr)) {}

  OpenFile& operator=(OpenFile other) noexcept {
    std::swap(file_, other.file_);
    return *this;
  }

  ~OpenFile() {
    if (file_ != nullptr) std::fclose(file_);
  }

  std::FILE* get() const { return file_; }

 private:
  std::FILE* file_;
};

class InputFile {
 public:
  // The result refers to this object. Its size is negative after an error.
  Input open(const std::string& path) {
    file_ = OpenFile(std::fopen(path.c_str(), "rb"));
    if (file_.get() == nullptr) return {fail_on_file("open") ? 0 : -1};
    // A folder opens, and fails only when it is read.
    const bool readable = std::fgetc(file_.get()) != EOF || std::ferror(file_.get()) == 0;
    if (!readable || !seek(0, SEEK_END)) return {fail_on_file("read") ? 0 : -1};
#ifdef _WIN32
    position_ = static_cast<std::size_t>(::_ftelli64(file_.get()));
#else
    position_ = static_cast<std::size_t>(::ftello(file_.get()));
#endif
    return {static_cast<Index>(position_), nullptr, *this};
  }

  bool operator()(std::size_t offset, Room into) {
    if (offset != position_ && !seek(offset, SEEK_SET)) return fail_on_file("read");
    const std::size_t got = std::fread(into.data(), 1, into.size(), file_.get());
    position_ = offset + got;
    return got == into.size() || (std::ferror(file_.get()) != 0 && fail_on_file("read"));
  }

  // Whether the path that was opened now names another file. Windows replaces no file that is open.
  bool was_replaced([[maybe_unused]] const std::string& path) const {
#ifdef _WIN32
    return false;
#else
    struct stat held{};
    struct stat named{};
    return ::fstat(::fileno(file_.get()), &held) == 0 && ::stat(path.c_str(), &named) == 0 &&
           held.st_ino != named.st_ino;
#endif
  }

 private:
  bool seek(std::size_t offset, int from) const {
#ifdef _WIN32
    return ::_fseeki64(file_.get(), static_cast<long long>(offset), from) == 0;
#else
    return ::fseeko(file_.get(), static_cast<off_t>(offset), from) == 0;
#endif
  }

  OpenFile file_;
  std::size_t position_ = 0;
};

// Writes PATH.part, which `finish` syncs and renames. A pipe or a device is written directly.
class OutputFile {
 public:
  OutputFile() = default;
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  ~OutputFile() {
#ifdef _WIN32
    file_ = OpenFile();
#endif
    if (!draft_.empty()) std::remove(draft_.c_str());
  }

  bool operator()(Bytes bytes) const {
    return bytes.empty() || std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) == bytes.size() ||
           fail_on_file("write");
  }

  std::FILE* stream() const { return file_.get(); }

  bool flush() const { return std::fflush(file_.get()) == 0 || fail_on_file("write"); }

#ifdef _WIN32

  bool open(const std::string& path) {
    path_ = path;
    file_ = OpenFile(std::fopen((path + ".part").c_str(), "wb"));
    if (file_.get() == nullptr) return fail_on_file("create");
    draft_ = path + ".part";
    return true;
  }

  bool finish() {
    if (std::fflush(file_.get()) != 0 || ::_commit(::_fileno(file_.get())) != 0) return fail_on_file("write");
    file_ = OpenFile();
    constexpr unsigned long replace_and_write_through = 0x1 | 0x8;
    if (::MoveFileExA(draft_.c_str(), path_.c_str(), replace_and_write_through) == 0) {
      return fail(ErrorCode::io, "cannot replace the file");
    }
    draft_.clear();
    return true;
  }

#else

  bool open(const std::string& path) {
    char* resolved = ::realpath(path.c_str(), nullptr);  // a link stays, and what it points to is replaced
    path_ = resolved != nullptr ? resolved : path;
    std::free(resolved);
    struct stat old{};
    const bool exists = ::lstat(path_.c_str(), &old) == 0;
    if (path_.empty() || (exists && !S_ISREG(old.st_mode))) {
      file_ = OpenFile(std::fopen(path_.c_str(), "wb"));
      return file_.get() != nullptr || fail_on_file("create");
    }
    if ((exists && ::access(path_.c_str(), W_OK) != 0) || !claim(path_ + ".part")) return fail_on_file("create");
    if (exists) ::fchmod(::fileno(file_.get()), old.st_mode & 0777);
    return true;
  }

  bool finish() {
    if (!flush()) return false;
    if (draft_.empty()) return true;
    if (::fsync(::fileno(file_.get())) != 0 || std::rename(draft_.c_str(), path_.c_str()) != 0) {
      return fail_on_file("write");
    }
    draft_.clear();
    sync_folder_of(path_);
    return true;
  }

 private:
  // The draft has one name, so that killed runs leave one at most. Writers take turns by a lock on it, and one that
  // waited starts again if the file that it holds has since been renamed.
  bool claim(const std::string& draft) {
    for (;;) {
      const int number = ::open(draft.c_str(), O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
      if (number < 0) return false;
      file_ = OpenFile(::fdopen(number, "wb"));
      if (file_.get() == nullptr) {
        ::close(number);
        return false;
      }
      if (::flock(number, LOCK_EX) != 0 && errno == EINTR) continue;
      struct stat held{};
      struct stat named{};
      if (::fstat(number, &held) != 0) return false;
      if (::lstat(draft.c_str(), &named) != 0 || named.st_ino != held.st_ino) continue;
      draft_ = draft;
      return ::ftruncate(number, 0) == 0;
    }
  }

#endif

 private:
  OpenFile file_;
  std::string path_;
  std::string draft_;
};

}}  // namespace weft::detail::files::WEFT_CONFIG

namespace weft::detail { inline namespace WEFT_CONFIG {

// Writes the pieces in a row. A failure leaves the file as it was. Give their `format` if the user chose the path.
inline Status write_file(const std::string& path, std::span<const Bytes> pieces,
                         const files::Format* format = nullptr) {
  return files::guarded(path, [&] {
    if (format != nullptr && !files::check_extension(path, *format)) return;
    files::OutputFile file;
    bool good = file.open(path);
    for (const Bytes piece : pieces) good = good && file(piece);
    if (good) file.finish();
  });
}

}}  // namespace weft::detail::WEFT_CONFIG
