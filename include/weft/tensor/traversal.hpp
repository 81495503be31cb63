// Walks the tensors of whatever holds some: a tensor, a built module, or a container, map, tuple or variant of them.
#pragma once

#include "weft/tensor/erased.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// A field's place in a model, as a chain of segments on the stack.
struct Path {
  const Path* parent;
  const char* name;  // null for an index
  Index index;
};

// PyTorch's key: "blocks.0.weight".
WEFT_NOINLINE inline void append_path(Text& text, const Path* path) {
  if (path == nullptr) return;
  append_path(text, path->parent);
  append(text, {path->parent != nullptr ? "." : "", path->name != nullptr ? Piece(path->name) : Piece(path->index)});
}

inline Text key_of(const Path* path) {
  Text text;
  append_path(text, path);
  return text;
}

enum class Role { parameter, buffer, bare };

struct GradientRules;

// How to train a parameter whose element type is not W, the one that its model's updates are computed in: a 16-bit
// parameter, or one that pins its type. A handle that comes back is invalid after an error.
struct Precision {
  DType type;
  Index bytes;
  Handle (*to_working)(const Handle& own);
  Handle (*from_working)(const Handle& working);
  const GradientRules& (*rules)();

  // An optimizer's step starts from the one, and ends with the other. Only 16 bits have a `master`. It counts where it
  // still rounds to the parameter, and not where something else has written that.
  Handle (*start)(const char* op, const Handle& master, const Handle& own);
  void (*finish)(const char* op, const Handle& master, const Node& own, const Node& working);
};

// ops/precision.hpp has this.
template <class T, class W, class D>
const Precision& precision_between();

// Null where there is nothing to convert.
template <class T, class W, class D>
const Precision* precision_of() {
  if constexpr (is_floating<T> && !std::is_same_v<T, W>) {
    return &precision_between<T, W, D>();
  } else {
    return nullptr;
  }
}

// A built module has a member `weft_visit(path, visitor)` that calls this for each tensor that is not absent.
// Its type depends on nothing, so a model's walk is compiled once however many things use it.
class NodeVisitor {
 public:
  template <class Body>
    requires(!std::is_same_v<Body, NodeVisitor>)
  NodeVisitor(const Body& body) : body_(&body) {
    call_ = [](const void* state, const Path* path, Role role, const Handle& node,
               [[maybe_unused]] const Precision* precision) {
      if constexpr (std::is_invocable_v<const Body&, const Path*, Role, const Handle&>) {
        (*static_cast<const Body*>(state))(path, role, node);
      } else {
        (*static_cast<const Body*>(state))(path, role, node, precision);
      }
    };
  }

  void operator()(const Path* path, Role role, const Handle& node, const Precision* precision) const {
    call_(body_, path, role, node, precision);
  }

 private:
  const void* body_;
  void (*call_)(const void*, const Path*, Role, const Handle&, const Precision*);
};

template <class X>
concept IsBuilt = requires { typename X::WeftDescription; };

template <class X>
concept IsRange = requires(const X& x) { *std::begin(x); };

template <class X>
using ItemOf = std::remove_cvref_t<decltype(*std::begin(std::declval<const X&>()))>;

template <class X>
concept IsTuple = !IsRange<X> && requires { std::tuple_size<X>::value; };

template <class X>
struct Alternatives {};

// Maps and variants are known by their members, which spares every program their headers.
template <class X>
concept IsMap = requires(const X& x, const typename X::key_type& key) {
  typename X::mapped_type;
  x.at(key);
};

template <class X>
concept IsVariant = requires(const X& x) {
  x.valueless_by_exception();
  Alternatives<X>::are_known;
};

template <class Key>
concept IsNumberKey = std::is_integral_v<Key> || std::is_enum_v<Key>;

template <class X>
concept HasNamedEntries = IsMap<X> && (IsNumberKey<typename X::key_type> ||
                                       std::is_convertible_v<const typename X::key_type&, std::string_view>);

// Calls `action(path, key, item)` for each entry, in the order of the keys. A hashed map's own order would differ
// between two copies of it.
template <HasNamedEntries Map, class Action>
void for_each_entry(Map& map, const Path* path, const Action& action) {
  constexpr bool is_numbered = IsNumberKey<typename Map::key_type>;
  using Name = std::conditional_t<is_numbered, Index, std::string_view>;
  const auto meet = [&](auto& entry) {
    Text name;
    append(name, {Piece(static_cast<Name>(entry.first))});
    const Path child{path, name.c_str(), 0};
    action(&child, entry.first, entry.second);
  };
  if constexpr (requires { typename Map::key_compare; }) {
    for (auto& entry : map) meet(entry);
  } else {
    const auto before = [](auto a, auto b) { return static_cast<Name>(a->first) < static_cast<Name>(b->first); };
    for (auto last = map.end();;) {
      auto next = map.end();
      for (auto at = map.begin(); at != map.end(); ++at) {
        if ((last == map.end() || before(last, at)) && (next == map.end() || before(at, next))) next = at;
      }
      if (next == map.end()) return;
      meet(*(last = next));
    }
  }
}

