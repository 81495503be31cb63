// Tells a file's format by its first bytes, and lists its tensors. It is the second half of catalog.hpp.
#pragma once

#include "weft/io/catalog.hpp"

namespace weft::detail::files::inline WEFT_CONFIG {

template <class = void>
WEFT_COLD bool fail_on_pickle(const io::Source& source) {
  std::string path = "\"model.pt\"";
  if (source.weft_is_file) {
    path = "\"";
    for (const char letter : source.weft_path) path.append(letter == '"' || letter == '\\' ? "\\" : "") += letter;
    path += '"';
  }
  return fail(ErrorCode::unsupported, "it is a PyTorch pickle, which can run code, so Weft does not read it. ",
              "Convert it in Python:\nimport torch, safetensors.torch as s; ",
              "s.save_file({k: v.clone().contiguous() for k, v in torch.load(", path,
              ", map_location=\"cpu\", weights_only=True).items()}, \"model.safetensors\")");
}

// Whether these are the first bytes of a pickle, or of a ZIP archive that starts with one.
inline bool is_pickle(std::string_view start) {
  constexpr std::size_t name_offset = 30;
  if (start.size() > 2 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5) return true;
  return start.starts_with("PK\3\4") && start.size() > name_offset &&
         start.substr(name_offset, static_cast<unsigned char>(start[26])).ends_with(".pkl");
}

template <class>
WEFT_COLD bool Catalog::open(const io::Source& source) {
  inputs_.push_back(source.weft_is_file ? file_.open(source.weft_path) : source.weft_input);
  return !failing() && add_any(source) && sort();
}

template <class>
WEFT_COLD bool Catalog::add_any(const io::Source& source) {
  const Input& input = inputs_[0];
  char first[288];
  const Index count = input.size == Input::unknown ? 10 : smaller(input.size, Index{sizeof first});
  if (!input.read(0, room_at(first, count))) return false;
  const std::string_view start(first, static_cast<std::size_t>(count));
  // The size of a safetensors header can look like any other format's mark.
  if (count > 8 && start.substr(4, 5) == std::string_view("\0\0\0\0{", 5)) return add_safetensors(source);
  if (is_pickle(start)) return fail_on_pickle(source);
  if (start.starts_with("\x93NUMPY")) return add_npy({.name = std::string(bare_key)}, input.size);
  if (start.starts_with("PK\3\4") || start.starts_with("PK\5\6")) return add_npz(source);
  if (start.starts_with("version https://git-lfs")) {
    return fail(ErrorCode::bad_format, "it is a Git LFS pointer, not the file itself: run git lfs pull");
  }
  return has_extension(source.weft_path, ".json") ? add_shards(source.weft_path) : add_safetensors(source);
}

// It reads the last of the inputs. The tensors must cover the data exactly, so that nothing overlaps or hides.
template <class>
WEFT_COLD bool Catalog::add_safetensors(const io::Source& source) {
  const Input& input = inputs_.back();
  const std::size_t before = entries.size();
  metadata.clear();
  const auto keep = [&](const Text& key, const Text& value) { metadata.push_back({key, value}); };
  HeaderReader header;
  header.on_metadata = keep;
  if (!header.open(input)) return false;
  for (Entry entry{.file = std::ssize(inputs_) - 1}; header.next(entry);) entries.push_back(entry);
  sorted_by_name("metadata key ", metadata);
  if (failing()) return false;

  is_checkpoint_ = header.is_checkpoint() && inputs_.size() == 1;
  end_ = header.data_offset();
  const auto place = [](const Entry& entry) { return std::pair(entry.offset, entry.bytes); };
  for (const Entry* entry : sorted_by(place, std::span<const Entry>(entries).subspan(before))) {
    if (entry->offset != end_) {
      return fail(ErrorCode::bad_format, "tensor ", in_quotes(entry->name), " starts at offset ",
                  entry->offset - header.data_offset(), ", but the data before it ends at ",
                  end_ - header.data_offset());
    }
    end_ += entry->bytes;
  }
  return check_end(source, input, is_checkpoint_, end_);
}

#ifdef WEFT_PRECOMPILED

// `entry` has its name and its file, which has `size` bytes.
template <class>
WEFT_COLD bool Catalog::add_npy(Entry entry, Index size) {
  if (size < npy_preamble_bytes) return fail(ErrorCode::bad_format, size, " bytes are too few for a .npy file");
  std::vector<std::byte> bytes(npy_preamble_bytes);
  Index header_bytes = 0;
  if (!read(entry, 0, bytes) || !accept(read_npy_preamble(bytes.data(), header_bytes))) return false;
  if (header_bytes > size) return fail(ErrorCode::bad_format, "it is cut short inside its header");
  bytes.resize(static_cast<std::size_t>(header_bytes));
  NpyHeader header{};
  if (!read(entry, npy_preamble_bytes, Room(bytes).subspan(npy_preamble_bytes)) ||
      !accept(read_npy_header(bytes.data(), header_bytes, header))) {
    return false;
  }
  entry.type = stored_type(header.kind, static_cast<std::size_t>(header.element_bytes));
  entry.shape = header.shape;
  entry.big_endian = header.big_endian;
  entry.column_major = header.column_major;
  entry.offset = header_bytes;
  entry.bytes = stored_size(entry.name, *entry.type, entry.shape);
  if (entry.bytes < 0) return false;
  if (size == Input::unknown ? entry.bytes > size - header_bytes : entry.bytes != size - header_bytes) {
    return fail(ErrorCode::bad_format, "it has ", size - header_bytes, " bytes of data, but ", entry.type->torch_name,
                " ", entry.shape, " takes ", entry.bytes);
  }
  entries.push_back(std::move(entry));
  return size != Input::unknown || read(entries.back(), entries.back().bytes - 1, Room(bytes).first(1));
}

template <class>
WEFT_COLD bool Catalog::add_npz(const io::Source& source) {
  const Input& input = inputs_[0];
  if (input.size == Input::unknown) return fail(ErrorCode::unsupported, "a ZIP archive cannot come from a callback");
  Index count = 0;
  if (!accept(open_archive(source.weft_is_file ? source.weft_path.c_str() : nullptr, input.memory, input.size, archive_,
                           count))) {
    return false;
  }
  for (Index number = 0; number < count; ++number) {
    const ArchiveMember member = archive_member(archive_, number);
    std::string_view name = member.name;
    if (name.ends_with(".pkl")) return fail_on_pickle(source);
    // Folders, and what archivers hide in an archive that was packed by hand.
    if (name.ends_with('/') || name.starts_with("__MACOSX/") || name.ends_with(".DS_Store")) continue;
    if (name.ends_with(".npy")) name.remove_suffix(4);
    const auto add = [&] { add_npy({.name = std::string(name), .file = number}, member.bytes); };
    if (!within(in_quotes(member.name), add)) return false;
  }
  return true;
}

template <class>
WEFT_COLD bool Catalog::add_shards(const std::string& index_path) {
  if (inputs_[0].size > index_limit) {
    return fail(ErrorCode::unsupported, "an index is limited to ", index_limit, " bytes");
  }
  std::vector<std::byte> json(static_cast<std::size_t>(inputs_[0].size));
  std::vector<MetadataEntry> listed;  // each key, and its shard
  const auto add = [](void* state, const char* key, Index size, const char* shard) {
    static_cast<std::vector<MetadataEntry>*>(state)->push_back({{key, static_cast<std::size_t>(size)}, shard});
  };
  if (!inputs_[0].read(0, json) || !accept(read_shard_index(json.data(), std::ssize(json), &listed, add))) return false;

  const std::string folder = index_path.substr(0, index_path.find_last_of("/\\") + 1);
  const auto shard_of = [](const MetadataEntry& item) { return std::string_view(item.value); };
  std::vector<std::string_view> names{""};  // of each input
  shards_.reserve(listed.size());           // the inputs refer to them
  for (const MetadataEntry* item : sorted_by(shard_of, std::span<const MetadataEntry>(listed))) {
    if (item->value == names.back()) continue;
    names.emplace_back(item->value);
    const io::Source shard(folder + item->value);
    const auto open_shard = [&] {
      inputs_.push_back(shards_.emplace_back().open(shard.weft_path));
      char mark[288];
      const Index count = smaller(inputs_.back().size, Index{sizeof mark});
      if (failing() || !inputs_.back().read(0, room_at(mark, count))) return;
      const bool pickled = count > 8 && mark[8] != '{' && is_pickle({mark, static_cast<std::size_t>(count)});
      pickled ? fail_on_pickle(shard) : add_safetensors(shard);
    };
    if (!within(in_quotes(item->value), open_shard)) return false;
  }
  if (!sort()) return false;
  for (const MetadataEntry& item : listed) {
    const Entry* entry = find(item.name);
    if (entry != nullptr && names[static_cast<std::size_t>(entry->file)] == item.value) continue;
    return fail(ErrorCode::bad_format, "the index puts ", in_quotes(item.name), " in ", in_quotes(item.value),
                ", which lacks it");
  }
  return true;
}

#else

template <class>
bool Catalog::add_npy(Entry /*entry*/, Index /*size*/) {
  return fail_on_headers_alone(".npy files");
}
template <class>
bool Catalog::add_npz(const io::Source& /*source*/) {
  return fail_on_headers_alone(".npz files");
}
template <class>
bool Catalog::add_shards(const std::string& /*index_path*/) {
  return fail_on_headers_alone("sharded files");
}

#endif

}  // namespace weft::detail::files::inline WEFT_CONFIG
