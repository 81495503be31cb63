// The header of a safetensors file: eight bytes that give its size, then JSON that places each tensor in the bytes
// that follow. A checkpoint is such a file with a version in its metadata, whose last tensor is a checksum.
#pragma once

#include "weft/io/json.hpp"

namespace weft::detail::files { inline namespace WEFT_CONFIG {

inline constexpr Index header_limit = 100'000'000;  // bytes, as in the reference implementation
inline constexpr Index key_limit = freestanding ? 2048 : Index{1} << 22;

inline constexpr std::string_view bare_key = "tensor";  // of a tensor that was given no name
inline constexpr std::string_view metadata_key = "__metadata__";
inline constexpr std::string_view checksum_key = "__checksum__";
inline constexpr std::string_view version_key = "weft_checkpoint_version";
inline constexpr std::string_view checkpoint_version = "1";

// What else a safetensors file may hold.
inline constexpr ElementType foreign_types[] = {{"complex64", "C64", '?', 64},
                                                {"float4_e2m1", "F4", '?', 4},
                                                {"float6_e2m3", "F6_E2M3", '?', 6},
                                                {"float6_e3m2", "F6_E3M2", '?', 6},
                                                {"float8_e4m3fn", "F8_E4M3", '?', 8},
                                                {"float8_e5m2", "F8_E5M2", '?', 8},
                                                {"float8_e8m0fnu", "F8_E8M0", '?', 8},
                                                {"float8_e4m3fnuz", "F8_E4M3FNUZ", '?', 8},
                                                {"float8_e5m2fnuz", "F8_E5M2FNUZ", '?', 8}};

// Null for a name that the format does not have.
constexpr const ElementType* stored_type(std::string_view name) {
  for (const std::span<const ElementType> types : {std::span<const ElementType>(element_types), {foreign_types}}) {
    for (const ElementType& type : types) {
      if (type.stored_name == name) return &type;
    }
  }
  return nullptr;
}

// Plain char is signed on some processors only, so it is stored as a byte.
template <class T>
consteval const ElementType* stored_type() {
  if constexpr (std::is_enum_v<T>) {
    return stored_type<std::underlying_type_t<T>>();
  } else {
    static_assert(is_element<T>, "a file holds integers, bool, and floats of 16, 32 or 64 bits");
    return &element_type(std::is_same_v<T, char> ? DType::uint8 : dtype_of<T>);
  }
}

// One tensor of a file.
struct Entry {
  Text name{};
  const ElementType* type = nullptr;
  Extents shape{};
  Index offset = 0;  // in its file
  Index bytes = 0;
  Index number = 0;  // in the catalog
#ifndef WEFT_FREESTANDING
  Index file = 0;  // the shard, or the member of an archive
  bool big_endian = false;
  bool column_major = false;
#endif
};

// The bytes of such a tensor, or -1 after an error. An empty one's other extents must not overflow either, since its
// strides are their products.
WEFT_NOINLINE inline Index stored_size(std::string_view name, const ElementType& type, const Extents& shape) {
  const auto refuse = [&](ErrorCode code, const char* cause) {
    return fail(code, "tensor ", in_quotes(name), " ", type.stored_name, " ", shape, cause), Index{-1};
  };
  if (shape.overflowed()) return refuse(ErrorCode::unsupported, " has more than 8 axes");
  Index size = type.bits % 8 == 0 ? type.bytes() : type.bits;
  bool empty = false;
  for (const Index extent : shape) {
    if (extent < 0 || WEFT_PRODUCT_OVERFLOWS(size, larger<Index>(extent, 1), size)) {
      return refuse(ErrorCode::bad_format, " has an impossible shape");
    }
    empty = empty || extent == 0;
  }
  if (empty || type.bits % 8 == 0) return empty ? 0 : size;
  return size % 8 == 0 ? size / 8 : refuse(ErrorCode::bad_format, " does not fill whole bytes");
}

// Whether a text that cannot grow may have lost its end.
inline bool is_full([[maybe_unused]] Text& text) {
  if constexpr (!freestanding) return false;
  const std::size_t size = text.size();
  text.append(" ", 1);
  const bool full = text.size() == size;
  text.resize(size);
  return full;
}

// Gives the entries one by one, and keeps none.
class HeaderReader {
 public:
  Callback<void(const Text&, const Text&)> on_metadata;

  bool open(const Input& input) {
    input_ = &input;
    std::uint64_t size = 0;
    if (input.size < 8) return fail(ErrorCode::bad_format, input.size, " bytes are too few for a safetensors file");
    if (!input.read(0, room_at(&size, 8))) return false;
    if (size > header_limit) {
      return fail(ErrorCode::bad_format, "not safetensors: the header would be over the limit of ", header_limit,
                  " bytes");
    }
    size_ = static_cast<Index>(size);
    if (size_ > input.size - 8) {
      return fail(ErrorCode::bad_format, "the header claims ", size_, " bytes, but only ", input.size - 8, " follow");
    }
    rewind();
    return true;
  }

