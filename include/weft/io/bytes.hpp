// What every file format stands on: bytes to read at any offset, bytes to write in a row, and their checksum.
//
// The code of this folder reports a fault with `fail`, as an op does. Each public call turns that into a Status.
#pragma once

#include <bit>
#include <span>

#include "weft/core/error.hpp"

#if WEFT_EXCEPTIONS
#include <new>
#endif

// Marks a `template <class = void>` function as compiled once, in src/io/entries.cpp, for programs with exceptions that
// link weft::weft.
#if !WEFT_CALLS_COMPILED
#define WEFT_PRECOMPILE_FILES(...)
#elif defined(WEFT_COMPILING_FILES)
#define WEFT_PRECOMPILE_FILES(...) template __VA_ARGS__;
#else
#define WEFT_PRECOMPILE_FILES(...) extern template __VA_ARGS__;
#endif

namespace weft::detail { inline namespace WEFT_CONFIG {

using Bytes = std::span<const std::byte>;

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft::detail::files { inline namespace WEFT_CONFIG {

static_assert(std::endian::native == std::endian::little, "files are little-endian, and are read in place");

using Room = std::span<std::byte>;

// The size of each buffer on the stack.
inline constexpr Index buffer_bytes = freestanding ? 64 : 8192;

inline Room room_at(void* first, Index count) {
  return {static_cast<std::byte*>(first), static_cast<std::size_t>(count)};
}

inline void copy_bytes(void* to, const void* from, std::size_t count) {
  if (count > 0) WEFT_LIBC(memcpy)(to, from, count);
}

constexpr std::uint64_t reversed_bytes(std::uint64_t word) {
  word = word << 32 | word >> 32;
  word = (word & 0x0000FFFF0000FFFFU) << 16 | (word >> 16 & 0x0000FFFF0000FFFFU);
  return (word & 0x00FF00FF00FF00FFU) << 8 | (word >> 8 & 0x00FF00FF00FF00FFU);
}

// Refers to a function object, which must outlive it.
template <class Signature>
class Callback;

template <class Answer, class... Arguments>
class Callback<Answer(Arguments...)> {
 public:
  Callback() = default;

  template <class Body>
    requires(!std::is_same_v<std::remove_cvref_t<Body>, Callback>)
  Callback(Body&& body) {
    using Plain = std::remove_reference_t<Body>;
    if constexpr (std::is_function_v<Plain>) {
      target_.function = reinterpret_cast<void (*)()>(&body);
      call_ = [](Target at, Arguments... all) -> Answer { return reinterpret_cast<Plain*>(at.function)(all...); };
    } else {
      target_.object = const_cast<std::remove_const_t<Plain>*>(&body);
      call_ = [](Target at, Arguments... all) -> Answer { return (*static_cast<Plain*>(at.object))(all...); };
    }
  }

  explicit operator bool() const { return call_ != nullptr; }
  Answer operator()(Arguments... arguments) const { return call_(target_, arguments...); }

 private:
  union Target {
    void* object;
    void (*function)();
  };

  Target target_{};
  Answer (*call_)(Target, Arguments...) = nullptr;
};

// Runs `body`, and returns its first error, after `subject` if there is one. No error of the thread's is touched.
WEFT_NOINLINE inline Status guarded(std::string_view subject, Callback<void()> body) {
  Status status;
#if WEFT_EXCEPTIONS
  try {
    body();
  } catch (const Error& error) {
    status = {error.code(), error.what()};
  } catch (const std::bad_alloc&) {
    status = {ErrorCode::out_of_memory, "out of memory"};
  }
#else
  const unsigned raised = errors_raised;
  std::swap(status, first_error);
  body();
  std::swap(status, first_error);
  errors_raised = raised;
#endif
  if constexpr (!freestanding) {
    if (!status.ok() && !subject.empty()) status = failure(status.code(), subject, ": ", status.message());
  }
  return status;
}

// Whether the body that `guarded` runs has met an error. With exceptions it would have left.
inline bool failing() {
#if WEFT_EXCEPTIONS
  return false;
#else
  return !first_error.ok();
#endif
}

// The CRC-32 of zlib and PNG. It takes eight bytes at a time, or four bits where a table must be small.
template <int Rows = freestanding ? 1 : 8>
struct Crc32 {
  static constexpr int bits = Rows == 1 ? 4 : 8;

  struct Table {
    std::uint32_t rows[as_size(Rows)][as_size(1 << bits)]{};

    constexpr Table() {
      for (std::uint32_t i = 0; i < 1U << bits; ++i) {
        std::uint32_t rest = i;
        for (int bit = 0; bit < bits; ++bit) rest = (rest >> 1) ^ (rest & 1U) * 0xEDB88320U;
        rows[0][i] = rest;
      }
      for (int row = 1; row < Rows; ++row) {
        for (int i = 0; i < 1 << bits; ++i) rows[row][i] = (rows[row - 1][i] >> 8) ^ rows[0][rows[row - 1][i] & 255];
      }
    }
  };
  static constexpr Table table{};

  std::uint32_t value = 0;

  WEFT_NOINLINE void add(Bytes bytes) {
    std::uint32_t rest = ~value;
    if constexpr (Rows == 8) {
      for (; bytes.size() >= 8; bytes = bytes.subspan(8)) {
        std::uint64_t word = 0;
        WEFT_LIBC(memcpy)(&word, bytes.data(), 8);
        word ^= rest;
        const auto& t = table.rows;
        rest = t[7][word & 255] ^ t[6][word >> 8 & 255] ^ t[5][word >> 16 & 255] ^ t[4][word >> 24 & 255] ^
               t[3][word >> 32 & 255] ^ t[2][word >> 40 & 255] ^ t[1][word >> 48 & 255] ^ t[0][word >> 56];
      }
    }
    for (const std::byte byte : bytes) {
      rest ^= static_cast<std::uint32_t>(byte);
      for (int done = 0; done < 8; done += bits) rest = (rest >> bits) ^ table.rows[0][rest & ((1U << bits) - 1)];
    }
    value = ~rest;
  }
};

// Bytes in memory, or behind a function.
struct Input {
  static constexpr Index unknown = highest<Index>;

  Index size = unknown;
  const std::byte* memory = nullptr;
  Callback<bool(std::size_t, Room)> fetch{};

  WEFT_NOINLINE bool read(Index offset, Room into) const {
    const auto count = static_cast<Index>(into.size());
    if (count == 0) return true;
    if (offset > size - count) return fail(ErrorCode::bad_format, "it is cut short: it has only ", size, " bytes");
    if (memory != nullptr) {
      WEFT_LIBC(memmove)(into.data(), memory + offset, into.size());
      return true;
    }
    return fetch(static_cast<std::size_t>(offset), into) ||
           fail(ErrorCode::io, "cannot read ", count, " bytes at offset ", offset);
  }
};

// Counts bytes and, given a `sink`, sends them there. With a `page`, each piece but the last fills it.
struct Output {
  Callback<bool(Bytes)> sink{};
  Room page{};
  bool sums = false;
  Index size = 0;
  std::size_t held = 0;
  Crc32<> checksum{};

  WEFT_NOINLINE void put(Bytes bytes) {
    size += static_cast<Index>(bytes.size());
    if (!sink) return;
    if (sums) checksum.add(bytes);
    if (page.empty()) return send(bytes);
    while (!bytes.empty()) {
      const std::size_t count = smaller(bytes.size(), page.size() - held);
      copy_bytes(page.data() + held, bytes.data(), count);
      bytes = bytes.subspan(count);
      held += count;
      if (held == page.size()) flush();
    }
  }

  void put(std::string_view text) { put(std::as_bytes(std::span(text.data(), text.size()))); }

  WEFT_NOINLINE void put_number(Index number) {
    Text digits;
    append(digits, {number});
    put(digits);
  }

  void flush() { send(page.first(std::exchange(held, 0))); }

 private:
  void send(Bytes bytes) const {
    if (!bytes.empty() && !failing() && !sink(bytes)) fail(ErrorCode::io, "cannot write: the callback returned false");
  }
};

}}  // namespace weft::detail::files::WEFT_CONFIG
