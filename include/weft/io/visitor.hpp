// Takes any part of a program's state apart into named tensors, for a pass that saves or one that loads.
#pragma once

#include "weft/io/loading.hpp"
#include "weft/io/optimizer_state.hpp"
#include "weft/io/saving.hpp"
#include "weft/tensor/any_tensor.hpp"

namespace weft::detail::files { inline namespace WEFT_CONFIG {

template <class X>
struct Named {
  std::string_view name;
  X& part;
};

template <class X>
inline constexpr bool is_named = false;
template <class X>
inline constexpr bool is_named<Named<X>> = true;

template <class Model>
struct Trainable {
  static constexpr const char* part_name = "model";
  const Model& model;
  bool with_frozen = false;
};

template <class X>
inline constexpr bool is_trainable_part = false;

template <class Model>
inline constexpr bool is_trainable_part<Trainable<Model>> = true;

template <class X>
concept HasName = requires(X& item) {
  std::string_view(item.first);
  item.second;
};

// A number has the same type in a file whatever the width of size_t or long.
template <class T>
constexpr auto widened() {
  if constexpr (std::is_enum_v<T>) {
    return std::int64_t{};
  } else if constexpr (is_floating<T> || std::is_same_v<T, bool>) {
    return T{};
  } else {
    return std::conditional_t<stored_type<T>()->kind == 'i', std::int64_t, std::uint64_t>{};
  }
}

// What `visit_state` is given.
template <class Pass>
class StateVisitor {
 public:
  explicit StateVisitor(Pass& pass) : weft_pass(pass) {}

  /// Saves or loads one field.
  template <class X>
  void operator()(std::string_view name, X&& field) {
    const KeyScope scope(weft_pass.key, name);
    weft_visit(field);
  }

  /// As above, for a number. A load is refused unless `accepts(saved value)`.
  template <IsScalar T, class Predicate>
  void operator()(std::string_view name, T& field, Predicate accepts) {
    const KeyScope scope(weft_pass.key, name);
    number(field, accepts);
  }

  /// Saves a number. A load is refused unless the file has the same.
  template <IsScalar T>
  void expect(std::string_view name, T value) {
    const KeyScope scope(weft_pass.key, name);
    const auto own = widen(value);
    auto saved = own;
    if (!exchange(stored_type<decltype(saved)>(), &saved, {}) || saved == own) return;
    if constexpr (Pass::loads) {
      weft_pass.refuse(ErrorCode::invalid_argument,
                       {" is ", printable(saved), " in the file, and ", printable(own), " here"});
    }
  }

  /// As above, for a word, of which the first 64 bytes count.
  void expect(std::string_view name, std::string_view word) {
    const KeyScope scope(weft_pass.key, name);
    char saved[64];
    word = {word.data(), smaller(word.size(), sizeof saved)};
    std::size_t size = word.size();
    copy_bytes(saved, word.data(), size);
    if constexpr (Pass::loads) {
      const Entry* entry = weft_pass.find();
      if (entry != nullptr) size = smaller(static_cast<std::size_t>(entry->bytes), sizeof saved);
    }
    if (!exchange(stored_type<char>(), saved, size) || word == std::string_view(saved, size)) return;
    if constexpr (Pass::loads) {
      weft_pass.refuse(ErrorCode::invalid_argument,
                       {" is ", in_quotes({saved, size}), " in the file, and ", in_quotes(word), " here"});
    }
  }

  /// Whether the fields that this call of `visit_state` has visited now have their values from a file.
  bool loaded() const {
    if constexpr (Pass::loads) return weft_pass.is_writing();
    return false;
  }

