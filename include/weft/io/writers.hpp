// Writes tensors in the format that a path's extension names.
#pragma once

#include "weft/io/shards.hpp"

namespace weft::detail::files { inline namespace WEFT_CONFIG {

#ifdef WEFT_PRECOMPILED

// Empty after an error.
template <class = void>
std::string npy_header(std::string_view key, const Slot& slot) {
  if (slot.type == stored_type<bfloat16>()) {
    return fail(ErrorCode::unsupported, in_quotes(key), " is bfloat16, which NumPy lacks: cast it to float");
  }
  char text[320];
  const NpyHeader header{slot.type->kind, slot.type->bits / 8, false, false, slot.layout.extents};
  return {text, static_cast<std::size_t>(write_npy_header(header, text))};
}

template <class = void>
void put_npy(const io::Destination& to, std::string_view key, const Slot& slot) {
  const std::string header = npy_header(key, slot);
  if (failing()) return;
  deliver(to, std::ssize(header) + slot.bytes(), [&](Output& output) {
    output.put(header);
    put_elements(output, slot);
  });
}

template <class = void>
WEFT_COLD void write_npy(const io::Destination& to, Slots slots) {
  Index count = 0;
  slots([&](std::string_view, const Slot&) { ++count; });
  if (count != 1) fail(ErrorCode::invalid_argument, "a .npy file holds one tensor, not ", count, ": use .npz");
  if (!failing()) slots([&](std::string_view key, const Slot& slot) { put_npy(to, key, slot); });
}

// The archive asks for its members when it is ready, so each is kept until then: a tensor by a handle.
template <class = void>
WEFT_COLD void write_npz(const io::Destination& to, Slots slots) {
  struct Kept {
    std::string name;
    Slot slot;
    Handle node;
    std::vector<std::byte> bytes{};
  };
  struct Job {
    std::vector<Kept> kept;
    std::vector<ArchiveMember> members;
    Status status;
  } job;
  slots([&](std::string_view key, const Slot& slot) {
    Kept& kept = job.kept.emplace_back(Kept{std::string(key) + ".npy", slot, Handle::share(slot.node)});
    if (key.find('\0') != key.npos) fail(ErrorCode::invalid_argument, "the key ", in_quotes(key), " has a null byte");
    if (slot.node == nullptr) put_npy(kept.bytes, key, slot);
    job.members.push_back({nullptr, std::ssize(npy_header(key, slot)) + slot.bytes()});
  });
  sorted_by_name("tensor ", job.kept);
  if (failing()) return;
  if (job.kept.empty()) {  // libzip would write nothing
    constexpr std::string_view end_of_archive("PK\5\6\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0", 22);
    return deliver(to, std::ssize(end_of_archive), [&](Output& output) { output.put(end_of_archive); });
  }
  for (std::size_t i = 0; i < job.kept.size(); ++i) job.members[i].name = job.kept[i].name.c_str();
  const auto fill = [](void* state, Index number, std::byte* into) {
    Job& own = *static_cast<Job*>(state);
    const Kept& kept = own.kept[static_cast<std::size_t>(number)];
    const Room room = room_at(into, own.members[static_cast<std::size_t>(number)].bytes);
    copy_bytes(into, kept.bytes.data(), kept.bytes.size());
    if (kept.node) own.status = guarded({}, [&] { put_npy(room, kept.name, kept.slot); });
    return own.status.ok();
  };
  OutputFile file;
  if (!file.open(to.weft_path)) return;
  const Outcome outcome = write_archive(file.stream(), job.members.data(), std::ssize(job.members), &job, fill);
  job.status.check();
  if (job.status.ok() && accept(outcome)) file.finish();
}

#endif

template <class = void>
WEFT_NOINLINE void write_weights(const io::Destination& to, Slots slots, const io::SaveOptions& options) {
#ifdef WEFT_FREESTANDING
  const SafetensorsWriter::Metadata metadata(options.metadata.begin(), options.metadata.size());
#else
  const bool is_npy = has_extension(to.weft_path, ".npy");
  if (is_npy || has_extension(to.weft_path, ".npz")) {
    if (!options.metadata.empty()) return static_cast<void>(fail(ErrorCode::unsupported, "NumPy has no metadata"));
#ifdef WEFT_PRECOMPILED
    return is_npy ? write_npy(to, slots) : write_npz(to, slots);
#else
    return static_cast<void>(fail_on_headers_alone(is_npy ? ".npy files" : ".npz files"));
#endif
  }
  // Hugging Face's loaders ask for this entry.
  Several<std::pair<OptionText, OptionText>> metadata = options.metadata;
  bool has_format = false;
  for (const auto& [name, value] : metadata) has_format = has_format || name == "format";
  if (!has_format) metadata.emplace_back("format", "pt");
  if (has_extension(to.weft_path, ".json")) {
#ifdef WEFT_PRECOMPILED
    return ShardWriter<>(to.weft_path, slots, metadata).write(options.max_shard_size);
#else
    return static_cast<void>(fail_on_headers_alone("sharded files"));
#endif
  }
#endif
  SafetensorsWriter(slots, metadata, false).write(to);
}

}}  // namespace weft::detail::files::WEFT_CONFIG
