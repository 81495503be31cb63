// Loads a file into a program's state. One walk does all that can fail and changes nothing; only the last writes.
#pragma once

#include "weft/autodiff/no_grad.hpp"
#include "weft/io/keys.hpp"

namespace weft::detail::files { inline namespace WEFT_CONFIG {

class Loading : public Keys {
 public:
  static constexpr bool loads = true;
  static constexpr const char* op = "load";

  Catalog catalog;
  bool strict = true;
  bool converts_tensors = false;
  bool on_copies = false;         // numbers and arrays are written in every walk, since the caller visits copies
  DeviceState* device = nullptr;  // for an unset tensor, in place of the default
#ifndef WEFT_FREESTANDING
  io::LoadReport* report = nullptr;
#endif

  bool is_checking() const { return phase_ == Phase::check; }
  bool is_writing() const { return phase_ == Phase::write && !failing(); }

  // The file's tensor for the current key, or null. It lasts until the next search.
  template <class = void>
  WEFT_NOINLINE const Entry* find() {
    return translate() ? catalog.find(stored) : nullptr;
  }

  // Whether the file has the key, in a form that the slot can take.
  template <class = void>
  WEFT_NOINLINE bool visit(Slot slot) {
    if (!translate()) return false;
    orient(slot.layout);
    const Entry* entry = catalog.find(stored);
    if (entry == nullptr) return !is_batch_count(slot) && note_missing(slot.node);
    if (phase_ == Phase::list_missing || (is_checking() && !check(*entry, slot))) return false;
    if (slot.node == nullptr) {
      return (is_checking() && !on_copies) ||
             transfer(catalog, *entry, slot, static_cast<std::byte*>(slot.data), Transfer::write);
    }
    if (lies_at(*entry, slot)) return true;
    if (is_checking()) return check_node(*entry, slot);
    if (slot.node->owner->storage == Storage::read_only || !begin_write(op, slot.node)) return true;
    slot.reach(true, [&](std::byte* first) { transfer(catalog, *entry, slot, first, Transfer::write); });
    return true;
  }

#ifndef WEFT_FREESTANDING
  // Quantizes the floats of the current key, which the file has, a panel at a time.
  template <class = void>
  WEFT_NOINLINE void visit_quantized(const Node& weight) {
    const Quantized& form = *quantized_of(&weight);
    const Handle blocks = Handle::share(&form.blocks());
    const Entry& entry = *catalog.find(stored);
    Slot whole = row_major_slot(stored_type<float>(), nullptr, weight.layout.extents);
    if (form.is_transposed) whole.layout.strides = {1, form.shape.depth};
    orient(whole.layout);
    whole.node = blocks.get();
    if (phase_ == Phase::list_missing || (is_checking() && !(check(entry, whole) && check_writable(op, *blocks))))
      return;
    if (!converts_tensors)
      return refuse(ErrorCode::bad_format,
                    {" is ", entry.type->name, " in the file, and should be quantized unless convert_dtype is set"});
    const Index rows = form.shape.rows, depth = form.shape.depth;
    const bool is_in_order = is_row_major(whole.layout) && !entry.column_major;
    for (const bool measures : {true, false}) {
      if (measures && (is_checking() || !form.shape.has_columns())) continue;
      for (Index first = 0, step = is_in_order ? form.shape.panel_rows() : rows; first < rows && !failing();
           first += step) {
        const Handle panel = allocate_node(op, weight.device, {smaller(step, rows - first), depth}, {}, sizeof(float));
        if (!panel) return;
        const Slot slot{whole.type, is_in_order ? panel->layout : whole.layout, panel->data, panel.get()};
        bool fits = false;
        slot.reach(true, [&](std::byte* elements) {
          if (!transfer(catalog, entry, slot, elements, Transfer::write, first * depth)) return;
          fits =
              !is_checking() || kernels::can_quantize(reinterpret_cast<const float*>(elements), panel->layout.count());
        });
        if (!fits)
          return refuse(ErrorCode::bad_format, {" has a value that is not finite, or is too large to quantize"});
        if (!is_checking()) form.ops->fill(op, weight, *panel, first, measures);
      }
    }
  }
#endif

  template <class = void>
  WEFT_COLD void visit_nothing() {
    if (translate()) note_missing(nullptr);
  }

  // Elements for a tensor that is unset. They are allocated while checking, and given again while writing.
  template <class = void>
  WEFT_NOINLINE Handle allocate(DeviceState* home, const Extents& extents, const Extents& order, Index element_size) {
    if (phase_ == Phase::write) return next_made_ < made_.size() ? made_[next_made_++] : Handle();
    if (!is_checking() || !made_.make_room(op, home)) return {};
    return made_.push(allocate_node(op, home, extents, order, static_cast<std::size_t>(element_size)));
  }

