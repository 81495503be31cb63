// Writes a program's state as safetensors. It walks the state several times and keeps nothing, so it needs no heap.
#pragma once

#include "weft/io/keys.hpp"

namespace weft::detail::files { inline namespace WEFT_CONFIG {

// One walk that saves.
struct Saving : Keys {
  static constexpr bool loads = false;
  using Take = Callback<void(std::string_view key, const Slot& slot)>;

  Take take;

  template <class = void>
  WEFT_NOINLINE void visit(Slot slot) {
    if (!translate()) return;
    orient(slot.layout);
    take(stored, slot);
  }
};

// Calls its argument for each tensor to save, in the same order each time.
using Slots = Callback<void(Saving::Take)>;

// The header lists the tensors in the program's order. The data has the widest elements first, so each is aligned.
class SafetensorsWriter {
 public:
  using Metadata = std::span<const std::pair<OptionText, OptionText>>;

  SafetensorsWriter(Slots slots, Metadata metadata, bool is_checkpoint)
      : slots_(slots), metadata_(metadata), is_checkpoint_(is_checkpoint) {}

  // The file's size, or -1 after an error.
  template <class = void>
  WEFT_NOINLINE Index measure() {
    Index count = 0;
    Index total = is_checkpoint_ ? 4 : 0;
    slots_([&](std::string_view key, const Slot& slot) {
      if (key == metadata_key || key == checksum_key) fail(ErrorCode::invalid_argument, "no tensor may be named ", key);
      if (WEFT_SUM_OVERFLOWS(total, slot.bytes(), total) || total > highest<Index> - header_limit) {
        fail(ErrorCode::unsupported, "it is too large for this build");
      }
      for (int later = group_of(slot) + 1; later <= groups && !failing(); ++later) starts_[later] += slot.bytes();
      ++count;
    });
    if (failing() || !check_names()) return -1;
    Output counter;
    put_json(counter);
    header_bytes_ = round_up(counter.size, 8);
    if (header_bytes_ > header_limit || count + 3 + std::ssize(metadata_) > key_limit) {
      fail(ErrorCode::unsupported, "a header is limited to ", key_limit, " keys and ", header_limit, " bytes");
    }
    return failing() ? -1 : 8 + header_bytes_ + total;
  }

  template <class = void>
  WEFT_NOINLINE void write(const io::Destination& to) {
#ifndef WEFT_FREESTANDING
    if (!check_extension(to.weft_path, safetensors_format)) return;
#endif
    if (const Index size = measure(); size >= 0) deliver(to, size, [&](Output& output) { put_file(output); });
  }

 private:
  static constexpr int groups = 4;

  static int group_of(const Slot& slot) {
    return slot.type->bits == 64 ? 0 : slot.type->bits == 32 ? 1 : slot.type->bits == 16 ? 2 : 3;
  }

  template <class = void>
  bool check_names() const {
    for (const auto& [name, value] : metadata_) {
      if (name == version_key) return fail(ErrorCode::invalid_argument, "only a checkpoint has the key ", version_key);
    }
#ifndef WEFT_FREESTANDING
    std::vector<MetadataEntry> names;
    for (const auto& [name, value] : metadata_) names.push_back({name, {}});
    sorted_by_name("metadata key ", names);
    names.clear();
    slots_([&](std::string_view key, const Slot&) { names.push_back({std::string(key), {}}); });
    sorted_by_name("tensor ", names);
#endif
    return !failing();
  }

  WEFT_NOINLINE static void put_entry(Output& output, std::string_view key, const char* type, const Extents& shape,
                                      Index offset, Index bytes) {
    output.put(",");
    put_string(output, key);
    output.put(R"(:{"dtype":")");
    output.put(type);
    output.put(R"(","shape":[)");
    for (const Index& extent : shape) {
      if (&extent != shape.begin()) output.put(",");
      output.put_number(extent);
    }
    output.put(R"(],"data_offsets":[)");
    output.put_number(offset);
    output.put(",");
    output.put_number(offset + bytes);
    output.put("]}");
  }

  WEFT_NOINLINE void put_json(Output& output) const {
    const char* separator = R"({"__metadata__":{)";
    const auto put_pair = [&](std::string_view key, std::string_view value) {
      output.put(std::exchange(separator, ","));
      put_string(output, key);
      output.put(":");
      put_string(output, value);
    };
    if (is_checkpoint_) put_pair(version_key, checkpoint_version);
    for (const auto& [name, value] : metadata_) put_pair(name, value);
    if (*separator != ',') output.put(separator);
    output.put("}");
    if (is_checkpoint_) put_entry(output, checksum_key, "U8", {4}, starts_[groups], 4);
    Index offsets[groups] = {starts_[0], starts_[1], starts_[2], starts_[3]};
    slots_([&](std::string_view key, const Slot& slot) {
      Index& offset = offsets[group_of(slot)];
      put_entry(output, key, slot.type->stored_name, slot.layout.extents, offset, slot.bytes());
      offset += slot.bytes();
    });
    output.put("}");
  }

  void put_file(Output& output) const {
    output.sums = is_checkpoint_;
    auto header_bytes = static_cast<std::uint64_t>(header_bytes_);
    output.put(room_at(&header_bytes, 8));
    put_json(output);
    while (output.size % 8 != 0) output.put(" ");
    for (int group = 0; group < groups && !failing(); ++group) {
      if (starts_[group] == starts_[group + 1]) continue;
      slots_([&](std::string_view, const Slot& slot) {
        if (group_of(slot) == group) put_elements(output, slot);
      });
    }
    std::uint32_t checksum = output.checksum.value;
    if (is_checkpoint_) output.put(room_at(&checksum, 4));
  }

  Slots slots_;
  Metadata metadata_;
  bool is_checkpoint_;
  Index starts_[groups + 1]{};  // of each group's data, and the end of the last
  Index header_bytes_ = 0;
};

WEFT_PRECOMPILE_FILES(void Saving::visit(Slot))

}}  // namespace weft::detail::files::WEFT_CONFIG
