// Tells a file's format by its first bytes, and lists its tensors. It is the second half of catalog.hpp.
#pragma once

#include "weft/io/catalog.hpp"
#include "weft/io/foreign.hpp"

namespace weft::detail::files { inline namespace WEFT_CONFIG {

template <class>
WEFT_COLD bool Catalog::open(const io::Source& source) {
  inputs_.push_back(source.weft_is_file ? file_.open(source.weft_path) : source.weft_input);
  return !failing() && add_any(source) && sort();
}

template <class>
WEFT_COLD bool Catalog::add_any(const io::Source& source) {
  const Input& input = inputs_[0];
  Opening opening;
  const std::string_view start = opening.read(input);
  if (failing() || !check_not_foreign(source, input, start)) return false;
  if (is_safetensors(start)) return add_safetensors(source);
  if (start.starts_with("\x93NUMPY")) return add_npy({.name = std::string(bare_key)}, input.size);
  if (start.starts_with("PK\3\4") || start.starts_with("PK\5\6")) return add_npz(source);
  if (is_pickle(start)) return add_torch(0);
  if (has_extension(source.weft_path, ".json")) return add_index(source.weft_path);
  const Format* named = format_named_by(source.weft_path);
  if (named == nullptr || std::string_view(named->name) == safetensors_format.name) return add_safetensors(source);
  return fail(
      ErrorCode::bad_format, "the name says that it is ", named->name,
      ", and its first bytes are not those of safetensors, .npy, .npz or torch.save, which are what Weft reads");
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

// What an archive may hold beside tensors, named by NumPy's letter for it. The last is a member that is no array.
inline constexpr ElementType other_types[] = {
    {"str", "U", '?', 8},        {"bytes", "S", '?', 8},      {"object", "O", '?', 8},
    {"structured", "V", '?', 8}, {"datetime64", "M", '?', 8}, {"timedelta64", "m", '?', 8},
    {"complex", "c", '?', 8},    {"longdouble", "f", '?', 8}, {"array of over 8 axes", "n", '?', 8},
    {"unknown", "?", '?', 8}};

// It is listed, and refused only when it is asked for. Nothing is to be allocated on the word of its shape.
inline Entry other_entry(Entry entry, char kind, const Extents& shape, Index size) {
  for (const ElementType& type : other_types) {
    entry.type = &type;
    if (type.stored_name[0] == kind) break;
  }
  Index count = 1;
  bool fits = !shape.overflowed();
  for (const Index extent : shape) fits = fits && !WEFT_PRODUCT_OVERFLOWS(count, larger<Index>(extent, 1), count);
  if (fits && count <= size) entry.shape = shape;
  return entry;
}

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
  if (!read(entry, npy_preamble_bytes, Room(bytes).subspan(npy_preamble_bytes))) return false;
  const Outcome outcome = read_npy_header(bytes.data(), header_bytes, header);
  if (archive_ != nullptr && (header.other_kind != 0 || header.shape.overflowed())) {
    const char kind = header.other_kind != 0 ? header.other_kind : 'n';
    entries.push_back(other_entry(std::move(entry), kind, header.shape, size));
    return true;
  }
  if (!accept(outcome)) return false;
  entry.type = &element_type(find_dtype(header.kind, static_cast<std::size_t>(header.element_bytes)));
  entry.shape = header.shape;
  entry.big_endian = header.big_endian;
  entry.column_major = header.column_major;
  entry.offset = header_bytes;
  entry.bytes = stored_size(entry.name, *entry.type, entry.shape);
  if (entry.bytes < 0) return false;
  if (size == Input::unknown ? entry.bytes > size - header_bytes : entry.bytes != size - header_bytes) {
    return fail(ErrorCode::bad_format, "it has ", size - header_bytes, " bytes of data, but ", entry.type->name, " ",
                entry.shape, " takes ", entry.bytes);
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
    const std::string_view name = archive_member(archive_, number).name;
    if (name.substr(name.find('/') + 1) == "data.pkl") return add_torch(count);
  }
  bool has_arrays = false;
  for (Index number = 0; number < count; ++number) {
    const ArchiveMember member = archive_member(archive_, number);
    std::string_view name = member.name;
    // Folders, and what archivers hide in an archive that was packed by hand.
    if (name.ends_with('/') || name.starts_with("__MACOSX/") || name.ends_with(".DS_Store")) continue;

    const bool named_as_array = name.ends_with(".npy");
    if (named_as_array) name.remove_suffix(4);
    const Entry entry{.name = std::string(name), .file = number};
    const auto add = [&] {
      char mark[6]{};
      if (!named_as_array && !read(entry, 0, room_at(mark, smaller(member.bytes, Index{sizeof mark})))) return;
      const bool is_array = named_as_array || std::string_view(mark, sizeof mark) == "\x93NUMPY";
      has_arrays = has_arrays || is_array;
      if (!is_array) return entries.push_back(other_entry(entry, '?', {}, member.bytes));
      add_npy(entry, member.bytes);
    };
    if (!within(in_quotes(member.name), add)) return false;
  }
  if (has_arrays || entries.empty()) return true;

  return fail(ErrorCode::bad_format, "it is a ZIP archive with no NumPy arrays: unpack it, and load the weights in it");
}

template <class>
WEFT_COLD bool Catalog::add_torch(Index members) {
  if (inputs_[0].size == Input::unknown) return fail(ErrorCode::unsupported, "a pickle cannot come from a callback");
  const auto read = [](void* self, Index at, std::byte* into, Index count) {
    return guarded({}, [&] { static_cast<Catalog*>(self)->inputs_[0].read(at, room_at(into, count)); }).ok();
  };
  const auto add = [](void* self, const TorchEntry& found) {
    const std::string key =
        found.key_size > 0 ? std::string(found.key, static_cast<std::size_t>(found.key_size)) : std::string(bare_key);
    Entry entry{.name = key, .shape = found.shape, .offset = found.offset, .file = found.file};
    if (found.type != DType::none)
      entry.bytes = product(found.shape) * (entry.type = &element_type(found.type))->bytes();
    static_cast<Catalog*>(self)->entries.push_back(found.type != DType::none ? entry : other_entry(entry, 'O', {}, 1));
    static_cast<Catalog*>(self)->strides_.push_back(found.strides);
  };
  return accept(list_torch_file({archive_, members, inputs_[0].size, this, read}, add));
}

template <class>
bool Catalog::read_pickled(const Entry& entry, Index at, Room into) const {
  if (into.empty()) return true;
  if (entry.file == TorchEntry::in_offset) {
    const std::int64_t bits = entry.offset;
    return copy_bytes(into.data(), reinterpret_cast<const std::byte*>(&bits) + at, into.size()), true;
  }
  const Layout layout{entry.shape, strides_[static_cast<std::size_t>(entry.number)]};
  if (is_row_major(layout)) return read_stored(entry, at, into);
  if (gathered_number_ != entry.number) {
    std::vector<std::byte> stored(static_cast<std::size_t>(span_of(layout) * entry.type->bytes()));
    if (!read_stored(entry, 0, stored)) return false;
    gathered_.resize(static_cast<std::size_t>(entry.bytes));
    gather_elements(stored.data(), layout, entry.type->bytes(), gathered_.data());
    gathered_number_ = entry.number;
  }
  return copy_bytes(into.data(), gathered_.data() + at, into.size()), true;
}

// A save replaces the index before it touches a shard. So if the index still stands once its shards are open, they
// all belong to it.
template <class>
WEFT_COLD bool Catalog::add_index(const std::string& path) {
  for (int tries = 0; tries < 100 && !failing(); ++tries) {
    const Status status = guarded({}, [&] { add_shards(path); });
    if (!file_.was_replaced(path)) return status.check(), status.ok();
    entries.clear();
    shards_.clear();
    inputs_.assign(1, file_.open(path));
  }
  return fail(ErrorCode::io, "it is saved again faster than its shards can be opened");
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
      if (failing()) return;
      Opening opening;
      const std::string_view start = opening.read(inputs_.back());
      if (!is_safetensors(start) && (is_pickle(start) || start.starts_with("PK\3\4"))) {
        fail(ErrorCode::unsupported,
             "only safetensors can be shards: load each of these files by itself, with `strict` off");
      }
      if (!failing() && check_not_foreign(shard, inputs_.back(), start)) add_safetensors(shard);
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
  return fail_on_headers_alone(".npz files and those of torch.save");
}
template <class>
bool Catalog::add_torch(Index /*members*/) {
  return fail_on_headers_alone("the files of torch.save");
}
template <class>
bool Catalog::read_pickled(const Entry& /*entry*/, Index /*at*/, Room /*into*/) const {
  return false;
}
template <class>
bool Catalog::add_index(const std::string& /*path*/) {
  return fail_on_headers_alone("sharded files");
}

#endif

}}  // namespace weft::detail::files::WEFT_CONFIG
