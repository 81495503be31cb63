// A program's arguments, without its name, as UTF-8.
#pragma once

#include <string>
#include <vector>

#include "../src/paths.hpp"

#ifdef _WIN32
// As in <windows.h>. The `char` arguments of `main` have lost what the code page lacks.
extern "C" __declspec(dllimport) wchar_t* __stdcall GetCommandLineW();
extern "C" __declspec(dllimport) wchar_t** __stdcall CommandLineToArgvW(const wchar_t*, int*);
#endif

namespace weft::tools {

inline std::vector<std::string> arguments_of(int count, [[maybe_unused]] char** given) {
#ifdef _WIN32
  wchar_t** wide = ::CommandLineToArgvW(::GetCommandLineW(), &count);
  std::vector<std::string> words;
  for (int i = 1; i < count; ++i) {
    const std::u8string word = std::filesystem::path(wide[i]).u8string();
    words.emplace_back(word.begin(), word.end());
  }
  return words;
#else
  return {given + 1, given + count};
#endif
}

// As `files::is_same_file`, which a tool that is built from the headers alone cannot link.
inline bool are_one_file(const std::string& a, const std::string& b) {
  std::error_code ignored;
  return std::filesystem::equivalent(detail::as_path(a), detail::as_path(b), ignored);
}

}  // namespace weft::tools
