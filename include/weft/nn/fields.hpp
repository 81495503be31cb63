// The kinds of field that a module's description can have, and what each becomes when it is built.
#pragma once

#include <array>
#include <optional>

#include "weft/nn/hidden.hpp"
#include "weft/nn/init.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// Out of line, since each layer of each size would otherwise have its own code for these copies.
struct ShapelessDescription {
  Extents extents;
  nn::Initializer initializer;
  bool present;

  WEFT_NOINLINE ShapelessDescription(const Extents& size, const nn::Initializer& first_values, bool is_present)
      : extents(size), initializer(first_values), present(is_present) {}
};

template <class S>
struct TensorDescription : ShapelessDescription {
  using WeftTensor = void;

  /// The extents are those of S, which has no dyn.
  TensorDescription(const nn::Initializer& first_values = {}, bool is_present = true)
      : ShapelessDescription(extents_of<S>, first_values, is_present) {
    static_assert(is_static<S>,
                  "a Param or Buffer whose shape is not static needs its extents: {{out, in}, initializer}");
  }

  /// One that is not present builds into an absent tensor, which visitors skip and ops take as "no bias".
  TensorDescription(const Extents& size, const nn::Initializer& first_values, bool is_present = true)
      : ShapelessDescription(size, first_values, is_present) {}
};

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft::nn { inline namespace WEFT_CONFIG {

/// As the element type of a Param or a Buffer: the model's, but float in place of a 16-bit float.
struct AtLeastFloat {};

/// Describes a trainable tensor: `Param<Shape<8>> gain{init::ones()}`, or
/// `Param<Shape<dyn>> bias{{n}, init::zeros(), has_bias}`. T pins its element type, whatever the model is built as.
template <class S = AnyShape, class T = void>
struct Param : detail::TensorDescription<S> {
  static_assert(std::is_void_v<T> || detail::is_floating<T> || std::is_same_v<T, AtLeastFloat>,
                "Param: only floating-point tensors can be trained: use a Buffer");
  using detail::TensorDescription<S>::TensorDescription;
};

/// Describes a tensor that is part of the model's state, and is not trained. T pins its element type. If that
/// is const, `io::wrap_model` leaves the tensor in its file.
template <class S = AnyShape, class T = void>
struct Buffer : detail::TensorDescription<S> {
  using detail::TensorDescription<S>::TensorDescription;
};

}}  // namespace weft::nn::WEFT_CONFIG

namespace weft::detail { inline namespace WEFT_CONFIG {

// A field's kind, by the type F that the description gives it:
//   `Built<T, D>` is its type in the built twin;
//   `make<T, D>(source, maker)` builds it from the description's field, or from another twin's;
//   `visit(visitor, path, fields...)` walks the built fields of one or more twins in step.
// This primary is a plain value, which is copied.
template <class F>
struct Field {
  static_assert(!IsTensor<F>, "WEFT_MODULE: a field cannot be a Tensor: describe it with nn::Param or nn::Buffer");
  static constexpr bool is_plain = true;

  template <class T, class D>
  using Built = F;

  template <class T, class D>
  static const F& make(const F& source, auto& /*maker*/) {
    // Here, and not above, since a struct inside the description cannot be examined until that is complete.
    static_assert(!hides_description<F>(),
                  "WEFT_MODULE: this field hides a module, a Param or a Buffer, which would not be built: give its "
                  "struct a WEFT_MODULE, or use an array, std::vector, std::optional, std::variant, or a map whose "
                  "keys are strings, integers or enums");
    return source;
  }

  static void visit(auto& /*visitor*/, const Path* /*path*/, auto&... /*fields*/) {}
};

template <IsBuilt F>
struct Field<F> : Field<typename F::WeftDescription> {
  static_assert(!IsBuilt<F>, "this model is already built: a field, like what build takes, is a description");

  template <class T, class D>
  static typename Field::template Built<T, D> make(const F& source, auto& maker);  // keeps that the only error
};

template <class F>
using FieldOf = Field<std::remove_cv_t<F>>;

// Self, once the other type is known.
template <class Self, class Other>
using Later = std::conditional_t<std::is_void_v<Other>, void, Self>;

template <class S, class Pinned, Role Kind>
struct TensorField {
  static constexpr bool is_plain = false;

  template <class T>
  using Element = std::conditional_t<std::is_void_v<Pinned>, T,
                                     std::conditional_t<std::is_same_v<Pinned, nn::AtLeastFloat>, Wide<T>, Pinned>>;

  template <class T, class D>
  using Built = Tensor<S, Element<T>, D>;

  template <class T, class D>
  static Built<T, D> make(const auto& source, auto& maker) {
    return from_handle<Element<T>, D, S>(maker.template tensor<Element<T>>(source, Kind));
  }

  static void visit(auto& visitor, const Path* path, auto&... tensors) {
    visitor.template tensor<Kind>(path, tensors...);
  }
};

template <class S, class Pinned>
struct Field<nn::Param<S, Pinned>> : TensorField<S, Pinned, Role::parameter> {};

template <class S, class Pinned>
struct Field<nn::Buffer<S, Pinned>> : TensorField<S, std::remove_const_t<Pinned>, Role::buffer> {};

template <IsDescription F>
struct Field<F> {
  static constexpr bool is_plain = false;