  // Refuses the current key, whose entry was just found.
  template <class = void>
  WEFT_COLD void refuse(ErrorCode code, std::initializer_list<Piece> cause) {
    if (is_checking() && list(code, "; ")) append(problems_, cause);
  }

  // `claims` tells the keys of the file that must find a place.
  template <class = void>
  WEFT_NOINLINE void run(Callback<void()> walk, Callback<bool(std::string_view)> claims) {
    if (catalog.is_checkpoint() && !catalog.verify()) return;
    const NoGrad pause;
    walk();
    end_list();
    phase_ = Phase::list_missing;
    if (lacks_keys_ && !failing()) walk();
    end_list();
    if (!failing()) list_unexpected(claims);
    if (failing()) return;
    if (code_ != ErrorCode::ok) return static_cast<void>(fail(code_, problems_));
    if (lacks_keys_ && !found_keys_ && !strict) {
      return static_cast<void>(fail(ErrorCode::bad_format, "it has none of the keys that were asked for"));
    }
    phase_ = Phase::write;
    write(walk);
  }

 private:
  enum class Phase { check, list_missing, write };

  static constexpr Index most_listed = 50;

  // Only the medium can fail now, or give other bytes than before.
  WEFT_NOINLINE static void write(Callback<void()> walk) {
    const Status status = guarded({}, walk);
    if (!status.ok()) fail(status.code(), "it is partly loaded, since the second reading failed: ", status.message());
  }

  // Starts an item with the current key. False once enough are listed.
  WEFT_COLD bool list(ErrorCode code, const char* separator, const char* title = "") {
    if (code_ == ErrorCode::ok) code_ = code;
    if (listed_++ >= most_listed) return false;
    if (listed_ == 1) separator = problems_.size() > 0 ? "; " : "";
    append(problems_, {separator, listed_ == 1 ? title : "", in_quotes(stored)});
    return true;
  }

  void end_list() {
    if (listed_ > most_listed) append(problems_, {" and ", listed_ - most_listed, " more"});
    listed_ = 0;
  }

  // Files from before PyTorch 0.4.1 lack a norm's count of batches, and converters store it as any type. As in PyTorch,
  // such a file loads, and where it has no count the layer keeps its own.
  bool is_batch_count(const Slot& slot) const {
    constexpr std::string_view field = ".num_batches_tracked";
    const std::string_view name = key;
    return slot.node != nullptr && slot.layout.rank() == 0 && slot.type == stored_type<std::int64_t>() &&
           !catalog.is_checkpoint() && (name.ends_with(field) || name == std::string_view(field.data() + 1));
  }

  // Whether the slot's elements are the entry's own.
  bool lies_at(const Entry& entry, const Slot& slot) const {
    return catalog.memory() != nullptr && slot.data == catalog.memory() + entry.offset && entry.type == slot.type &&
           is_row_major(slot.layout);
  }

  static std::uint64_t address_of(const Node* node) { return reinterpret_cast<std::uintptr_t>(node); }

  // A tied weight may stand under a later name, so what is missing is listed in a walk of its own.
  bool note_missing(const Node* node) {
    lacks_keys_ = true;
    if (phase_ != Phase::list_missing || (node != nullptr && shared_.find(address_of(node)) >= 0)) return false;
    if (strict) list(ErrorCode::bad_format, ", ", "missing keys: ");
#ifndef WEFT_FREESTANDING
    if (report != nullptr) report->missing_keys.push_back(stored);
#endif
    return false;
  }

  WEFT_NOINLINE void list_unexpected(Callback<bool(std::string_view)> claims) {
    catalog.for_each([&](const Entry& entry) {
      if (catalog.is_marked(entry) || std::string_view(entry.name) == checksum_key || !claims(entry.name)) return;
      stored = entry.name;
      if (strict) list(ErrorCode::bad_format, ", ", "unexpected keys: ");
#ifndef WEFT_FREESTANDING
      if (report != nullptr) report->unexpected_keys.push_back(stored);
#endif
    });
    end_list();
  }

