// The calls of posix.hpp, for Windows. A path is UTF-8 there too, whatever the program's code page.
#pragma once

#include <fcntl.h>
#include <io.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <string>

#include "weft/core/config.hpp"

// As in <windows.h>, whose macros must not reach the user.
struct _SECURITY_ATTRIBUTES;
extern "C" {
__declspec(dllimport) void* __stdcall CreateFileW(const wchar_t*, unsigned long, unsigned long, _SECURITY_ATTRIBUTES*,
                                                  unsigned long, unsigned long, void*);
__declspec(dllimport) unsigned long __stdcall GetLastError();
__declspec(dllimport) int __stdcall MoveFileExW(const wchar_t*, const wchar_t*, unsigned long);
__declspec(dllimport) int __stdcall MultiByteToWideChar(unsigned, unsigned long, const char*, int, wchar_t*, int);
__declspec(dllimport) void __stdcall Sleep(unsigned long);
}

namespace weft::detail::files { inline namespace WEFT_RELEASE {

// Bytes that are not UTF-8 give the empty path, which names no file. With a mark in their place it would name another.
inline std::wstring wide(const std::string& text) {
  constexpr unsigned utf8 = 65001, strictly = 8;
  std::wstring result(text.size(), L'\0');
  const auto size = static_cast<int>(text.size());
  result.resize(
      static_cast<std::size_t>(::MultiByteToWideChar(utf8, strictly, text.data(), size, result.data(), size)));
  return result;
}

inline bool is_folder(const std::string& path) {
  struct _stat64 facts{};
  return ::_wstat64(wide(path).c_str(), &facts) == 0 && (facts.st_mode & _S_IFDIR) != 0;
}

// A file that is being renamed looks forbidden for a moment, so that is tried again for two seconds.
inline std::FILE* open_file(const std::string& path, const char* mode) {
  for (int tries = 1;; ++tries, ::Sleep(5)) {
    std::FILE* file = ::_wfsopen(wide(path).c_str(), wide(mode).c_str(), 0x40);  // _SH_DENYNO
    if (file != nullptr || errno != EACCES) return file;
    if (is_folder(path)) return errno = EISDIR, nullptr;
    if (tries == 400) return errno = EACCES, nullptr;
  }
}

inline void remove_file(const std::string& path) { ::_wremove(wide(path).c_str()); }

inline std::int64_t file_size(const std::string& path) {
  struct _stat64 facts{};
  return ::_wstat64(wide(path).c_str(), &facts) == 0 ? facts.st_size : -1;
}

inline bool seek_to(std::FILE* file, std::int64_t offset, int from = SEEK_SET) {
  return ::_fseeki64(file, offset, from) == 0;
}

inline std::int64_t position_in(std::FILE* file) { return ::_ftelli64(file); }

// Windows replaces no file that is open.
inline bool was_replaced(std::FILE* /*file*/, const std::string& /*path*/) { return false; }

inline void sync_folder_of(const std::string& /*path*/) {}

// Repeats a call while the file is another's. That may be a reader or a virus scanner, and may look like a lack of
// permission, so it gives up after two seconds. It waits for another writer as long as that takes.
inline bool when_free(const auto& call, bool waits_for_writer) {
  constexpr unsigned long no_file = 2, no_folder = 3, denied = 5, in_use = 32, full = 112;
  for (int tries = 0; !call(); ::Sleep(5)) {
    const unsigned long cause = ::GetLastError();
    if (cause == in_use && waits_for_writer) continue;
    if ((cause == in_use || cause == denied) && ++tries < 400) continue;
    errno = cause == no_file || cause == no_folder ? ENOENT
            : cause == full                        ? ENOSPC
            : cause == denied || cause == in_use   ? EACCES
                                                   : EINVAL;
    return false;
  }
  return true;
}

// Writers take turns, since the draft is not shared for writing. It can be renamed while it is open.
inline std::FILE* open_replacement(std::string& path, std::string& draft) {
  constexpr unsigned long writing = 0x40000000, shares_reading_and_renaming = 1 | 4, always_new = 2, ordinary = 0x80;
  if (wide(path).empty()) return errno = path.empty() ? ENOENT : EILSEQ, nullptr;
  if (is_folder(path)) return errno = EISDIR, nullptr;
  if (::_waccess(wide(path).c_str(), 2) != 0 && errno == EACCES) return nullptr;
  const std::wstring name = wide(path + ".part");
  std::intptr_t handle = -1;
  const auto create = [&] {
    handle = reinterpret_cast<std::intptr_t>(
        ::CreateFileW(name.c_str(), writing, shares_reading_and_renaming, nullptr, always_new, ordinary, nullptr));
    return handle != -1;
  };
  if (!when_free(create, true)) return nullptr;
  draft = path + ".part";
  return ::_fdopen(::_open_osfhandle(handle, _O_WRONLY), "wb");
}

inline bool replace_with(std::FILE* file, const std::string& draft, const std::string& path) {
  constexpr unsigned long replace_and_write_through = 1 | 8;
  const auto move = [&] {
    return ::MoveFileExW(wide(draft).c_str(), wide(path).c_str(), replace_and_write_through) != 0;
  };
  return ::_commit(::_fileno(file)) == 0 && when_free(move, false);
}

}}  // namespace weft::detail::files::WEFT_RELEASE
