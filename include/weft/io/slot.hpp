// The program's side of one tensor in a file, with its types erased, and the moves between the two sides.
#pragma once

#include "weft/io/catalog.hpp"
#include "weft/tensor/erased.hpp"

namespace weft::detail::files { inline namespace WEFT_CONFIG {

struct Slot {
  using Use = Callback<void(std::byte*)>;

  const ElementType* type;
  Layout layout;
  void* data;
  Node* node = nullptr;  // null for a number or an array

  Index bytes() const { return type->bits % 8 == 0 ? layout.count() * type->bytes() : layout.count() * type->bits / 8; }

  // Calls `use(first)` with the elements where the host can reach them. If it `writes`, it must set them all.
  WEFT_NOINLINE void reach([[maybe_unused]] bool writes, Use use) const {
    if (freestanding || node == nullptr || layout.count() == 0) return use(static_cast<std::byte*>(data));
    await_writes(*node->owner);
    const HostMirror mirror(writes ? "load" : "save", *node->device, data,
                            static_cast<std::size_t>(span_of(layout) * type->bytes()));
    // What lies in a view's gaps must go back as it came.
    if (writes && is_dense(layout) ? mirror.data() == nullptr : !mirror.fetch()) return;
    use(static_cast<std::byte*>(mirror.data()));
    if (writes) mirror.store();
  }
};

WEFT_NOINLINE inline Slot row_major_slot(const ElementType* type, const void* data, const Extents& shape) {
  return {type, {shape, dense_strides(shape)}, const_cast<void*>(data)};
}

inline Slot node_slot(const ElementType* type, Node& node) { return {type, node.layout, node.data, &node}; }

inline void swap_axes(Layout& layout, int a, int b) {
  std::swap(layout.extents[a], layout.extents[b]);
  std::swap(layout.strides[a], layout.strides[b]);
}

// Gives the offsets of a layout's elements, row-major.
class Places {
 public:
  explicit Places(const Layout& layout) : layout_(layout), rank_(layout.rank()) {}

  Index next() {
    const Index place = offset_;
    for (int axis = rank_ - 1; axis >= 0; --axis) {
      offset_ += layout_.strides[axis];
      if (++position_[axis] < layout_.extents[axis]) break;
      offset_ -= layout_.strides[axis] * std::exchange(position_[axis], 0);
    }
    return place;
  }