  // F may have inherited its WEFT_MODULE, and the twin must still run F's own `forward` and `initialize`.
  template <class T, class D>
  using Built = typename F::template WeftBuilt<F, T, D>;

  template <class T, class D>
  static Built<T, D> make(const auto& source, auto& maker) {
    Built<T, D> module = F::template weft_make<F, T, D>(source, maker);
    maker.finish(source, module);
    return module;
  }

  // The twin has reported a field that is not there, and this keeps that the only error.
  template <class T, class D>
    requires(!F::template weft_has_fields<T>)
  static Built<T, D> make(const auto& source, auto& maker);

  static void visit(auto& visitor, const Path* path, auto&... modules) {
    // A container's items are named by their numbers alone, as in PyTorch.
    constexpr bool nameless = requires { F::weft_nameless; };
    const auto field = [&]<class Described>(Field<Described>* /*kind*/, const char* name, auto&... fields) {
      const Path child{path, name, 0};
      Field<Described>::visit(visitor, nameless ? path : &child, fields...);
    };
    if constexpr (F::template weft_has_fields<F>) F::weft_fields(field, modules...);
    visitor.module(path, modules...);
  }
};

WEFT_COLD inline bool fail_on_structure(const char* op, const Path* path) {
  return fail(ErrorCode::shape_mismatch, op, ": the two models differ at \"", key_of(path), "\"");
}

template <class Item>
struct SequenceField {
  static constexpr bool is_plain = false;

  static void visit(auto& visitor, const Path* path, auto& first, auto&... others) {
    if (((others.size() != first.size()) || ...)) return static_cast<void>(fail_on_structure(visitor.op, path));
    for (std::size_t i = 0; i < first.size(); ++i) {
      const Path child{path, nullptr, static_cast<Index>(i)};
      FieldOf<Item>::visit(visitor, &child, first[i], others[i]...);
    }
  }
};

template <class Item, std::size_t N>
struct ArrayField : SequenceField<Item> {
  template <class T, class D>
  using Built = std::array<std::remove_cv_t<typename FieldOf<Item>::template Built<T, D>>, N>;

  template <class T, class D>
  static Built<T, D> make(const auto& source, auto& maker) {
    const auto each = [&]<std::size_t... I>(std::index_sequence<I...>) {
      return Built<T, D>{FieldOf<Item>::template make<T, D>(source[I], maker)...};
    };
    return each(std::make_index_sequence<N>{});
  }
};

template <class Item, std::size_t N>
struct Field<Item[N]> : ArrayField<Item, N> {};

template <class Item, std::size_t N>
  requires(!Field<Item>::is_plain)
struct Field<std::array<Item, N>> : ArrayField<Item, N> {};

#ifndef WEFT_FREESTANDING
template <class Item>
  requires(!Field<Item>::is_plain)
struct Field<std::vector<Item>> : SequenceField<Item> {
  template <class T, class D>
  using Built = std::vector<typename Field<Item>::template Built<T, D>>;

  template <class T, class D>
  static Built<T, D> make(const auto& source, auto& maker) {
    Built<T, D> items;
    items.reserve(source.size());
    for (const auto& item : source) items.push_back(Field<Item>::template make<T, D>(item, maker));
    return items;
  }
};
#endif

template <class Item>
  requires(!Field<Item>::is_plain)
struct Field<std::optional<Item>> {
  static constexpr bool is_plain = false;

  template <class T, class D>
  using Built = std::optional<typename Field<Item>::template Built<T, D>>;

  template <class T, class D>
  static Built<T, D> make(const auto& source, auto& maker) {
    return source ? Built<T, D>(Field<Item>::template make<T, D>(*source, maker)) : std::nullopt;
  }

  static void visit(auto& visitor, const Path* path, auto& first, auto&... others) {
    if (((others.has_value() != first.has_value()) || ...))
      return static_cast<void>(fail_on_structure(visitor.op, path));
    if (first) Field<Item>::visit(visitor, path, *first, *others...);
  }
};

// A tensor or a built model in a map or a variant of plain values is copied with it.
template <class Item>
concept IsDescribed = !IsTensor<Item> && !IsBuilt<Item> && !FieldOf<Item>::is_plain;

// The same kind of map, with the same order or hash, of other items.
template <class F, class Item>
struct MapOf;

template <template <class...> class Map, class Key, class... Rest, class Item>
  requires requires { typename Map<Key, Rest...>::key_compare; }
struct MapOf<Map<Key, Rest...>, Item> {
  using Type = Map<Key, Item, typename Map<Key, Rest...>::key_compare>;
};

template <template <class...> class Map, class Key, class... Rest, class Item>
  requires requires { typename Map<Key, Rest...>::hasher; }
struct MapOf<Map<Key, Rest...>, Item> {
  using Type = Map<Key, Item, typename Map<Key, Rest...>::hasher, typename Map<Key, Rest...>::key_equal>;
};

// An entry's key is a part of its tensors' keys, as in PyTorch's ModuleDict.
template <HasNamedEntries F>
  requires(!IsDescription<F> && IsDescribed<typename F::mapped_type> && requires { typename MapOf<F, int>::Type; })
struct Field<F> {
  using Item = FieldOf<typename F::mapped_type>;
  static constexpr bool is_plain = false;

