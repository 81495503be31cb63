// Files on disk: reading at any offset, and writing so that a failure or a crash leaves the old file whole.
#pragma once

#ifdef WEFT_FREESTANDING
#error "A freestanding build has no files"
#endif

#include <cstring>
#include <vector>

#include "weft/io/extensions.hpp"

#ifdef _WIN32
#include "weft/io/windows.hpp"
#else
#include "weft/io/posix.hpp"
#endif

namespace weft::detail::files { inline namespace WEFT_CONFIG {

WEFT_COLD inline bool fail_on_file(const char* action) {
  return fail(ErrorCode::io, "cannot ", action, ": ", static_cast<const char*>(std::strerror(errno)));
}

inline bool is_there(const std::string& path) { return file_size(path) >= 0 || errno != ENOENT; }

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
    file_ = OpenFile(open_file(path, "rb"));
    if (file_.get() == nullptr) return {fail_on_file("open") ? 0 : -1};
    // A folder opens, and fails only when it is read.
    const bool readable = std::fgetc(file_.get()) != EOF || std::ferror(file_.get()) == 0;
    if (!readable || !seek_to(file_.get(), 0, SEEK_END)) return {fail_on_file("read") ? 0 : -1};
    position_ = static_cast<std::size_t>(position_in(file_.get()));
    return {static_cast<Index>(position_), nullptr, *this};
  }

  bool operator()(std::size_t offset, Room into) {
    if (offset != position_ && !seek_to(file_.get(), static_cast<std::int64_t>(offset))) return fail_on_file("read");
    const std::size_t got = std::fread(into.data(), 1, into.size(), file_.get());
    position_ = offset + got;
    return got == into.size() || (std::ferror(file_.get()) != 0 && fail_on_file("read"));
  }

  bool was_replaced(const std::string& path) const { return files::was_replaced(file_.get(), path); }

 private:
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
    if (!draft_.empty()) remove_file(draft_);
  }

  bool operator()(Bytes bytes) const {
    return bytes.empty() || std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) == bytes.size() ||
           fail_on_file("write");
  }

  std::FILE* stream() const { return file_.get(); }

  bool flush() const { return std::fflush(file_.get()) == 0 || fail_on_file("write"); }

  bool open(const std::string& path) {
    path_ = path;
    file_ = OpenFile(open_replacement(path_, draft_));
    return file_.get() != nullptr || fail_on_file("create");
  }

  bool finish() {
    if (!flush()) return false;
    if (draft_.empty()) return true;
    if (!replace_with(file_.get(), draft_, path_)) return fail_on_file("write");
    draft_.clear();
    file_ = OpenFile();
    return true;
  }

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