  // Saving changes nothing, so it may walk a const part as if it were not.
  template <class Given>
  void weft_visit(Given& given) {
    using X = std::remove_const_t<Given>;
    static_assert(!Pass::loads || !std::is_const_v<Given> || !IsScalar<X>, "a const number cannot be loaded");
    auto& x = const_cast<std::conditional_t<Pass::loads, Given, X>&>(given);
    if constexpr (is_named<X>) {
      (*this)(x.name, x.part);
    } else if constexpr (requires { x.visit_state(*this); }) {
      x.visit_state(*this);
    } else if constexpr (IsTensor<X>) {
      tensor(x);
    } else if constexpr (is_any_tensor<X>) {
      any_tensor(x);
    } else if constexpr (IsBuilt<X>) {
      visit_modules(ModuleVisitor{{"visit_state"}, *this, true}, nullptr, given);
    } else if constexpr (is_trainable_part<X>) {
      visit_modules(ModuleVisitor{{"visit_state"}, *this, x.with_frozen}, nullptr, x.model);
    } else if constexpr (IsOptimizer<X>) {
      OptimizerState::visit(*this, x);
    } else if constexpr (IsSchedule<X>) {
      visit_schedule(*this, x);
    } else if constexpr (Device<X>) {
      random_stream(x);
    } else if constexpr (IsScalar<X>) {
      number(x, [](const X&) { return true; });
    } else if constexpr (IsArray<X>) {
      array(x);
    } else if constexpr (IsTuple<X>) {
      [&]<std::size_t... I>(std::index_sequence<I...>) {
        (item(I, get<I>(x)), ...);
      }(std::make_index_sequence<std::tuple_size<X>::value>{});
    } else if constexpr (IsRange<X>) {
      for (std::size_t at = 0; auto& each : x) item(at++, each);
    } else {
      static_assert(is_named<X>,
                    "this type cannot be saved or loaded: give it a member visit_state, and do not "
                    "make it const to load it");
    }
  }

  // New elements with the values of the current key. Null until the walk that writes.
  Handle weft_load_new(const ElementType* type, DeviceState* home, const Extents& extents, const Extents& order) {
    Handle node = weft_pass.allocate(home, extents, order, type->bytes());
    return node && weft_pass.visit(node_slot(type, *node)) && loaded() ? node : Handle();
  }

  Pass& weft_pass;

 private:
  struct ModuleVisitor : Visitor {
    StateVisitor& visit;
    bool with_frozen;

    template <Role Kind, class X>
    void tensor(const Path* path, const X& x) const {
      visit.field(path, stored_type<ElementOf<X>>(), handle_of(x), with_frozen || Kind != Role::parameter);
    }
  };

  WEFT_NOINLINE void field(const Path* path, const ElementType* type, const Handle& node, bool even_frozen) {
    const KeyScope scope(weft_pass.key, std::string_view(""));
    append_path(weft_pass.key, path);
    fixed_tensor(type, node, even_frozen || !node || !node->frozen);
  }

  // One that is not needed is not saved, and is loaded if the file has it.
  WEFT_NOINLINE void fixed_tensor(const ElementType* type, const Handle& node, bool is_needed = true) {
    if (const Quantized* quantized = quantized_of(node.get())) {
      if constexpr (Pass::loads && !freestanding) {
        if (weft_pass.find() != nullptr) return weft_pass.visit_quantized(*node);
      }
      const KeyScope scope(weft_pass.key, blocks_segment(quantized->shape));
      fixed_tensor(stored_type<std::int32_t>(), Handle::share(&quantized->blocks()), is_needed);
    } else if (node) {
      if constexpr (Pass::loads) is_needed = is_needed || weft_pass.find() != nullptr;
      if (is_needed) weft_pass.visit(node_slot(type, *node));
    } else if (!node.is_absent() && weft_pass.translate()) {
      fail(ErrorCode::invalid_argument, "the tensor ", in_quotes(weft_pass.key), " holds nothing");
    }
  }

  template <class X>
  void tensor(X& x) {
    if constexpr (Pass::loads && !std::is_const_v<X>) {
      if (!x.valid() && !handle_of(x).is_absent()) return unset_tensor(x);
    }
    fixed_tensor(stored_type<ElementOf<X>>(), handle_of(x));
  }

  template <class S, class T, class D>
  void unset_tensor(Tensor<S, T, D>& x) {
    const Entry* entry = weft_pass.find();
    if (entry == nullptr) return weft_pass.visit_nothing();
    Layout layout{entry->shape, entry->shape};
    weft_pass.orient(layout);
    if (std::is_same_v<S, Shape<>> && fills(layout.extents, {})) layout = {};
    if (!std::is_same_v<S, AnyShape> && same_shape_rule(layout.extents, extents_of<S>).problem != nullptr) {
      weft_pass.catalog.mark(*entry);
      return weft_pass.refuse(ErrorCode::shape_mismatch,
                              {" is ", layout.extents, " in the file, and should be ", extents_of<S>});
    }
    if (Handle node = weft_load_new(stored_type<T>(), home_on<D>().get(), layout.extents, {}))
      handle_of(x) = std::move(node);
  }