 private:
  const Layout& layout_;
  int rank_;
  Index position_[max_rank]{};
  Index offset_ = 0;
};

// One element, as the low bytes of a word.
inline std::uint64_t get_element(const std::byte* from, Index size) {
  std::uint64_t word = 0;
  switch (size) {
    case 1: return static_cast<std::uint64_t>(*from);
    case 2: WEFT_LIBC(memcpy)(&word, from, 2); return word;
    case 4: WEFT_LIBC(memcpy)(&word, from, 4); return word;
    default: WEFT_LIBC(memcpy)(&word, from, 8); return word;
  }
}

inline void set_element(std::byte* to, Index size, std::uint64_t word) {
  switch (size) {
    case 1: *to = static_cast<std::byte>(word); break;
    case 2: WEFT_LIBC(memcpy)(to, &word, 2); break;
    case 4: WEFT_LIBC(memcpy)(to, &word, 4); break;
    default: WEFT_LIBC(memcpy)(to, &word, 8);
  }
}

// Whether a file's tensor has the shape that is wanted. As in PyTorch, [1] will do for a scalar.
inline bool fills(const Extents& stored, const Extents& wanted) {
  return stored == wanted || (wanted.empty() && stored.size() == 1 && stored[0] == 1);
}

// Integers and bool convert to each other, and anything to floating point.
inline bool converts(const ElementType& from, const ElementType& to) {
  return from.kind != '?' && (to.kind == 'f' || from.kind != 'f');
}

// False for a value that an integer `to` cannot hold. Floating point becomes an integer only as a count, in int64.
inline bool convert_element(const ElementType& from, const ElementType& to, std::uint64_t& word) {
  const bool negative = from.kind == 'i' && word >> (from.bits - 1) != 0;
  if (negative) word |= ~std::uint64_t{0} << (from.bits - 1);
  if (to.kind != 'f' && from.kind != 'f') {
    const int bits = to.kind == 'b' ? 1 : to.kind == 'i' ? to.bits - 1 : to.bits;
    return (!negative || to.kind == 'i') && (bits == 64 || (negative ? ~word : word) >> bits == 0);
  }
  const auto low = static_cast<std::uint16_t>(word);
  double value = 0;
  if (from.kind != 'f') {
    value = negative ? -static_cast<double>(0 - word) : static_cast<double>(word);
  } else if (from.bits == 16) {
    value = from.name[0] == 'b' ? float{std::bit_cast<bfloat16>(low)} : float{std::bit_cast<float16>(low)};
  } else {
    value = from.bits == 32 ? std::bit_cast<float>(static_cast<std::uint32_t>(word)) : std::bit_cast<double>(word);
  }
  if (to.kind != 'f') {
    if (std::bit_cast<std::uint64_t>(value) >= std::bit_cast<std::uint64_t>(0x1p63))
      return false;  // or negative, or NaN
    word = static_cast<std::uint64_t>(value);
  } else if (to.bits == 16) {
    word = to.name[0] == 'b' ? bfloat16(value).bits : float16(value).bits;
  } else {
    word =
        to.bits == 32 ? std::bit_cast<std::uint32_t>(static_cast<float>(value)) : std::bit_cast<std::uint64_t>(value);
  }
  return true;
}

// Writes the elements row-major.
WEFT_NOINLINE inline void put_elements(Output& output, const Slot& slot) {
  slot.reach(false, [&](std::byte* first) {
    if (is_row_major(slot.layout)) return output.put(room_at(first, slot.bytes()));
    const Index size = slot.type->bytes();
    Places places(slot.layout);
    std::byte buffer[buffer_bytes];
    for (Index left = slot.bytes(); left > 0 && !failing(); left -= buffer_bytes) {
      const Index bytes = smaller(left, buffer_bytes);
      for (Index at = 0; at < bytes; at += size) {
        set_element(buffer + at, size, get_element(first + places.next() * size, size));
      }
      output.put(room_at(buffer, bytes));
    }
  });
}

#ifndef WEFT_FREESTANDING
// Calls `action(T{})` if `type` is float or a 16-bit float.
bool with_short_float(const ElementType& type, const auto& action) {
  const DType own = dtype_in_table(type);
  return own == DType::float32    ? action(0.0F)
         : own == DType::bfloat16 ? action(bfloat16{})
                                  : own == DType::float16 && action(float16{});
}

// Reads dense floats, a piece that stays in the cache at a time, to a layout that is row-major or a transposed matrix.
template <class To, class From>
bool read_floats(const Catalog& catalog, const Entry& entry, Index start, const Layout& layout, To* to) {
  const bool is_plain = is_row_major(layout);
  const Index count = layout.count(), width = is_plain ? 1 : layout.extents[1];
  const Index step = smaller(count, is_plain ? 32 * 1024 : 32 * width);
  std::vector<From> stored(static_cast<std::size_t>(step));
  std::vector<float> wide(std::is_same_v<To, From> ? 0 : stored.size());
  std::vector<To> turned(is_plain || std::is_same_v<To, From> ? 0 : stored.size());
  for (Index done = 0; done < count; done += step) {
    const Index size = smaller(step, count - done);
    if (!catalog.read(entry, (start + done) * Index{sizeof(From)}, room_at(stored.data(), size * Index{sizeof(From)})))
      return false;
    To* piece = is_plain ? to + done : turned.data();
    if constexpr (std::is_same_v<To, From>) {
      piece = stored.data();
    } else if constexpr (is_half<To> && is_half<From>) {
      kernels::convert_run(wide.data(), stored.data(), size);
      kernels::convert_run(piece, wide.data(), size);
    } else {
      kernels::convert_run(piece, stored.data(), size);
    }
    for (Index column = 0, rows = size / width; !is_plain && column < width; ++column) {
      To* const line = to + column * layout.strides[1] + done / width;
      for (Index row = 0; row < rows; ++row) line[row] = piece[row * width + column];
    }
  }
  return true;
}
#endif

enum class Transfer { check, compare, write };

// Brings an entry's elements to a slot of its shape, whose elements stand at `first` unless they are only checked.
// The slot may take only some of them, from the element `start` on. False after an error and, in a comparison, where
// they differ.
template <class = void>
WEFT_NOINLINE bool transfer(const Catalog& catalog, const Entry& entry, const Slot& slot, std::byte* first,
                            Transfer way, Index start = 0) {
  Layout layout = slot.layout;
  bool swaps = false;
#ifndef WEFT_FREESTANDING
  swaps = entry.big_endian;
  for (int axis = 0; entry.column_major && axis < layout.rank() / 2; ++axis) {
    swap_axes(layout, axis, layout.rank() - 1 - axis);
  }
#endif
  const ElementType& from = *entry.type;
  const ElementType& to = *slot.type;
  const Index begin = start * from.bytes(), end = begin + layout.count() * from.bytes();
  if (way == Transfer::write && &from == &to && !swaps && is_row_major(layout)) {
    return catalog.read(entry, begin, room_at(first, end - begin));
  }
#ifndef WEFT_FREESTANDING
  if (way == Transfer::write && !swaps && (is_row_major(layout) || (layout.rank() == 2 && layout.strides[0] == 1))) {
    bool is_read = false;
    const auto read = [&]<class To>(To /*element*/) {
      return with_short_float(from, [&]<class From>(From /*stored*/) {
        is_read = read_floats<To, From>(catalog, entry, start, layout, reinterpret_cast<To*>(first));
        return true;
      });
    };
    if (with_short_float(to, read)) return is_read;
  }
#endif
  const bool is_bool = from.kind == 'b';
  const bool may_not_fit = is_bool || (&from != &to && to.kind != 'f');
  const Index from_size = from.bytes();
  const Index to_size = to.bytes();
  Places places(layout);
  std::byte buffer[buffer_bytes];
  for (Index done = begin, bytes = 0; done < end; done += bytes) {
    bytes = smaller(buffer_bytes, end - done);
    if (!catalog.read(entry, done, room_at(buffer, bytes))) return false;
    for (Index at = 0; at < bytes && (way != Transfer::check || may_not_fit); at += from_size) {
      std::uint64_t word = get_element(buffer + at, from_size);
      if (swaps) word = reversed_bytes(word) >> (64 - from.bits);
      if ((is_bool && word > 1) || (&from != &to && !convert_element(from, to, word))) {
        return fail(ErrorCode::bad_format, in_quotes(entry.name), " has a value that is out of range for ",
                    is_bool ? from.name : to.name);
      }
      if (way == Transfer::check) continue;
      std::byte* element = first + places.next() * to_size;
      if (way == Transfer::write) {
        set_element(element, to_size, word);
      } else if ((get_element(element, to_size) ^ word) << (64 - to.bits) != 0) {
        return false;
      }
    }
  }
  return true;
}

WEFT_PRECOMPILE_FILES(bool transfer(const Catalog&, const Entry&, const Slot&, std::byte*, Transfer, Index))

}}  // namespace weft::detail::files::WEFT_CONFIG
