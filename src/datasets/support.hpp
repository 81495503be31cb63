// What the readers share. They throw Refusal among themselves, and `answer` turns it into a reply.
#pragma once

#include <cstdlib>
#include <memory>
#include <new>
#include <string>
#include <vector>

#include "weft/core/text.hpp"
#include "weft/datasets/compiled.hpp"

namespace weft::detail::loading { inline namespace WEFT_RELEASE {

struct Refusal {
  ErrorCode code;
  std::string message;
};

template <class... Pieces>
[[noreturn]] void reject(ErrorCode code, const Pieces&... pieces) {
  std::string message;
  append(message, {Piece(pieces)...});
  throw Refusal{code, std::move(message)};
}

template <class... Pieces>
[[noreturn]] void reject_file(std::string_view path, const Pieces&... pieces) {
  reject(ErrorCode::bad_format, path, ": ", pieces...);
}

[[noreturn]] void reject_without(std::string_view path, const char* job, const char* library, const char* package);

// Bytes that a reply can take over. Unlike a vector's, they are not touched until they are written.
class Block {
 public:
  explicit Block(std::size_t bytes = 0) { resize(bytes); }

  void resize(std::size_t bytes) {
    void* moved = std::realloc(data_.get(), larger<std::size_t>(bytes, 1));
    if (moved == nullptr) throw std::bad_alloc();
    static_cast<void>(data_.release());
    data_.reset(moved);
    size_ = bytes;
  }

  template <class T = unsigned char>
  T* data() const {
    return static_cast<T*>(data_.get());
  }
  std::size_t size() const { return size_; }
  void* release() { return data_.release(); }

 private:
  struct Free {
    void operator()(void* block) const { std::free(block); }
  };

  std::unique_ptr<void, Free> data_;
  std::size_t size_ = 0;
};

// `order` is that of the axes in memory, and row-major if it is empty.
void give_values(Reply& reply, Block values, const Extents& extents, const Extents& order = {});
void give_words(Reply& reply, Names words);
void give_words(Reply& reply, const std::vector<std::string>& words);

// Call it in a handler.
void give_failure(Reply& reply) noexcept;

template <class Action>
void answer(Reply& reply, Action action) noexcept {
  try {
    action();
  } catch (...) {
    give_failure(reply);
  }
}

// A file's bytes, unpacked if it is gzipped.
class Input {
 public:
  explicit Input(const char* path);
  Input(const Input&) = delete;
  Input& operator=(const Input&) = delete;
  ~Input();

  // The next `most` bytes, or all that remain. Memory grows with what is there, whatever a header claims.
  Block read(std::uint64_t most);

  // All that remains, which is refused if it is more than `most_file_bytes`.
  Block read_rest();

 private:
  std::size_t read_some(unsigned char* to, std::size_t count);

  const char* path_;
  void* file_;
};

inline constexpr std::uint64_t most_file_bytes = (std::uint64_t{1} << 31) - 1;

// Valid UTF-8 with no byte-order mark and no zeros, and with \n for each line end.
Block read_utf8(const char* path, const char* encoding);

// With A to Z as small letters.
std::string lowercase(std::string_view text);

}}  // namespace weft::detail::loading::WEFT_RELEASE
