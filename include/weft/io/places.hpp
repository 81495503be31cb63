// Where files are read from and written to. These types are for arguments: they refer to what they are made from.
#pragma once

#include "weft/io/extensions.hpp"

#ifndef WEFT_FREESTANDING
#include "weft/io/file.hpp"
#endif

namespace weft::detail::files { inline namespace WEFT_CONFIG {

// An array, vector or span of std::byte or unsigned char. One of char is a path.
template <class X, class Byte = std::remove_cvref_t<decltype(*std::data(std::declval<X&>()))>>
concept ByteMemory = std::is_same_v<Byte, std::byte> || std::is_same_v<Byte, unsigned char>;

#ifndef WEFT_FREESTANDING

template <class X>
concept PathLike =
    std::is_convertible_v<const X&, std::string_view> || requires(const X& path) { path.parent_path().u8string(); };

template <PathLike X>
std::string path_text(const X& path) {
  if constexpr (std::is_convertible_v<const X&, std::string_view>) {
    return std::string(std::string_view(path));
  } else {
    const auto text = path.u8string();
    return {text.begin(), text.end()};
  }
}

#endif

// What a source and a destination share.
struct Place {
#ifdef WEFT_FREESTANDING
  static constexpr bool weft_is_file = false;
  static constexpr std::string_view weft_path{};
#else
  bool weft_is_file = false;
  std::string weft_path;
#endif
};

}}  // namespace weft::detail::files::WEFT_CONFIG

namespace weft::io { inline namespace WEFT_CONFIG {

/// What to read: a path, bytes in memory, or a function `bool read(std::size_t offset, std::span<std::byte> into)`
/// that fills `into` or returns false. The function is asked for some bytes twice, and must give the same again.
struct Source : detail::files::Place {
#ifndef WEFT_FREESTANDING
  template <detail::files::PathLike Path>
  Source(const Path& file) : Place{true, detail::files::path_text(file)} {}
#endif

  template <detail::files::ByteMemory Memory>
  Source(const Memory& bytes)
      : weft_input{static_cast<Index>(std::size(bytes)), reinterpret_cast<const std::byte*>(std::data(bytes))} {}

  template <class Read>
    requires std::is_invocable_r_v<bool, Read&, std::size_t, std::span<std::byte>>
  Source(Read&& read) : weft_input{.fetch = read} {}

  detail::files::Input weft_input;
};

/// Where to write: a path, bytes in memory, a vector of bytes, which is resized to fit, or a function
/// `bool write(std::span<const std::byte> piece)` that returns false to stop. With `{write, page}` the pieces pass
/// through the memory `page`, and each but the last fills it.
struct Destination : detail::files::Place {
#ifndef WEFT_FREESTANDING
  template <detail::files::PathLike Path>
  Destination(const Path& file) : Place{true, detail::files::path_text(file)} {}
#endif

  template <detail::files::ByteMemory Memory>
  Destination(Memory&& bytes) : weft_room(std::as_writable_bytes(std::span(bytes))) {
    if constexpr (requires { bytes.resize(0); }) {
      weft_vector = &bytes;
      weft_resize = [](void* vector, std::size_t size) {
        auto& own = *static_cast<std::remove_reference_t<Memory>*>(vector);
        own.resize(size);
        return std::as_writable_bytes(std::span(own));
      };
    }
  }

  template <class Write>
    requires std::is_invocable_r_v<bool, Write&, std::span<const std::byte>>
  Destination(Write&& write, std::span<std::byte> page = {}) : weft_room(page), weft_write(write) {}

  detail::files::Room weft_room;
  detail::files::Callback<bool(detail::Bytes)> weft_write;
  void* weft_vector = nullptr;
  detail::files::Room (*weft_resize)(void*, std::size_t) = nullptr;
};

}}  // namespace weft::io::WEFT_CONFIG

namespace weft::detail::files { inline namespace WEFT_CONFIG {

// Has `write` put exactly `size` bytes there. Memory that is too small is left as it was.
WEFT_NOINLINE inline void deliver(const io::Destination& to, Index size, Callback<void(Output&)> write) {
  const auto run = [&](Callback<bool(Bytes)> sink, Room page) {
    Output output{sink, page};
    write(output);
    output.flush();
    return !failing() && (output.size == size || fail(ErrorCode::invalid_argument, "it changed while it was saved"));
  };
#ifndef WEFT_FREESTANDING
  if (to.weft_is_file) {
    OutputFile file;
    if (file.open(to.weft_path) && run(file, {})) file.finish();
    return;
  }
#endif
  if (to.weft_write) return static_cast<void>(run(to.weft_write, to.weft_room));
  const auto wanted = static_cast<std::size_t>(size);
  Room rest = to.weft_resize != nullptr ? to.weft_resize(to.weft_vector, wanted) : to.weft_room;
  if (rest.size() < wanted) {
    fail(ErrorCode::out_of_memory, "it takes ", size, " bytes, and was given ", rest.size());
    return;
  }
  const auto fill = [&](Bytes piece) {
    if (piece.size() > rest.size()) return false;
    copy_bytes(rest.data(), piece.data(), piece.size());
    rest = rest.subspan(piece.size());
    return true;
  };
  run(fill, {});
}

}}  // namespace weft::detail::files::WEFT_CONFIG
