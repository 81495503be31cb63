// Writes sharded weights so that their index lists one whole set of shards at every moment.
//
// Only the index can be replaced in one step, so a shard that it lists is never touched. If the new shards' names are
// taken, they are written under interim names, and the index is switched to those. That frees the usual names, which
// the shards then get as hard links, and the index is switched again.
#pragma once

#include "weft/io/saving.hpp"

#ifdef WEFT_PRECOMPILED

namespace weft::detail::files { inline namespace WEFT_CONFIG {

// NAME.safetensors.index.json lists NAME-00001-of-00003.safetensors and so on, as Hugging Face's files do.
template <class = void>
class ShardWriter {
 public:
  ShardWriter(const std::string& index, Slots slots, SafetensorsWriter::Metadata metadata)
      : index_(index),
        folder_(index.substr(0, index.find_last_of("/\\") + 1)),
        stem_(stem_of(index.substr(folder_.size()))),
        slots_(slots),
        metadata_(metadata) {}

  WEFT_COLD void write(std::int64_t shard_limit) {
    if (SafetensorsWriter(slots_, metadata_, false).measure() < 0) return;
    divide(shard_limit);
    OutputFile turn;  // never finished: its draft is the lock by which writers take turns
    if (!turn.open(folder_ + stem_ + "-shards") || !check_neighbours()) return;
    const bool interim = needs_interim_names();
    if (failing() || !write_all(interim)) return;
    if (interim && !within("the new weights are saved, but their shards keep interim names", [&] { settle(); })) return;
    for (const std::string& name : neighbours()) {
      if (is_left_over(name)) remove_file(folder_ + name);
    }
  }

 private:
  static std::string stem_of(std::string name) {
    for (const std::string_view ending : {".json", ".index", ".safetensors"}) {
      if (has_extension(name, ending)) name.resize(name.size() - ending.size());
    }
    return name;
  }

  static std::string padded(Index number) {
    const std::string digits = std::to_string(number);
    return std::string(5 - smaller<std::size_t>(digits.size(), 5), '0') + digits;
  }

  std::string ending(bool interim) const { return "-of-" + padded(count_) + (interim ? ".new" : "") + ".safetensors"; }
  std::string name_of(Index shard, bool interim) const { return stem_ + "-" + padded(shard) + ending(interim); }
  std::string path_of(Index shard, bool interim) const { return folder_ + name_of(shard, interim); }

  static bool mentions(const std::string& path, std::string_view words) {
    InputFile file;
    const Input input = file.open(path);
    if (input.size < 0 || input.size > index_limit) return false;
    std::string text(static_cast<std::size_t>(input.size), '\0');
    return input.read(0, room_at(text.data(), input.size)) && text.find(words) != text.npos;
  }

  void divide(std::int64_t shard_limit) {
    slots_([&, held = Index{0}](std::string_view, const Slot& slot) mutable {
      if (held > 0 && held + slot.bytes() > shard_limit) ++count_, held = 0;
      shard_of_.push_back(count_);
      held += slot.bytes();
      total_ += slot.bytes();
    });
  }

  std::vector<std::string> neighbours() const {
    std::vector<std::string> names;
    accept(list_folder((folder_ + ".").c_str(), &names, [](void* state, const char* name) {
      static_cast<std::vector<std::string>*>(state)->emplace_back(name);
    }));
    return names;
  }

  // NAME.json and NAME.index.json would give their shards the same names.
  bool check_neighbours() const {
    for (const std::string& name : neighbours()) {
      if (!has_extension(name, ".json") || stem_of(name) != stem_ ||
          is_same_file((folder_ + name).c_str(), index_.c_str()) || !mentions(folder_ + name, "\"weight_map\"")) {
        continue;
      }
      return fail(ErrorCode::invalid_argument, "its shards would replace those of ", in_quotes(name),
                  ": choose another name or folder");
    }
    return !failing();
  }

  // After a save that was killed between its two switches, the index lists the interim names and the usual are free.
  bool needs_interim_names() const {
    if (is_there(index_) && mentions(index_, ending(true))) return false;
    for (Index shard = 1; shard <= count_; ++shard) {
      if (is_there(path_of(shard, false))) return true;
    }
    return false;
  }

  // After a failure the old weights stand, with nothing beside them.
  bool write_all(bool interim) const {
    Index written = 0;
    const Status status = guarded({}, [&] {
      while (written < count_ && write_shard(written + 1, interim)) ++written;
      if (!failing()) write_index(interim);
    });
    for (; !status.ok() && written > 0; --written) remove_file(path_of(written, interim));
    status.check();
    return status.ok();
  }

  // Where there are no hard links, a shard is written a second time.
  void settle() const {
    for (Index shard = 1; shard <= count_; ++shard) {
      if (!link_over(path_of(shard, true).c_str(), path_of(shard, false).c_str()) && !write_shard(shard, false)) return;
    }
    sync_folder_of(index_);
    write_index(false);
  }

  bool write_shard(Index shard, bool interim) const {
    const auto own = [&](Saving::Take take) {
      slots_([&, at = std::size_t{0}](std::string_view key, const Slot& slot) mutable {
        if (at < shard_of_.size() && shard_of_[at++] == shard) take(key, slot);
      });
    };
    SafetensorsWriter(own, metadata_, false).write(path_of(shard, interim));
    return !failing();
  }

  void write_index(bool interim) const {
    OutputFile file;
    if (!file.open(index_)) return;
    Output output{file};
    output.put("{\n  \"metadata\": {\"total_size\": ");
    output.put_number(total_);
    output.put("},\n  \"weight_map\": {");
    slots_([&, at = std::size_t{0}](std::string_view key, const Slot&) mutable {
      const Index shard = at < shard_of_.size() ? shard_of_[at] : count_;
      output.put(at++ == 0 ? "\n    " : ",\n    ");
      put_string(output, key);
      output.put(": ");
      put_string(output, name_of(shard, interim));
    });
    output.put("\n  }\n}\n");
    if (!failing()) file.finish();
  }

  // Whether this is a shard of these weights, or the draft of one, that the new index does not list.
  bool is_left_over(std::string_view name) const {
    const auto take = [&](std::string_view words) {
      const bool found = name.starts_with(words);
      if (found) name.remove_prefix(words.size());
      return found;
    };
    const auto take_number = [&] {
      const std::size_t digits = smaller(name.find_first_not_of("0123456789"), name.size());
      name.remove_prefix(digits);
      return digits >= 5;
    };
    if (name.ends_with(ending(false)) || !take(stem_ + "-") || !take_number() || !take("-of-") || !take_number()) {
      return false;
    }
    take(".new");
    return name == ".safetensors" || name == ".safetensors.part";
  }

  std::string index_;
  std::string folder_;
  std::string stem_;
  Slots slots_;
  SafetensorsWriter::Metadata metadata_;
  std::vector<Index> shard_of_;  // of each tensor, from 1
  Index count_ = 1;
  Index total_ = 0;
};

}}  // namespace weft::detail::files::WEFT_CONFIG

#endif
