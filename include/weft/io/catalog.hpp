// The tensors of an open file, whatever its format: their keys, and a way to their bytes.
#pragma once

#include "weft/io/header.hpp"
#include "weft/io/places.hpp"

#ifndef WEFT_FREESTANDING
#include "weft/io/compiled.hpp"
#endif

namespace weft::detail::files { inline namespace WEFT_CONFIG {

// Reads the `size` first bytes of a checkpoint, of which the last four are the checksum of the others.
WEFT_NOINLINE inline bool verify_checksum(const Input& input, Index size, const Entry* stored, Room buffer) {
  if (stored == nullptr || stored->bytes != 4 || stored->offset != size - 4) {
    return fail(ErrorCode::bad_format, "the checkpoint is damaged: it does not end in its checksum");
  }
  Crc32<> checksum;
  for (Index at = 0; at < size - 4;) {
    const Room piece = room_at(buffer.data(), smaller(static_cast<Index>(buffer.size()), size - 4 - at));
    if (!input.read(at, piece)) return false;
    checksum.add(piece);
    at += static_cast<Index>(piece.size());
  }
  std::uint32_t expected = 0;
  return input.read(size - 4, room_at(&expected, 4)) &&
         (expected == checksum.value ||
          fail(ErrorCode::bad_format, "the checkpoint is damaged: its checksum is wrong"));
}

// Memory may go on after a checkpoint, as a region of flash does. A callback has no size, so it must show the last
// byte before anything is allocated on the header's word.
inline bool check_end(const io::Source& source, const Input& input, bool is_checkpoint, Index end) {
  std::byte last{};
  if (input.size == Input::unknown) return input.read(end - 1, {&last, 1});
  if (end == input.size || (is_checkpoint && !source.weft_is_file)) return true;
  return fail(ErrorCode::bad_format, "the last ", input.size - end, " bytes belong to no tensor");
}

#ifdef WEFT_FREESTANDING

// It keeps one entry, and searches the header from there. Keys that are asked for in the file's order come at once.
class Catalog {
 public:
  // `source` must outlive the catalog.
  WEFT_NOINLINE bool open(const io::Source& source) {
    input_ = &source.weft_input;
    if (!header_.open(*input_)) return false;
    end_ = header_.data_offset();
    Index covered = end_;
    bool overflows = false;
    for (; header_.next(entry_); ++count_) {
      end_ = larger(end_, entry_.offset + entry_.bytes);
      overflows = WEFT_SUM_OVERFLOWS(covered, entry_.bytes, covered) || overflows;
    }
    header_.rewind();
    if (failing()) return false;
    if (overflows || covered != end_) return fail(ErrorCode::bad_format, "the tensors overlap or leave gaps");
    return check_end(source, *input_, is_checkpoint(), end_);
  }

  bool is_checkpoint() const { return header_.is_checkpoint(); }
  bool may_fail_late() const { return input_->memory == nullptr; }
  const std::byte* memory() const { return input_->memory; }

  bool verify() {
    std::byte buffer[buffer_bytes];
    return verify_checksum(*input_, end_, find(checksum_key), buffer);
  }

  // Null if there is none. The entry lasts until the next search.
  WEFT_NOINLINE const Entry* find(std::string_view key) {
    if (has_entry_ && std::string_view(entry_.name) == key) return &entry_;
    for (Index tried = 0; tried < count_ && advance(); ++tried) {
      if (std::string_view(entry_.name) == key) return &entry_;
    }
    return nullptr;
  }

  void for_each(Callback<void(const Entry&)> action) {
    header_.rewind();
    for (Index i = 0; i < count_ && advance(); ++i) action(entry_);
  }

  bool read(const Entry& entry, Index at, Room into) const { return input_->read(entry.offset + at, into); }

  void mark(const Entry& entry) { marks_[entry.number / 8] |= static_cast<unsigned char>(1 << entry.number % 8); }
  bool is_marked(const Entry& entry) const { return (marks_[entry.number / 8] >> entry.number % 8 & 1) != 0; }

 private:
  bool advance() {
    has_entry_ = header_.next(entry_);
    if (has_entry_ || failing()) return has_entry_;
    header_.rewind();
    return has_entry_ = header_.next(entry_);
  }