  template <class T, class D>
  using Built = typename MapOf<F, typename Item::template Built<T, D>>::Type;

  template <class T, class D>
  static Built<T, D> make(const auto& source, auto& maker) {
    Built<T, D> items = empty_like<Built<T, D>>(source);
    for_each_entry(source, nullptr, [&](const Path* entry, const auto& key, const auto& item) {
      check_name("build", entry);
      items.emplace(key, Item::template make<T, D>(item, maker));
    });
    return items;
  }

  static void visit(auto& visitor, const Path* path, auto& first, auto&... others) {
    if (((others.size() != first.size()) || ...)) return static_cast<void>(fail_on_structure(visitor.op, path));
    for_each_entry(first, path, [&](const Path* entry, [[maybe_unused]] const auto& key, auto& item) {
      if (((others.find(key) == others.end()) || ...)) return static_cast<void>(fail_on_structure(visitor.op, entry));
      if (check_name(visitor.op, entry)) Item::visit(visitor, entry, item, others.at(key)...);
    });
  }

 private:
  template <class Map>
  static Map empty_like(const auto& source) {
    if constexpr (requires { source.key_comp(); }) {
      return Map(source.key_comp());
    } else {
      return Map(source.size(), source.hash_function(), source.key_eq());
    }
  }

  // With a dot in a name, two tensors could share a key in a file.
  static bool check_name(const char* op, const Path* entry) {
    return std::string_view(entry->name).find('.') == std::string_view::npos ||
           fail(ErrorCode::invalid_argument, op, ": the map's key \"", entry->name,
                "\" has a dot: use a name with none");
  }
};

// As with an optional, the alternative that it holds takes the variant's own key.
template <template <class...> class Variant, class... Items>
  requires(IsVariant<Variant<Items...>> && (IsDescribed<Items> || ...))
struct Field<Variant<Items...>> {
  static constexpr bool is_plain = false;

  template <class T, class D>
  using Built = Variant<typename FieldOf<Items>::template Built<T, D>...>;

  template <class T, class D, std::size_t At = 0>
  static Built<T, D> make(const auto& source, auto& maker) {
    if constexpr (At + 1 < sizeof...(Items)) {
      if (source.index() != At) return make<T, D, At + 1>(source, maker);
    }
    return Built<T, D>(std::in_place_index<At>, ItemAt<At>::template make<T, D>(get<At>(source), maker));
  }

  static void visit(auto& visitor, const Path* path, auto& first, auto&... others) {
    if (((others.index() != first.index()) || ...)) return static_cast<void>(fail_on_structure(visitor.op, path));
    Alternatives<Variant<Items...>>::choose(first.index(), [&](auto number) {
      constexpr std::size_t at = decltype(number)::value;
      ItemAt<at>::visit(visitor, path, get<at>(first), get<at>(others)...);
    });
  }

 private:
  template <std::size_t At>
  using ItemAt = FieldOf<std::remove_reference_t<decltype(get<At>(std::declval<Variant<Items...>&>()))>>;
};

// A tuple that is quick to compile: an aggregate with a base for each item.
template <std::size_t I, class Item>
struct Cell {
  Item item;
};

template <class Numbers, class... Items>
struct Cells;

template <std::size_t... I, class... Items>
struct Cells<std::index_sequence<I...>, Items...> : Cell<I, Items>... {};

template <class... Items>
using Row = Cells<std::index_sequence_for<Items...>, Items...>;

template <std::size_t I, class Item>
Item& item_at(Cell<I, Item>& cell) {
  return cell.item;
}

template <std::size_t I, class Item>
const Item& item_at(const Cell<I, Item>& cell) {
  return cell.item;
}

template <std::size_t... I, class... Items>
struct Field<Cells<std::index_sequence<I...>, Items...>> {
  static constexpr bool is_plain = false;

  template <class T, class D>
  using Built = Row<typename Field<Items>::template Built<T, D>...>;

  template <class T, class D>
  static Built<T, D> make([[maybe_unused]] const auto& source, [[maybe_unused]] auto& maker) {
    return {{Field<Items>::template make<T, D>(item_at<I>(source), maker)}...};
  }

  static void visit([[maybe_unused]] auto& visitor, [[maybe_unused]] const Path* path, [[maybe_unused]] auto&... rows) {
    (visit_item<I, Items>(visitor, path, rows...), ...);
  }

  template <std::size_t At, class Item>
  static void visit_item(auto& visitor, const Path* path, auto&... rows) {
    const Path child{path, nullptr, At};
    Field<Item>::visit(visitor, &child, item_at<At>(rows)...);
  }
};

}}  // namespace weft::detail::WEFT_CONFIG
