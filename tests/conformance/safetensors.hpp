// A whole safetensors file as names and raw bytes, for programs that do not know its types.
#pragma once

#include "weft/io/saving.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

using files::MetadataEntry;

// The format's name for T.
template <class T>
constexpr std::string_view stored_dtype() {
  return files::stored_type<T>()->stored_name;
}

struct StoredTensor {
  std::string name;
  std::string dtype;  // "F32", "I64", "BOOL" and so on
  Extents shape;
  Bytes bytes;  // row-major, not owned, and at any alignment: read it with memcpy
};

// A file's contents, in its header's order.
struct Safetensors {
  std::vector<StoredTensor> tensors;
  std::vector<MetadataEntry> metadata;
};

// The first item with this name, or null.
template <class Item>
const Item* find_named(const std::vector<Item>& items, std::string_view name) {
  for (const Item& item : items) {
    if (item.name == name) return &item;
  }
  return nullptr;
}

// The tensors refer to `file`, which must outlive them. Errors start with `name`.
inline Result<Safetensors> parse_safetensors(Bytes file, std::string_view name) {
  Safetensors contents;
  const Status status = files::guarded(name, [&] {
    const io::Source source(file);
    files::Catalog catalog;
    if (!catalog.open(source)) return;
    for (const files::Entry& entry : catalog.entries) {
      const Bytes bytes = file.subspan(static_cast<std::size_t>(entry.offset), static_cast<std::size_t>(entry.bytes));
      contents.tensors.push_back({entry.name, entry.type->stored_name, entry.shape, bytes});
    }
    contents.metadata = catalog.metadata;
  });
  if (!status.ok()) return status;
  return contents;
}

// A failure leaves the file as it was.
inline Status write_safetensors(const std::string& path, const Safetensors& contents) {
  return files::guarded(path, [&] {
    for (const StoredTensor& tensor : contents.tensors) {
      const ElementType* type = files::stored_type(tensor.dtype);
      if (type != nullptr && files::stored_size(tensor.name, *type, tensor.shape) == std::ssize(tensor.bytes)) continue;
      fail(ErrorCode::invalid_argument, "the bytes of ", files::in_quotes(tensor.name),
           " do not fit its dtype and shape");
      return;
    }
    const auto slots = [&](files::Saving::Take take) {
      for (const StoredTensor& tensor : contents.tensors) {
        take(tensor.name, files::row_major_slot(files::stored_type(tensor.dtype), tensor.bytes.data(), tensor.shape));
      }
    };
    std::vector<std::pair<std::string, std::string>> metadata;
    for (const auto& [name, value] : contents.metadata) metadata.emplace_back(name, value);
    files::SafetensorsWriter(slots, metadata, false).write(path);
  });
}

}}  // namespace weft::detail::WEFT_CONFIG