  const Input* input_ = nullptr;
  HeaderReader header_;
  Entry entry_;
  bool has_entry_ = false;
  Index count_ = 0;
  Index end_ = 0;
  unsigned char marks_[key_limit / 8]{};
};

#else

struct MetadataEntry {
  std::string name;
  std::string value;
};

// Pointers to the items, in the order of `Key{}(item)`.
template <class Key, class Item>
std::vector<const Item*> sorted_by(Key /*key*/, std::span<const Item> items) {
  std::vector<const Item*> order(items.size());
  for (std::size_t i = 0; i < items.size(); ++i) order[i] = &items[i];
  const auto compare = [](const void* left, const void* right) {
    const auto a = Key{}(**static_cast<const Item* const*>(left));
    const auto b = Key{}(**static_cast<const Item* const*>(right));
    return a < b ? -1 : b < a ? 1 : 0;
  };
  if (!order.empty()) std::qsort(order.data(), order.size(), sizeof(const Item*), compare);
  return order;
}

// It is an error for two to have one name.
template <class Item>
std::vector<const Item*> sorted_by_name(const char* kind, const std::vector<Item>& items) {
  auto order = sorted_by([](const Item& item) { return std::string_view(item.name); }, std::span(items));
  for (std::size_t i = 1; i < order.size() && !failing(); ++i) {
    if (order[i - 1]->name == order[i]->name)
      fail(ErrorCode::bad_format, kind, in_quotes(order[i]->name), " occurs twice");
  }
  return order;
}

inline bool accept(const Outcome& outcome) {
  return outcome.code == ErrorCode::ok || fail(outcome.code, static_cast<const char*>(outcome.message));
}

WEFT_COLD inline bool fail_on_headers_alone(const char* format) {
  return fail(ErrorCode::unsupported, format, " need weft::weft, and this program has only the headers");
}

// Runs `body`, and puts `subject` before its error.
inline bool within(std::string_view subject, Callback<void()> body) {
  const Status status = guarded(subject, body);
  status.check();
  return status.ok();
}

class Catalog {
 public:
  std::vector<Entry> entries;  // in the file's order
  std::vector<MetadataEntry> metadata;

  Catalog() = default;
  Catalog(const Catalog&) = delete;
  Catalog& operator=(const Catalog&) = delete;

#ifdef WEFT_PRECOMPILED
  ~Catalog() {
    if (archive_ != nullptr) close_archive(archive_);
  }
#endif

  // `source` must outlive the catalog. This and the functions for each format are in formats.hpp.
  template <class = void>
  bool open(const io::Source& source);

  bool is_checkpoint() const { return is_checkpoint_; }

  // Whether reading the elements can find a fault that opening did not.
  bool may_fail_late() const { return archive_ != nullptr || inputs_[0].size == Input::unknown; }

  // What the entries' offsets count from, or null if that is not in memory.
  const std::byte* memory() const { return archive_ == nullptr && inputs_.size() == 1 ? inputs_[0].memory : nullptr; }

  template <class = void>
  bool verify() const {
    std::vector<std::byte> buffer(static_cast<std::size_t>(smaller(end_, Index{1} << 17)));
    return verify_checksum(inputs_[0], end_, find(checksum_key), buffer);
  }

  // Null if there is none.
  const Entry* find(std::string_view key) const {
    for (std::size_t low = 0, high = by_name_.size(); low < high;) {
      const std::size_t middle = low + (high - low) / 2;
      const int order = key.compare(by_name_[middle]->name);
      if (order == 0) return by_name_[middle];
      order < 0 ? high = middle : low = middle + 1;
    }
    return nullptr;
  }

  void for_each(Callback<void(const Entry&)> action) const {
    for (const Entry& entry : entries) action(entry);
  }

  // Of the elements in row-major order, or in column-major order if the entry says so.
  bool read(const Entry& entry, Index at, Room into) const {
    return strides_.empty() ? read_stored(entry, at, into) : read_pickled(entry, at, into);
  }

  void mark(const Entry& entry) { marks_[static_cast<std::size_t>(entry.number)] = 1; }
  bool is_marked(const Entry& entry) const { return marks_[static_cast<std::size_t>(entry.number)] != 0; }

 private:
  bool read_stored(const Entry& entry, Index at, Room into) const {
#ifdef WEFT_PRECOMPILED
    if (archive_ != nullptr) {
      return accept(read_member(archive_, entry.file, entry.offset + at, into.data(), std::ssize(into)));
    }
#endif
    return inputs_[static_cast<std::size_t>(entry.file)].read(entry.offset + at, into);
  }

  template <class = void>
  bool read_pickled(const Entry& entry, Index at, Room into) const;
  template <class = void>
  bool add_torch(Index members);
  template <class = void>
  bool add_any(const io::Source& source);
  template <class = void>
  bool add_safetensors(const io::Source& source);
  template <class = void>
  bool add_npy(Entry entry, Index size);
  template <class = void>
  bool add_npz(const io::Source& source);
  template <class = void>
  bool add_index(const std::string& path);
  template <class = void>
  bool add_shards(const std::string& index_path);

  template <class = void>
  bool sort() {
    by_name_ = sorted_by_name("tensor ", entries);
    marks_.resize(entries.size());
    for (Index number = 0; Entry & entry : entries) entry.number = number++;
    return !failing();
  }

  InputFile file_;
  std::vector<InputFile> shards_;
  std::vector<Input> inputs_;
  Archive* archive_ = nullptr;
  std::vector<const Entry*> by_name_;
  std::vector<unsigned char> marks_;
  std::vector<Extents> strides_;             // for each entry, in a file of torch.save
  mutable std::vector<std::byte> gathered_;  // the elements of one of those that has gaps or another order
  mutable Index gathered_number_ = -1;
  Index end_ = 0;
  bool is_checkpoint_ = false;
};

#endif

}}  // namespace weft::detail::files::WEFT_CONFIG

#ifndef WEFT_FREESTANDING
#include "weft/io/formats.hpp"
#endif
