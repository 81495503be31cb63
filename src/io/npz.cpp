// The ZIP archive around the arrays of a .npz file, through libzip.
#include "io/outcome.hpp"

#ifdef WEFT_HAS_LIBZIP

#include <zip.h>

#include <cerrno>
#include <cstring>
#include <memory>
#include <vector>

#include "weft/io/file.hpp"

namespace weft::detail::files {
inline namespace WEFT_RELEASE {

struct Archive {
  std::unique_ptr<zip_t, decltype(&zip_discard)> zip{nullptr, zip_discard};
  std::vector<ArchiveMember> members;
  std::unique_ptr<zip_file_t, decltype(&zip_fclose)> open{nullptr, zip_fclose};
  Index open_number = -1;
  Index position = 0;  // in the open member
};

}  // namespace WEFT_RELEASE

namespace {

// Deflate cannot pack more tightly than this, so no file from NumPy is refused, however large.
constexpr zip_uint64_t most_expansion = 1032;

struct ZipError : zip_error_t {
  ZipError() { zip_error_init(this); }
  ZipError(const ZipError&) = delete;
  ZipError& operator=(const ZipError&) = delete;
  ~ZipError() { zip_error_fini(this); }
};

Outcome damaged(zip_error_t* error) {
  return refusal(ErrorCode::bad_format, "the archive is damaged or cut short: ", zip_error_strerror(error));
}

Outcome list_members(Archive& archive, Index archive_bytes) {
  const auto limit =
      smaller(static_cast<zip_uint64_t>(archive_bytes), highest<Index> / most_expansion) * most_expansion;
  zip_uint64_t total = 0;
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive.zip.get(), 0); ++i) {
    zip_stat_t facts;
    if (zip_stat_index(archive.zip.get(), static_cast<zip_uint64_t>(i), 0, &facts) != 0) {
      return damaged(zip_get_error(archive.zip.get()));
    }
    if (facts.size > limit - total) {
      return refusal(ErrorCode::bad_format, "the archive claims to unpack to over ", most_expansion, " times its size");
    }
    total += facts.size;
    archive.members.push_back({facts.name, static_cast<Index>(facts.size)});
  }
  return {};
}

Outcome read_on(Archive& archive, std::byte* into, Index count) {
  const ArchiveMember& member = archive.members[static_cast<std::size_t>(archive.open_number)];
  zip_int64_t got = 0;
  Index left = count;
  while (left > 0 && (got = zip_fread(archive.open.get(), into + count - left, static_cast<zip_uint64_t>(left))) > 0) {
    left -= static_cast<Index>(got);
  }
  archive.position += count;
  std::byte beyond{};
  if (left == 0) got = archive.position == member.bytes ? zip_fread(archive.open.get(), &beyond, 1) : 0;
  if (left == 0 && got == 0) return {};
  archive.open_number = -1;
  return refusal(ErrorCode::bad_format, "the member \"", member.name,
                 "\" is damaged: ", got < 0 ? zip_file_strerror(archive.open.get()) : "its size is not the stated one");
}

// One member that libzip is to write.
struct Supply {
  Index number;
  Index size;
  void* state;
  bool (*fill)(void*, Index, std::byte*);
  std::unique_ptr<std::byte[]> bytes{};
  Index position = 0;

  static zip_int64_t answer(void* self, void* data, zip_uint64_t room, zip_source_cmd_t command) {
    Supply& supply = *static_cast<Supply*>(self);
    switch (command) {
      case ZIP_SOURCE_OPEN:
        supply.position = 0;
        supply.bytes.reset(new (std::nothrow) std::byte[static_cast<std::size_t>(supply.size)]);
        return supply.bytes && supply.fill(supply.state, supply.number, supply.bytes.get()) ? 0 : -1;
      case ZIP_SOURCE_READ: {
        const Index count = smaller(static_cast<Index>(room), supply.size - supply.position);
        std::memcpy(data, supply.bytes.get() + supply.position, static_cast<std::size_t>(count));
        supply.position += count;
        return count;
      }
      case ZIP_SOURCE_CLOSE: supply.bytes.reset(); return 0;
      case ZIP_SOURCE_STAT: {
        auto& facts = *static_cast<zip_stat_t*>(data);
        zip_stat_init(&facts);
        facts.size = static_cast<zip_uint64_t>(supply.size);
        facts.mtime = 315619200;  // early in 1980, so that the bytes do not depend on the day
        facts.valid = ZIP_STAT_SIZE | ZIP_STAT_MTIME;
        return sizeof facts;
      }
      case ZIP_SOURCE_ERROR: {
        ZipError error;
        zip_error_set(&error, ZIP_ER_MEMORY, 0);
        return zip_error_to_data(&error, data, room);
      }
      case ZIP_SOURCE_FREE: return 0;
      case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_READABLE;
      default: return -1;
    }
  }
};

// An empty archive that libzip is to write to a file. The caller makes the file last, or removes it.
struct Sink {
  std::FILE* file;
  zip_uint64_t position = 0;
  zip_uint64_t size = 0;
  ZipError error{};

  zip_int64_t failed(int code) {
    zip_error_set(&error, code, errno);
    return -1;
  }

  zip_int64_t seek(void* data, zip_uint64_t length) {
    const zip_int64_t offset = zip_source_seek_compute_offset(position, size, data, length, &error);
    if (offset < 0) return -1;
    position = static_cast<zip_uint64_t>(offset);
    return seek_to(file, offset) ? 0 : failed(ZIP_ER_WRITE);
  }

