// The safetensors format, untyped: eight bytes that give the header's size, a JSON header, and the tensors' bytes.
//
// Limits: a header of `safetensors_header_limit` bytes, `max_rank` axes, and sizes that fit an Index.
#pragma once

#include <bit>
#include <cstdlib>

#include "weft/io/file.hpp"
#include "weft/io/json.hpp"

namespace weft::detail::inline WEFT_CONFIG {

static_assert(std::endian::native == std::endian::little, "safetensors data is little-endian, and is used in place");

inline constexpr std::size_t safetensors_header_limit = 100'000'000;  // as in the reference implementation

struct StoredType {
  std::string_view name;
  Index bits;
};

inline constexpr StoredType stored_types[] = {
    {"F4", 4},          {"F6_E2M3", 6},     {"F6_E3M2", 6}, {"BOOL", 8}, {"U8", 8},   {"I8", 8},
    {"F8_E4M3", 8},     {"F8_E5M2", 8},     {"F8_E8M0", 8}, {"U16", 16}, {"I16", 16}, {"F16", 16},
    {"F8_E4M3FNUZ", 8}, {"F8_E5M2FNUZ", 8}, {"BF16", 16},   {"U32", 32}, {"I32", 32}, {"F32", 32},
    {"U64", 64},        {"I64", 64},        {"F64", 64},    {"C64", 64}};

// 0 for a name that the format does not have.
constexpr Index stored_bits(std::string_view dtype) {
  for (const StoredType& type : stored_types) {
    if (type.name == dtype) return type.bits;
  }
  return 0;
}

// The format's name for T.
template <class T>
requires is_element<T>
constexpr std::string_view stored_dtype() {
  if (std::is_same_v<T, bool>) return "BOOL";
  if (std::is_same_v<T, bfloat16>) return "BF16";
  const char kind = is_floating<T> ? 'F' : std::is_signed_v<T> ? 'I' : 'U';
  for (const StoredType& type : stored_types) {
    if (type.name[0] == kind && type.bits == Index{8 * sizeof(T)}) return type.name;
  }
  return {};
}

struct StoredTensor {
  std::string name;
  std::string dtype;  // "F32", "I64", "BOOL" and so on
  Extents shape;
  Bytes bytes;  // row-major, not owned, and at any alignment: read it with memcpy
};

struct MetadataEntry {
  std::string name;
  std::string value;
};

// A file's contents, in its header's order.
struct Safetensors {
  std::vector<StoredTensor> tensors;
  std::vector<MetadataEntry> metadata;
};

// The first entry with this name, or null.
template <class Entry>
const Entry* find_named(const std::vector<Entry>& entries, std::string_view name) {
  for (const Entry& entry : entries) {
    if (entry.name == name) return &entry;
  }
  return nullptr;
}

// Pointers to the entries, in the order of `Key{}(entry)`.
template <class Key, class Entry>
std::vector<const Entry*> sorted_by(Key /*key*/, const std::vector<Entry>& entries) {
  std::vector<const Entry*> order;
  order.reserve(entries.size());
  for (const Entry& entry : entries) order.push_back(&entry);
  const auto compare = [](const void* left, const void* right) {
    const auto a = Key{}(**static_cast<const Entry* const*>(left));
    const auto b = Key{}(**static_cast<const Entry* const*>(right));
    return a < b ? -1 : b < a ? 1 : 0;
  };
  if (!order.empty()) std::qsort(order.data(), order.size(), sizeof(const Entry*), compare);
  return order;
}

template <class Entry>
Status check_unique_names(const char* kind, const std::vector<Entry>& entries) {
  const auto order = sorted_by([](const Entry& entry) { return std::string_view(entry.name); }, entries);
  for (std::size_t i = 1; i < order.size(); ++i) {
    if (order[i - 1]->name == order[i]->name) {
      return failure(ErrorCode::bad_format, kind, " ", json_string(order[i]->name), " occurs twice");
    }
  }
  return {};
}

inline Status check_stored_tensor(const StoredTensor& tensor) {
  const auto refuse = [&](ErrorCode code, const auto&... pieces) {
    return failure(code, "tensor ", json_string(tensor.name), " ", pieces...);
  };
  Index bits = stored_bits(tensor.dtype);
  if (bits == 0) return refuse(ErrorCode::bad_format, "has the unknown dtype ", json_string(tensor.dtype));
  if (tensor.shape.overflowed()) return refuse(ErrorCode::unsupported, "has more than ", max_rank, " axes");

  // An empty tensor's other extents must not overflow either, since its strides are their products.
  bool empty = false;
  for (const Index extent : tensor.shape) {
    if (extent < 0 || extent > highest<Index> / bits) {
      return refuse(ErrorCode::bad_format, "has the impossible shape ", tensor.shape);
    }
    empty = empty || extent == 0;
    bits *= larger<Index>(extent, 1);
  }
  if (empty) bits = 0;
  if (bits % 8 != 0 || static_cast<std::size_t>(bits / 8) != tensor.bytes.size()) {
    return refuse(ErrorCode::bad_format, "has ", tensor.bytes.size(), " bytes, but ", tensor.dtype, " ", tensor.shape,
                  " takes ", bits % 8 == 0 ? bits / 8 : bits, bits % 8 == 0 ? "" : " bits");
  }
  for (const std::byte value : tensor.dtype == "BOOL" ? tensor.bytes : Bytes{}) {
    if (value > std::byte{1}) return refuse(ErrorCode::bad_format, "holds a BOOL that is neither 0 nor 1");
  }
  return {};
}

// What the reader and the writer both require.
inline Status check_safetensors(const Safetensors& contents) {
  for (const StoredTensor& tensor : contents.tensors) {
    if (Status status = check_stored_tensor(tensor); !status.ok()) return status;
  }
  if (Status status = check_unique_names("tensor", contents.tensors); !status.ok()) return status;
  return check_unique_names("metadata key", contents.metadata);
}

// The tensors must cover the data exactly, so that nothing overlaps and nothing hides between them.
inline Status check_coverage(const std::vector<StoredTensor>& tensors, Bytes data) {
  const auto place = [](const StoredTensor& tensor) { return std::pair(tensor.bytes.data(), tensor.bytes.size()); };
  Index covered = 0;
  for (const StoredTensor* tensor : sorted_by(place, tensors)) {
    const Index begin = tensor->bytes.data() - data.data();
    if (begin != covered) {
      return failure(ErrorCode::bad_format, "tensor ", json_string(tensor->name), " starts at offset ", begin,
                     ", but the data before it ends at ", covered);
    }
    covered += std::ssize(tensor->bytes);
  }
  if (covered == std::ssize(data)) return {};
  return failure(ErrorCode::bad_format, "the last ", std::ssize(data) - covered, " bytes belong to no tensor");
}

inline StoredTensor read_stored_tensor(JsonReader& json, std::string name, Bytes data) {
  StoredTensor tensor{std::move(name), {}, {}, {}};
  const auto refuse = [&](const auto&... pieces) {
    json.refuse(ErrorCode::bad_format, "tensor ", json_string(tensor.name), " ", pieces...);
  };
  Extents offsets;
  bool has_dtype = false;
  bool has_shape = false;
  bool has_offsets = false;
  json.read_object([&](const std::string& field) {
    if (field == "dtype" && !std::exchange(has_dtype, true)) {
      tensor.dtype = json.read_string();
    } else if (field == "shape" && !std::exchange(has_shape, true)) {
      json.read_array([&] { tensor.shape.push_back(json.read_count()); });
    } else if (field == "data_offsets" && !std::exchange(has_offsets, true)) {
      json.read_array([&] { offsets.push_back(json.read_count()); });
    } else {
      refuse("has the unknown or repeated field ", json_string(field));
    }
  });
  if (!has_dtype || !has_shape || !has_offsets) {
    refuse("has no ", !has_dtype ? "dtype" : !has_shape ? "shape" : "data_offsets");
  } else if (offsets.size() != 2 || offsets[0] > offsets[1]) {
    refuse("has the data_offsets ", offsets, ", which are not a beginning and an end");
  } else if (offsets[1] > std::ssize(data)) {
    refuse("ends at offset ", offsets[1], ", but the file has only ", data.size(), " bytes of data");
  } else {
    tensor.bytes = {data.data() + offsets[0], data.data() + offsets[1]};
  }
  return tensor;
}

inline Status read_safetensors(Bytes file, Safetensors& contents) {
  std::uint64_t size = 0;
  if (file.size() < sizeof size) return failure(ErrorCode::bad_format, file.size(), " bytes are too few for a header");
  std::memcpy(&size, file.data(), sizeof size);
  file = file.subspan(sizeof size);
  if (size > safetensors_header_limit) {
    return failure(ErrorCode::bad_format, "the header claims ", size, " bytes; the limit is ",
                   safetensors_header_limit);
  }
  if (size > file.size()) {
    return failure(ErrorCode::bad_format, "the header claims ", size, " bytes, but only ", file.size(), " follow");
  }

  const Bytes data = file.subspan(static_cast<std::size_t>(size));
  JsonReader json({reinterpret_cast<const char*>(file.data()), static_cast<std::size_t>(size)});
  bool has_metadata = false;
  json.read_object([&](std::string name) {
    if (name != "__metadata__") {
      contents.tensors.push_back(read_stored_tensor(json, std::move(name), data));
    } else if (std::exchange(has_metadata, true)) {
      json.refuse(ErrorCode::bad_format, "__metadata__ occurs twice");
    } else if (!json.accept("null")) {
      json.read_object([&](std::string key) { contents.metadata.push_back({std::move(key), json.read_string()}); });
    }
  });
  json.read_end();
  if (!json.status().ok()) return json.status();
  if (Status status = check_safetensors(contents); !status.ok()) return status;
  return check_coverage(contents.tensors, data);
}

// The tensors refer to `file`, which must outlive them. Errors start with `name`.
inline Result<Safetensors> parse_safetensors(Bytes file, std::string_view name) {
  Safetensors contents;
  const Status status = read_safetensors(file, contents);
  if (!status.ok()) return failure(status.code(), name, ": cannot read as safetensors: ", status.message());
  return contents;
}

// The JSON for these tensors, stored in this order, padded so that the data starts on a multiple of 8 bytes.
inline std::string safetensors_header(const std::vector<const StoredTensor*>& tensors,
                                      const std::vector<MetadataEntry>& metadata) {
  std::string json = "{";
  const auto add = [&](const auto&... pieces) { append(json, {Piece(pieces)...}); };
  const auto comma = [&] { return json.back() == '{' || json.back() == '[' ? "" : ","; };
  if (!metadata.empty()) {
    add("\"__metadata__\":{");
    for (const MetadataEntry& entry : metadata) add(comma(), json_string(entry.name), ":", json_string(entry.value));
    add("}");
  }
  std::size_t offset = 0;
  for (const StoredTensor* tensor : tensors) {
    add(comma(), json_string(tensor->name), R"(:{"dtype":")", tensor->dtype, R"(","shape":[)");
    for (const Index extent : tensor->shape) add(comma(), extent);
    add(R"(],"data_offsets":[)", offset, ",", offset + tensor->bytes.size(), "]}");
    offset += tensor->bytes.size();
  }
  add("}");
  json.append((8 - json.size() % 8) % 8, ' ');
  return json;
}

// The widest elements go first, so that every tensor is aligned. A failure leaves the file as it was.
inline Status write_safetensors(const std::string& path, const Safetensors& contents) {
  const auto refuse = [&](const auto&... pieces) {
    return failure(ErrorCode::invalid_argument, path, ": cannot write as safetensors: ", pieces...);
  };
  if (const Status status = check_safetensors(contents); !status.ok()) return refuse(status.message());
  if (find_named(contents.tensors, "__metadata__") != nullptr) return refuse("no tensor may be named __metadata__");

  const auto place = [](const StoredTensor& tensor) {
    return std::pair(-stored_bits(tensor.dtype), std::string_view(tensor.name));
  };
  const std::vector<const StoredTensor*> order = sorted_by(place, contents.tensors);
  const std::string json = safetensors_header(order, contents.metadata);
  const std::uint64_t size = json.size();
  if (utf8_prefix(json) < size) return refuse("a name or a metadata value is not UTF-8");
  if (size > safetensors_header_limit) {
    return refuse("the header would take ", size, " bytes; the limit is ", safetensors_header_limit);
  }

  std::vector<Bytes> pieces{std::as_bytes(std::span(&size, 1)), std::as_bytes(std::span(json))};
  for (const StoredTensor* tensor : order) pieces.push_back(tensor->bytes);
  return write_file(path, pieces);
}

}  // namespace weft::detail::inline WEFT_CONFIG