// A tensor or a module inside X, which tells the element type and the device. It is void if there is none.
template <class X>
constexpr auto first_holder() {
  if constexpr (IsTensor<X> || IsBuilt<X>) {
    return std::type_identity<X>{};
  } else if constexpr (HasNamedEntries<X>) {
    return first_holder<typename X::mapped_type>();
  } else if constexpr (IsVariant<X>) {
    return Alternatives<X>::first();
  } else if constexpr (IsTuple<X>) {
    return first_holder<std::remove_cvref_t<std::tuple_element_t<0, X>>>();
  } else if constexpr (IsRange<X>) {
    return first_holder<ItemOf<X>>();
  } else {
    return std::type_identity<void>{};
  }
}

template <class X>
using FirstHolder = typename decltype(first_holder<X>())::type;

template <class X>
concept HoldsTensors = !std::is_void_v<FirstHolder<X>>;

// Whether every tensor or module in X has this element type and device.
template <class X, class T, class D>
constexpr bool holds_only() {
  if constexpr (IsTensor<X> || IsBuilt<X>) {
    return std::is_same_v<ElementOf<X>, T> && std::is_same_v<DeviceOf<X>, D>;
  } else if constexpr (IsMap<X>) {
    return holds_only<typename X::mapped_type, T, D>();
  } else if constexpr (IsVariant<X>) {
    return Alternatives<X>::template hold_only<T, D>();
  } else if constexpr (IsTuple<X>) {
    const auto all = []<std::size_t... I>(std::index_sequence<I...>) {
      return (holds_only<std::remove_cvref_t<std::tuple_element_t<I, X>>, T, D>() && ...);
    };
    return all(std::make_index_sequence<std::tuple_size<X>::value>{});
  } else {
    return holds_only<ItemOf<X>, T, D>();
  }
}

// The alternatives of a variant. Some may hold no tensors.
template <template <class...> class Variant, class... Items>
struct Alternatives<Variant<Items...>> {
  static constexpr bool are_known = true;

  template <class T, class D>
  static constexpr bool hold_only() {
    return (holds_only<std::conditional_t<HoldsTensors<Items>, Items, Any<T, D>>, T, D>() && ...);
  }

  static constexpr auto first() { return first_of<Items...>(); }

  // Calls `action(number)` with the place of the one that a variant holds, as a constant.
  static void choose(std::size_t index, const auto& action) {
    const auto each = [&]<std::size_t... I>(std::index_sequence<I...>) {
      ((index == I ? action(std::integral_constant<std::size_t, I>{}) : void()), ...);
    };
    each(std::index_sequence_for<Items...>{});
  }

 private:
  template <class First, class... Rest>
  static constexpr auto first_of() {
    if constexpr (HoldsTensors<First> || sizeof...(Rest) == 0) {
      return first_holder<First>();
    } else {
      return first_of<Rest...>();
    }
  }
};

template <HoldsTensors X>
void visit_nodes(const X& holder, const NodeVisitor& visitor, const Path* path = nullptr) {
  [[maybe_unused]] Path child{path, nullptr, 0};
  if constexpr (IsTensor<X>) {
    if (!handle_of(holder).is_absent())
      visitor(path, Role::bare, handle_of(holder), precision_of<ElementOf<X>, Wide<ElementOf<X>>, DeviceOf<X>>());
  } else if constexpr (IsBuilt<X>) {
    holder.weft_visit(path, visitor);
  } else if constexpr (IsMap<X>) {
    for_each_entry(holder, path, [&](const Path* entry, const auto& /*key*/, const auto& item) {
      visit_nodes(item, visitor, entry);
    });
  } else if constexpr (IsVariant<X>) {
    Alternatives<X>::choose(holder.index(), [&](auto number) {
      using std::get;  // Clang 14 otherwise takes it for no template
      const auto& item = get<decltype(number)::value>(holder);
      if constexpr (HoldsTensors<std::remove_cvref_t<decltype(item)>>) visit_nodes(item, visitor, path);
    });
  } else if constexpr (IsTuple<X>) {
    const auto each = [&]<std::size_t... I>(std::index_sequence<I...>) {
      ((child.index = I, visit_nodes(get<I>(holder), visitor, &child)), ...);
    };
    each(std::make_index_sequence<std::tuple_size<X>::value>{});
  } else {
    for (const auto& item : holder) {
      visit_nodes(item, visitor, &child);
      ++child.index;
    }
  }
}

// Remembers nodes, so that a tied weight is met once.
class NodeSet {
 public:
  // False for a node that is already there, for an invalid one, and after an error that names `op`.
  bool insert(const char* op, const Handle& node) {
    if (!node) return fail_on_invalid(op);
    if (find(node) >= 0 || !nodes_.make_room(op, node->device)) return false;
    nodes_.add(key(node));
    return true;
  }

  // How many were inserted before this one, or -1.
  Index find(const Handle& node) const { return nodes_.find(key(node)); }

 private:
  static std::uint64_t key(const Handle& node) { return reinterpret_cast<std::uintptr_t>(node.get()); }

  KeyIndex nodes_;
};

}}  // namespace weft::detail::WEFT_CONFIG