  WEFT_NOINLINE bool check(const Entry& entry, const Slot& slot) {
    catalog.mark(entry);
    found_keys_ = true;
    const ElementType& from = *entry.type;
    const ElementType& to = *slot.type;
    if (from.kind == '?') {
      refuse(ErrorCode::unsupported, {" is of type ", from.name, " in the file, which no tensor can hold"});
      return false;
    }
    if (slot.node != nullptr && !check_tie(entry, *slot.node)) return false;
    if (!fills(entry.shape, slot.layout.extents)) {
      refuse(ErrorCode::shape_mismatch, {" is ", entry.shape, " in the file, and should be ", slot.layout.extents});
      return false;
    }
    // The width of an integer depends on the processor, so only a tensor's type is held to.
    const bool same_family = slot.node == nullptr && (from.kind == 'f') == (to.kind == 'f');
    if (&from != &to && !(converts(from, to) && (converts_tensors || same_family)) && !is_batch_count(slot)) {
      refuse(ErrorCode::bad_format, {" is ", from.name, " in the file, and should be ", to.name,
                                     converts(from, to) && rules ? " unless convert_dtype is set" : ""});
      return false;
    }
    const bool may_not_fit = from.kind == 'b' || (&from != &to && to.kind != 'f');
    const bool unread = catalog.may_fail_late() && !catalog.is_checkpoint();
    return !(may_not_fit || unread) || transfer(catalog, entry, slot, nullptr, Transfer::check);
  }

  WEFT_NOINLINE bool check_node(const Entry& entry, const Slot& slot) {
    if (slot.node->owner->storage != Storage::read_only) return check_writable(op, *slot.node);
    bool same = false;
    slot.reach(false, [&](std::byte* first) { same = transfer(catalog, entry, slot, first, Transfer::compare); });
    if (!same) refuse(ErrorCode::invalid_argument, {" wraps const memory, and has other values in the file"});
    return same;
  }

  // Remembers where a tensor that may be tied was found. If it was found before, the values must agree.
  WEFT_NOINLINE bool check_tie(const Entry& entry, const Node& node) {
    if (node.references.get() == 1) return true;
    const Index before = shared_.find(address_of(&node));
    if (before < 0) {
      if (!shared_.make_room(op, node.device) || !sources_.make_room(op, node.device)) return false;
      shared_.add(address_of(&node));
      sources_.push({entry.type, freestanding ? entry.offset : entry.number, entry.bytes, transposed});
      return true;
    }
    const TieSource& first = sources_[before];
    if (first.type != entry.type || first.bytes != entry.bytes || first.transposed != transposed) return true;
    if (have_same_bytes(first.place, entry)) return true;
    refuse(ErrorCode::bad_format, {" is tied to another key, whose values differ in the file"});
    return false;
  }

  WEFT_NOINLINE bool have_same_bytes(Index place, const Entry& entry) const {
#ifdef WEFT_FREESTANDING
    const Entry& other = entry;
    const Index shift = place - entry.offset;
#else
    const Entry& other = catalog.entries[static_cast<std::size_t>(place)];
    const Index shift = 0;
    if (other.column_major != entry.column_major || other.big_endian != entry.big_endian) return true;
#endif
    // One after the other, since an archive's members are slow to read in turns.
    const auto checksum_of = [&](const Entry& each, Index start) {
      Crc32<> checksum;
      std::byte buffer[buffer_bytes];
      for (Index left = each.bytes; left > 0 && !failing(); left -= buffer_bytes) {
        const Room piece = room_at(buffer, smaller(left, buffer_bytes));
        if (catalog.read(each, start + each.bytes - left, piece)) checksum.add(piece);
      }
      return checksum.value;
    };
    return checksum_of(other, shift) == checksum_of(entry, 0);
  }

  struct TieSource {
    const ElementType* type;
    Index place;  // the entry's number or, where entries are not kept, its offset
    Index bytes;
    bool transposed;
  };

  Phase phase_ = Phase::check;
  bool lacks_keys_ = false;
  bool found_keys_ = false;
  ErrorCode code_ = ErrorCode::ok;
  Text problems_;
  Index listed_ = 0;
  KeyIndex shared_;
  List<TieSource> sources_;
  List<Handle> made_;
  Index next_made_ = 0;
};

WEFT_PRECOMPILE_FILES(const Entry* Loading::find())
WEFT_PRECOMPILE_FILES(bool Loading::visit(Slot))
WEFT_PRECOMPILE_FILES(void Loading::visit_quantized(const Node&))
WEFT_PRECOMPILE_FILES(void Loading::visit_nothing())
WEFT_PRECOMPILE_FILES(Handle Loading::allocate(DeviceState*, const Extents&, const Extents&, Index))
WEFT_PRECOMPILE_FILES(void Loading::refuse(ErrorCode, std::initializer_list<Piece>))

}}  // namespace weft::detail::files::WEFT_CONFIG
