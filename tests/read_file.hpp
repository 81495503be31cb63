// A whole file as bytes.
#pragma once

#include <vector>

#include "weft/io/file.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// It reads to the end rather than asking for the size, which a pipe does not have.
inline Result<std::vector<std::byte>> read_file(const std::string& path) {
  std::vector<std::byte> bytes;
  const Status status = files::guarded(path, [&] {
    const files::OpenFile file(files::open_file(path, "rb"));
    if (file.get() == nullptr) return static_cast<void>(files::fail_on_file("open"));
    constexpr std::size_t piece = 1 << 16;
    for (std::size_t got = piece; got == piece;) {
      const std::size_t before = bytes.size();
      bytes.resize(before + piece);
      got = std::fread(bytes.data() + before, 1, piece, file.get());
      bytes.resize(before + got);
    }
    if (std::ferror(file.get()) != 0) files::fail_on_file("read");
  });
  if (!status.ok()) return status;
  return bytes;
}

}}  // namespace weft::detail::WEFT_CONFIG