  // One that is unset takes the file's element type and shape.
  template <class X>
  void any_tensor(X& x) {
    auto& [node, type] = Access::state(x);
    if constexpr (Pass::loads && !std::is_const_v<X>) {
      if (!node) {
        const Entry* entry = weft_pass.find();
        if (entry == nullptr) return weft_pass.visit_nothing();
        const ElementType* stored = entry->type->kind != '?' ? entry->type : stored_type<std::uint8_t>();
        Layout layout{entry->shape, entry->shape};
        weft_pass.orient(layout);
        Handle made = weft_load_new(stored, home_on<typename X::device_type>().get(), layout.extents, {});
        if (made) Access::state(x) = {WatchedHandle(std::move(made)), dtype_in_table(*stored)};
        return;
      }
    }
    fixed_tensor(node ? &element_type(type) : nullptr, node);
  }

  // For a tensor that is unset.
  template <class D>
  DeviceRef home_on() const {
    if (weft_pass.device != nullptr) return DeviceRef(weft_pass.device);
    if constexpr (std::is_same_v<D, decltype(default_device())>) {
      return DeviceRef(state_of(default_device()));
    } else {
      return DeviceRef(state_of(D()));
    }
  }

  template <Device D>
  void random_stream(const D& device) {
    if (state_of(device) == nullptr) return static_cast<void>(fail_to_allocate("checkpoint", nullptr, 0));
    DeviceState& state = *state_of(device);
    RandomStream stream = read_stream(state);
    (*this)("seed", stream.seed);
    (*this)("draws", stream.draws);
    if (loaded()) write_stream(state, stream);
  }

  // Saves these numbers, or loads them in every walk. Whether they were loaded.
  WEFT_NOINLINE bool exchange(const ElementType* type, void* copy, const Extents& shape) {
    const Slot slot = row_major_slot(type, copy, shape);
    if constexpr (Pass::loads) {
      const bool before = std::exchange(weft_pass.on_copies, true);
      const bool found = weft_pass.visit(slot);
      weft_pass.on_copies = before;
      return found;
    } else {
      weft_pass.visit(slot);
      return false;
    }
  }

  template <class T>
  static auto widen(T value) {
    if constexpr (std::is_same_v<T, char>) {
      return std::uint64_t{static_cast<unsigned char>(value)};
    } else {
      return static_cast<decltype(widened<T>())>(value);
    }
  }

  template <class T>
  static auto printable(T value) {
    return static_cast<Wide<T>>(value);
  }

  template <class T, class Predicate>
  void number(T& value, [[maybe_unused]] Predicate accepts) {
    auto saved = widen(value);
    if (!exchange(stored_type<decltype(saved)>(), &saved, {})) return;
    if constexpr (Pass::loads) {
      const auto narrow = static_cast<T>(saved);
      if (weft_pass.is_checking() && ((!is_floating<T> && widen(narrow) != saved) || !accepts(narrow))) {
        weft_pass.refuse(ErrorCode::out_of_range,
                         {" is ", printable(saved), " in the file, which is out of range here"});
      } else if (loaded() || weft_pass.on_copies) {
        value = narrow;
      }
    }
  }

  template <class X>
  void array(X& x) {
    using Element = std::remove_reference_t<decltype(*std::data(x))>;
    static_assert(!Pass::loads || !std::is_const_v<Element>, "const memory cannot be loaded");
    std::size_t size = std::size(x);
    if constexpr (Pass::loads && requires { x.reserve(size); }) {
      if (const Entry* entry = weft_pass.find(); entry != nullptr && entry->shape.size() == 1) {
        size = static_cast<std::size_t>(entry->shape[0]);
        loaded() || weft_pass.on_copies ? x.resize(size) : x.reserve(size);
      }
    }
    weft_pass.visit(row_major_slot(stored_type<std::remove_const_t<Element>>(), std::data(x), size));
  }

  template <class X>
  void item(std::size_t at, X& x) {
    if constexpr (is_named<std::remove_const_t<X>>) {
      weft_visit(x);
    } else if constexpr (HasName<X>) {
      (*this)(x.first, x.second);
    } else {
      const KeyScope scope(weft_pass.key, at);
      weft_visit(x);
    }
  }
};

}}  // namespace weft::detail::files::WEFT_CONFIG

namespace weft::io { inline namespace WEFT_CONFIG {

/// Gives a part of a checkpoint, or a tensor, its name in the file. It refers to both, so use it as an argument.
template <class X>
detail::files::Named<std::remove_reference_t<X>> named(std::string_view name, X&& part) {
  return {name, part};
}

/// A model without its frozen parameters, for `save`, `load` or a checkpoint: `save("adapters", trainable(model))`.
/// Its buffers are included. Loading takes a frozen parameter too, where the file has it.
template <detail::IsBuilt Model>
detail::files::Trainable<Model> trainable(const Model& model) {
  return {model};
}

}}  // namespace weft::io::WEFT_CONFIG
