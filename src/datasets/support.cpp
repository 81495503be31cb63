#include "datasets/support.hpp"

#include <cerrno>
#include <cstdio>
#include <utility>

#ifdef WEFT_HAS_ZLIB
#include <zlib.h>
#endif

#include "weft/io/file.hpp"

namespace weft::detail::loading { inline namespace WEFT_RELEASE {

void reject_without(std::string_view path, const char* job, const char* library, const char* package) {
  reject(ErrorCode::unsupported, path, ": ", job, " needs ", library, " (Debian: ", package,
         "), and weft::weft was built without it");
}

void give_values(Reply& reply, Block values, const Extents& extents, const Extents& order) {
  reply.layout = {extents, dense_strides(extents, order)};
  reply.values = values.release();
}

void give_words(Reply& reply, Names words) {
  std::size_t bytes = 0;
  for (const std::string_view word : words) bytes += word.size() + 1;
  Block block(bytes);
  char* next = block.data<char>();
  for (const std::string_view word : words) {
    next += word.copy(next, word.size());
    *next++ = '\0';
  }
  std::free(std::exchange(reply.words, static_cast<char*>(block.release())));
  reply.word_bytes = bytes;
}

void give_words(Reply& reply, const std::vector<std::string>& words) {
  give_words(reply, std::vector<std::string_view>(words.begin(), words.end()));
}

void give_failure(Reply& reply) noexcept {
  std::free(std::exchange(reply.words, nullptr));
  reply.code = ErrorCode::out_of_memory;
  try {
    try {
      throw;
    } catch (const Refusal& refusal) {
      const std::string_view message = refusal.message;
      give_words(reply, Names(&message, 1));
      reply.code = refusal.code;
    }
  } catch (...) {  // Nothing else is thrown but for lack of memory, which a reply with no words means.
  }
}

std::string lowercase(std::string_view text) {
  std::string result(text);
  for (char& letter : result) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  return result;
}

namespace {

[[noreturn]] void reject_for_errno(const char* path, const char* action) {
  const int cause = errno;
  reject(ErrorCode::io, path, ": cannot ", action, ": ", std::generic_category().message(cause));
}

}  // namespace

#ifdef WEFT_HAS_ZLIB

Input::Input(const char* path) : path_(path) {
#ifdef _WIN32
  file_ = gzopen_w(files::wide(path).c_str(), "rb");
#else
  file_ = gzopen(path, "rb");
#endif
  if (file_ == nullptr) reject_for_errno(path, "open");
}

Input::~Input() { gzclose(static_cast<gzFile>(file_)); }

std::size_t Input::read_some(unsigned char* to, std::size_t count) {
  const int got = gzread(static_cast<gzFile>(file_), to, static_cast<unsigned>(count));
  int error = Z_OK;
  gzerror(static_cast<gzFile>(file_), &error);
  if (error == Z_ERRNO) reject_for_errno(path_, "read");
  if (error == Z_MEM_ERROR) throw std::bad_alloc();
  if (error == Z_BUF_ERROR) reject_file(path_, "truncated: the compressed data ends early");
  if (error != Z_OK) reject_file(path_, "damaged: the compressed data is corrupt");
  return static_cast<std::size_t>(got);
}

#else

Input::Input(const char* path) : path_(path), file_(files::open_file(path, "rb")) {
  if (file_ == nullptr) reject_for_errno(path, "open");
  auto* file = static_cast<std::FILE*>(file_);
  if (std::ungetc(std::getc(file), file) != 0x1F) return;  // gzip's first byte begins no other file that is read here
  std::fclose(file);
  reject_without(path, "a gzipped file", "zlib", "zlib1g-dev");
}

Input::~Input() { std::fclose(static_cast<std::FILE*>(file_)); }

std::size_t Input::read_some(unsigned char* to, std::size_t count) {
  const std::size_t got = std::fread(to, 1, count, static_cast<std::FILE*>(file_));
  if (std::ferror(static_cast<std::FILE*>(file_)) != 0) reject_for_errno(path_, "read");
  return got;
}

#endif

Block Input::read(std::uint64_t most) {
  Block bytes;
  std::size_t size = 0;
  while (size == bytes.size() && size < most) {
    const auto more =
        smaller<std::uint64_t>(most - size, larger<std::size_t>(smaller<std::size_t>(size, 1 << 30), 1 << 16));
    bytes.resize(size + static_cast<std::size_t>(more));
    size += read_some(bytes.data() + size, static_cast<std::size_t>(more));
  }
  bytes.resize(size);
  return bytes;
}

Block Input::read_rest() {
  if (std::cmp_less_equal(files::file_size(path_), most_file_bytes)) {  // a pipe has no size, and is read to the limit
    if (Block bytes = read(most_file_bytes + 1); bytes.size() <= most_file_bytes) return bytes;
  }
  reject_file(path_, "it is too large: the limit is 2 GiB, unpacked");
}

}}  // namespace weft::detail::loading::WEFT_RELEASE