  void rewind() {
    json_.start(*input_, 8, size_);
    count_ = 0;
    started_ = has_metadata_ = false;
  }

  Index data_offset() const { return 8 + size_; }
  bool is_checkpoint() const { return is_checkpoint_; }

  // False at the end, after which it must be rewound, and after an error.
  WEFT_NOINLINE bool next(Entry& entry) {
    while (std::exchange(started_, true) ? json_.continues('}') : json_.require('{') && !json_.accept('}')) {
      if (!json_.read_key(entry.name)) return false;
      if (std::string_view(entry.name) != metadata_key) return count() && read_entry(entry);
      if (!read_metadata(entry.name)) return false;
    }
    if (!failing()) json_.read_end();
    return false;
  }

 private:
  bool count() {
    return ++count_ <= key_limit || fail(ErrorCode::unsupported, "it has more keys than the limit of ", key_limit);
  }

  WEFT_NOINLINE bool read_metadata(Text& key) {
    if (std::exchange(has_metadata_, true)) return fail(ErrorCode::bad_format, metadata_key, " occurs twice");
    if (json_.accept_null() || !json_.require('{') || json_.accept('}')) return !failing();
    Text value;
    do {
      if (!json_.read_key(key) || !json_.read_string(value) || !count()) return false;
      if (std::string_view(key) == version_key) {
        is_checkpoint_ = true;
        if (std::string_view(value) != checkpoint_version) {
          return fail(ErrorCode::unsupported, "the checkpoint has format version ", in_quotes(value),
                      ", and this Weft reads only version ", checkpoint_version, ": use a newer Weft");
        }
      }
      if (on_metadata) on_metadata(key, value);
    } while (json_.continues('}'));
    return !failing();
  }

  WEFT_COLD static bool refuse(const Entry& entry, std::initializer_list<Piece> cause) {
    Text text = in_quotes(entry.name);
    append(text, cause);
    return fail(ErrorCode::bad_format, "tensor ", text);
  }

  WEFT_NOINLINE bool read_entry(Entry& entry) {
    if (is_full(entry.name)) return fail(ErrorCode::unsupported, "a key is too long for this build: ", entry.name);
    Text word;
    Extents offsets;
    bool has_shape = false;
    bool has_offsets = false;
    entry.type = nullptr;
    for (bool more = json_.require('{') && !json_.accept('}'); more; more = json_.continues('}')) {
      if (!json_.read_key(word)) return false;
      const std::string_view field = word;
      if (field == "dtype" && entry.type == nullptr) {
        if (!json_.read_string(word)) return false;
        entry.type = stored_type(word);
        if (entry.type == nullptr) return refuse(entry, {" has the unknown dtype ", in_quotes(word)});
      } else if (field == "shape" && !std::exchange(has_shape, true)) {
        json_.read_counts(entry.shape);
      } else if (field == "data_offsets" && !std::exchange(has_offsets, true)) {
        json_.read_counts(offsets);
      } else {
        return refuse(entry, {" has the unknown or repeated field ", in_quotes(word)});
      }
    }
    if (failing()) return false;
    if (entry.type == nullptr || !has_shape || !has_offsets) {
      return refuse(entry, {" has no ", entry.type == nullptr ? "dtype" : !has_shape ? "shape" : "data_offsets"});
    }
    return place(entry, offsets);
  }

  bool place(Entry& entry, const Extents& offsets) const {
    if (offsets.size() != 2 || offsets[0] > offsets[1]) {
      return refuse(entry, {" has the data_offsets ", offsets, ", which are not a beginning and an end"});
    }
    if (const Index room = input_->size - data_offset(); offsets[1] > room) {
      return refuse(
          entry, {" ends at offset ", offsets[1], ", but the file has only ", room, " bytes of data: it is cut short"});
    }
    entry.offset = data_offset() + offsets[0];
    entry.bytes = offsets[1] - offsets[0];
    entry.number = count_ - 1;
    const Index size = stored_size(entry.name, *entry.type, entry.shape);
    return size == entry.bytes ||
           (size >= 0 && refuse(entry, {" has ", entry.bytes, " bytes, but ", entry.type->stored_name, " ", entry.shape,
                                        " takes ", size}));
  }

  const Input* input_ = nullptr;
  Index size_ = 0;
  Index count_ = 0;
  bool started_ = false;
  bool has_metadata_ = false;
  bool is_checkpoint_ = false;
  JsonReader json_;
};

}}  // namespace weft::detail::files::WEFT_CONFIG