  static zip_int64_t answer(void* self, void* data, zip_uint64_t length, zip_source_cmd_t command) {
    Sink& sink = *static_cast<Sink*>(self);
    switch (command) {
      case ZIP_SOURCE_WRITE:
        if (std::fwrite(data, 1, static_cast<std::size_t>(length), sink.file) != length)
          return sink.failed(ZIP_ER_WRITE);
        sink.position += length;
        sink.size = larger(sink.size, sink.position);
        return static_cast<zip_int64_t>(length);
      case ZIP_SOURCE_SEEK_WRITE: return sink.seek(data, length);
      case ZIP_SOURCE_TELL_WRITE: return static_cast<zip_int64_t>(sink.position);
      case ZIP_SOURCE_STAT: {
        auto& facts = *static_cast<zip_stat_t*>(data);
        zip_stat_init(&facts);
        facts.valid = ZIP_STAT_SIZE;
        return sizeof facts;
      }
      case ZIP_SOURCE_ERROR: return zip_error_to_data(&sink.error, data, length);
      case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_WRITABLE;
      default: return 0;  // there is nothing to read, to begin or to undo
    }
  }
};

}  // namespace

inline namespace WEFT_RELEASE {

Outcome open_archive(const char* path, const std::byte* memory, Index size, Archive*& archive, Index& count) noexcept {
  return without_throwing([&] {
    archive = new Archive;
    ZipError error;
    zip_source_t* source = path != nullptr
                               ? zip_source_file_create(path, 0, -1, &error)
                               : zip_source_buffer_create(memory, static_cast<zip_uint64_t>(size), 0, &error);
    if (source != nullptr) archive->zip.reset(zip_open_from_source(source, ZIP_RDONLY, &error));
    if (!archive->zip) {
      zip_source_free(source);
      return damaged(&error);
    }
    const Outcome outcome = list_members(*archive, size);
    count = std::ssize(archive->members);
    return outcome;
  });
}

void close_archive(Archive* archive) noexcept { delete archive; }

ArchiveMember archive_member(const Archive* archive, Index number) noexcept {
  return archive->members[static_cast<std::size_t>(number)];
}

Outcome read_member(Archive* archive, Index number, Index offset, std::byte* into, Index count) noexcept {
  return without_throwing([&] {
    if (archive->open_number != number || archive->position > offset) {
      archive->open.reset(zip_fopen_index(archive->zip.get(), static_cast<zip_uint64_t>(number), 0));
      archive->open_number = archive->open ? number : -1;
      archive->position = 0;
      if (!archive->open) return damaged(zip_get_error(archive->zip.get()));
    }
    while (archive->position < offset) {
      std::byte skipped[1024];
      const Outcome outcome = read_on(*archive, skipped, smaller(Index{sizeof skipped}, offset - archive->position));
      if (outcome.code != ErrorCode::ok) return outcome;
    }
    return read_on(*archive, into, count);
  });
}

Outcome write_archive(std::FILE* file, const ArchiveMember* members, Index count, void* state,
                      bool (*fill)(void* state, Index number, std::byte* into)) noexcept {
  return without_throwing([&]() -> Outcome {
    std::vector<Supply> supplies;
    for (Index i = 0; i < count; ++i) supplies.push_back({i, members[i].bytes, state, fill});
    Sink sink{file};
    ZipError error;
    zip_source_t* whole = zip_source_function_create(Sink::answer, &sink, &error);
    std::unique_ptr<zip_t, decltype(&zip_discard)> zip(
        whole != nullptr ? zip_open_from_source(whole, ZIP_CREATE | ZIP_TRUNCATE, &error) : nullptr, zip_discard);
    if (!zip) {
      zip_source_free(whole);
      return refusal(ErrorCode::io, "cannot create: ", zip_error_strerror(&error));
    }
    const auto failed = [&] { return refusal(ErrorCode::io, "cannot write: ", zip_strerror(zip.get())); };
    for (Supply& supply : supplies) {
      zip_source_t* source = zip_source_function(zip.get(), Supply::answer, &supply);
      const zip_int64_t place =
          source != nullptr ? zip_file_add(zip.get(), members[supply.number].name, source, ZIP_FL_ENC_UTF_8) : -1;
      if (place < 0) zip_source_free(source);
      if (place < 0 || zip_set_file_compression(zip.get(), static_cast<zip_uint64_t>(place), ZIP_CM_STORE, 0) != 0) {
        return failed();
      }
    }
    if (zip_close(zip.get()) != 0) return failed();
    static_cast<void>(zip.release());
    return {};
  });
}

}  // namespace WEFT_RELEASE
}  // namespace weft::detail::files

#else

namespace weft::detail::files { inline namespace WEFT_RELEASE {

constexpr Outcome no_libzip{ErrorCode::unsupported,
                            ".npz files and those of torch.save need weft::weft built with libzip (libzip-dev)"};

Outcome open_archive(const char*, const std::byte*, Index, Archive*&, Index&) noexcept { return no_libzip; }
void close_archive(Archive*) noexcept {}
ArchiveMember archive_member(const Archive*, Index) noexcept { return {}; }
Outcome read_member(Archive*, Index, Index, std::byte*, Index) noexcept { return no_libzip; }

Outcome write_archive(std::FILE*, const ArchiveMember*, Index, void*, bool (*)(void*, Index, std::byte*)) noexcept {
  return no_libzip;
}

}}  // namespace weft::detail::files::WEFT_RELEASE

#endif
