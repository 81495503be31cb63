// A file in the folder where the program was started. A board reaches it through the emulator.
#pragma once

#include <span>

#include "board.hpp"

#ifndef __arm__
#include <cstdio>
#endif

class HostFile {
 public:
  enum Mode { reading, writing };

  HostFile(const HostFile&) = delete;
  HostFile& operator=(const HostFile&) = delete;

#ifdef __arm__
  HostFile(std::string_view name, Mode mode) : handle_(call(1, name.data(), mode == reading ? 1 : 5, name.size())) {}
  ~HostFile() { call(2, handle_); }

  std::size_t read(std::span<std::byte> into) const { return into.size() - call(6, handle_, into.data(), into.size()); }
  bool write(std::span<const std::byte> bytes) const { return call(5, handle_, bytes.data(), bytes.size()) == 0; }

 private:
  static std::size_t call(int service, auto... arguments) {
    const std::size_t words[] = {(std::size_t)arguments...};
    return static_cast<std::size_t>(board::semihost(service, words));
  }

  std::size_t handle_;
#else
  HostFile(const char* name, Mode mode) : file_(std::fopen(name, mode == reading ? "rb" : "wb")) {}
  ~HostFile() {
    if (file_ != nullptr) std::fclose(file_);
  }

  std::size_t read(std::span<std::byte> into) const {
    return file_ != nullptr ? std::fread(into.data(), 1, into.size(), file_) : 0;
  }
  bool write(std::span<const std::byte> bytes) const {
    return file_ != nullptr && std::fwrite(bytes.data(), 1, bytes.size(), file_) == bytes.size();
  }

 private:
  std::FILE* file_;
#endif
};
