// The formats that `weft::weft` adds. These functions are compiled, so they report by value and never throw.
#pragma once

#include <cstdio>

#include "weft/core/dtype.hpp"
#include "weft/core/error_code.hpp"
#include "weft/core/layout.hpp"

namespace weft::detail::files { inline namespace WEFT_RELEASE {

struct Outcome {
  ErrorCode code = ErrorCode::ok;
  char message[252]{};
};

inline constexpr Index npy_preamble_bytes = 12;
inline constexpr Index npy_header_limit = Index{1} << 20;
inline constexpr Index index_limit = 100'000'000;

struct NpyHeader {
  char kind;  // f, i, u or b
  int element_bytes;
  bool big_endian;
  bool column_major;
  Extents shape;
  char other_kind = 0;  // NumPy's letter for elements that no tensor can have
};

// From a file's first `npy_preamble_bytes`, the offset of its elements.
Outcome read_npy_preamble(const std::byte* preamble, Index& header_bytes) noexcept;

// From all that stands before the elements. If no tensor can have them, it fails but sets `shape` and `other_kind`.
Outcome read_npy_header(const std::byte* bytes, Index size, NpyHeader& header) noexcept;

// Returns how many bytes it wrote.
Index write_npy_header(const NpyHeader& header, char (&text)[320]) noexcept;

struct Archive;

struct ArchiveMember {
  const char* name;  // lasts as long as the archive
  Index bytes;
};

// A ZIP archive at `path` or, if that is null, in memory. Close it after a failure too.
Outcome open_archive(const char* path, const std::byte* memory, Index size, Archive*& archive, Index& count) noexcept;
void close_archive(Archive* archive) noexcept;
ArchiveMember archive_member(const Archive* archive, Index number) noexcept;

// It is quick from front to back. Reading a member's last byte checks its CRC.
Outcome read_member(Archive* archive, Index number, Index offset, std::byte* into, Index count) noexcept;

// Writes to a new file. `fill` sets all the bytes of one member, or returns false. One is in memory at a time.
Outcome write_archive(std::FILE* file, const ArchiveMember* members, Index count, void* state,
                      bool (*fill)(void* state, Index number, std::byte* into)) noexcept;

// A file of torch.save. Without an archive, `read` gives its bytes.
struct TorchFile {
  Archive* archive;
  Index members;
  Index size;
  void* state;
  bool (*read)(void* state, Index offset, std::byte* into, Index count);
};

// A tensor or a number. Anything that only Python can make has no type.
struct TorchEntry {
  static constexpr Index in_offset = -1;  // as the `file` of a number, whose bits are its `offset`

  const char* key;
  Index key_size;
  DType type;
  Extents shape, strides;
  Index file, offset;
};

// The keys of nested containers are joined by dots.
Outcome list_torch_file(const TorchFile& file, void (*add)(void* state, const TorchEntry& entry)) noexcept;

// Copies elements of `size` bytes into row-major order.
void gather_elements(const std::byte* from, const Layout& layout, Index size, std::byte* to) noexcept;

// Calls `add` for each key of the index of a sharded file, with the name of its shard.
Outcome read_shard_index(const std::byte* json, Index size, void* state,
                         void (*add)(void* state, const char* key, Index key_size, const char* shard)) noexcept;

// Calls `add` with each name in a folder.
Outcome list_folder(const char* path, void* state, void (*add)(void* state, const char* name)) noexcept;

bool is_same_file(const char* path, const char* other) noexcept;

// Makes `to` a hard link to `from`, in place of any plain, writable file there, whose permissions it keeps. False if
// it cannot, and that file may then be gone.
bool link_over(const char* from, const char* to) noexcept;

}}  // namespace weft::detail::files::WEFT_RELEASE
