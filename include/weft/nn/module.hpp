// Modules. A description is a plain struct with no device or element type in it:
//
//   struct Mlp {
//     nn::Linear<784, 128> hidden;
//     nn::Linear<128, 10> head;
//     WEFT_MODULE(Mlp, hidden, head);
//
//     static auto forward(auto& self, const auto& x) { return self.head(relu(self.hidden(x))); }
//   };
//
// `build` makes its twin, which has the same fields, with tensors in them. A description may also have
// `struct CallOptions`, which `forward` takes last, and `static void initialize(auto& self)`, which runs once
// its fields have their first values: the place to tie weights, or to set some values by hand.
#pragma once

#include "weft/autodiff/no_grad.hpp"
#include "weft/nn/fields.hpp"
#include "weft/nn/mode.hpp"
#include "weft/nn/module_macro.hpp"
#include "weft/ops/primitives.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// A visitor has `op`, `tensor<Role>(path, tensors...)` and `module(path, modules...)`, which comes after the
// module's fields. This one ignores both, so another can derive from it and have only one.
struct Visitor {
  const char* op;

  template <Role>
  static void tensor(const Path* /*path*/, auto&... /*tensors*/) {}
  static void module(const Path* /*path*/, auto&... /*modules*/) {}
};

template <IsBuilt First>
void visit_modules(auto&& visitor, const Path* path, First& first, auto&... others) {
  Field<typename First::WeftDescription>::visit(visitor, path, first, others...);
}

// W is the type that the model computes its updates in.
template <class W>
struct HandleVisitor : Visitor {
  const NodeVisitor& next;

  template <Role Kind, class X>
  void tensor(const Path* path, const X& x) const {
    using T = std::conditional_t<Kind == Role::parameter, ElementOf<X>, W>;
    if (!handle_of(x).is_absent()) next(path, Kind, handle_of(x), precision_of<T, W, DeviceOf<X>>());
  }
};

struct ModeVisitor : Visitor {
  bool training;

  void module(const Path* /*path*/, auto& each) const { each.weft_training = training; }
};

template <class Description, class... Arguments>
inline constexpr bool ends_in_options = false;
template <class Description, class... Arguments>
  requires(sizeof...(Arguments) > 0) && requires { typename Description::CallOptions; }
inline constexpr bool ends_in_options<Description, Arguments...> =
    std::is_same_v<typename decltype((..., std::type_identity<std::remove_cvref_t<Arguments>>{}))::type,
                   typename Description::CallOptions>;

}}  // namespace weft::detail::WEFT_CONFIG

// In a namespace of its own, so that argument-dependent lookup on a user's module does not reach into detail.
namespace weft::detail::twin { inline namespace WEFT_CONFIG {

// What every built module has.
template <class Description, class Twin, class T, class D>
class Module {
  template <class Self>
  using OptionsOf = typename Self::CallOptions;

 public:
  using WeftDescription = Description;
  using value_type = T;
  using device_type = D;

  Module() = default;
  Module(Module&&) noexcept = default;
  Module& operator=(Module&&) noexcept = default;
  Module(const Module&) = delete;  // a copy would share the weights in silence: use clone
  Module& operator=(const Module&) = delete;
  ~Module() = default;

  /// Runs `forward`. In eval mode, many threads may call at once.
  template <class... Arguments>
    requires(!ends_in_options<Description, Arguments...>)
  auto operator()(Arguments&&... arguments) const {
    if constexpr (requires { typename Description::CallOptions; }) {
      return Description::forward(enter(), std::forward<Arguments>(arguments)..., OptionsOf<Description>{});
    } else {
      return Description::forward(enter(), std::forward<Arguments>(arguments)...);
    }
  }

  // A braced list cannot follow a pack, so each number of arguments before the options has an overload.

  /// With up to six arguments, and then the description's `CallOptions` in braces.
  template <class Self = Description>
  auto operator()(const OptionsOf<Self>& options) const {
    return Self::forward(enter(), options);
  }

  template <class Self = Description, class A>
  auto operator()(A&& a, const OptionsOf<Self>& options) const {
    return Self::forward(enter(), std::forward<A>(a), options);
  }

  template <class Self = Description>
  auto operator()(auto&& a, auto&& b, const OptionsOf<Self>& options) const {
    return Self::forward(enter(), a, b, options);
  }

  template <class Self = Description>
  auto operator()(auto&& a, auto&& b, auto&& c, const OptionsOf<Self>& options) const {
    return Self::forward(enter(), a, b, c, options);
  }

  template <class Self = Description>
  auto operator()(auto&& a, auto&& b, auto&& c, auto&& d, const OptionsOf<Self>& options) const {
    return Self::forward(enter(), a, b, c, d, options);
  }

  template <class Self = Description>
  auto operator()(auto&& a, auto&& b, auto&& c, auto&& d, auto&& e, const OptionsOf<Self>& options) const {
    return Self::forward(enter(), a, b, c, d, e, options);
  }

  template <class Self = Description>
  auto operator()(auto&& a, auto&& b, auto&& c, auto&& d, auto&& e, auto&& f, const OptionsOf<Self>& options) const {
    return Self::forward(enter(), a, b, c, d, e, f, options);
  }

  /// Sets the mode of this module and of all inside it. A module starts in training mode.
  void train(bool mode = true) { visit_modules(ModeVisitor{{"train"}, mode}, nullptr, static_cast<Twin&>(*this)); }

  /// `train(false)`.
  void eval() { train(false); }

  /// Whether this module is in training mode.
  bool training() const { return weft_training; }

  WEFT_NOINLINE void weft_visit(const Path* path, const NodeVisitor& visitor) const {
    visit_modules(HandleVisitor<Wide<T>>{{"visit"}, visitor}, path, twin());
  }

  Mode weft_training = true;

 private:
  // The scope is a temporary of the caller's, so it lasts until `forward` has returned.
  const Twin& enter(ModuleScope&& scope = {}) const {
    scope.enter(&weft_training, Description::weft_name);
    return twin();
  }

  const Twin& twin() const {
    note_use(weft_training);
    return static_cast<const Twin&>(*this);
  }
};

}}  // namespace weft::detail::twin::WEFT_CONFIG

namespace weft::detail { inline namespace WEFT_CONFIG {

// A module's tensor keeps its recipe at the end of the room behind its node, for reset_parameters. Null for any other.
inline Recipe* recipe_of(const Node& node) {
  static_assert(sizeof(Quantized) < sizeof(Recipe) && sizeof(Quantized) % alignof(Recipe) == 0);
  auto* const room = reinterpret_cast<std::byte*>(const_cast<Node*>(&node + 1));
  return node.trailing_bytes >= sizeof(Recipe) ? reinterpret_cast<Recipe*>(room + node.trailing_bytes) - 1 : nullptr;
}

inline Handle allocate_field(const char* op, DeviceState* device, const Extents& extents, std::size_t element_size,
                             const Recipe* recipe, bool trainable) {
  Handle node = allocate_node(op, device, extents, {}, element_size, recipe != nullptr ? sizeof(Recipe) : 0);
  if (node && recipe != nullptr) new (node.get() + 1) Recipe(*recipe);
  if (node) node->trainable = trainable;
  return node;
}

// `wanted` is what the field's type says of its extents.
template <class T, class D>
WEFT_NOINLINE Handle build_field(DeviceState* device, const Extents& extents, const Extents& wanted,
                                 const Recipe& recipe, Role role) {
  Handle node = allocate_field("build", device, extents, sizeof(T), &recipe, role == Role::parameter);
  if (!node || !follow_recipe<T, D>("build", *node, recipe)) return {};
  return with_extents("build", std::move(node), wanted);
}

WEFT_PRECOMPILE(build_field)

template <class Twin>
void run_initialize(Twin& module) {
  using Description = typename Twin::WeftDescription;
  if constexpr (requires { Description::initialize(module); }) Description::initialize(module);
}

// Without exceptions, a module whose `initialize` failed must not go on with the values that it was left with.
struct Invalidator : Visitor {
  template <Role>
  static void tensor(const Path* /*path*/, auto& x) {
    if (!handle_of(x).is_absent()) x = std::remove_reference_t<decltype(x)>();
  }
};

// Makes a twin's fields from a description's.
template <class D>
struct Builder {
  DeviceState* device;

  template <class T, class S>
  Handle tensor(const TensorDescription<S>& source, Role role) const {
    if (!source.present) return Handle::absent();
    const Extents& wanted = std::is_same_v<S, AnyShape> ? source.extents : extents_of<S>;
    return build_field<T, D>(device, source.extents, wanted, Access::state(source.initializer), role);
  }

  template <class Description>
  static void finish(const Description& /*description*/, auto& module) {
    if constexpr (requires { Description::initialize(module); }) {
      const ErrorWatch errors;
      run_initialize(module);
      if constexpr (!WEFT_EXCEPTIONS) {
        if (errors.failed()) visit_modules(Invalidator{{"build"}}, nullptr, module);
      }
    }
  }
};

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// The type that `build` makes of a description. It is move-only.
template <class Description, class T = float, class D = Cpu>
using Built = typename detail::Field<Description>::template Built<T, D>;

/// Makes a model from its description, with parameters of type T that are drawn from the device's random stream.
template <class T = float, detail::Device D, class Description>
Built<Description, T, D> build(const D& device, const Description& description) {
  static_assert(!detail::Field<Description>::is_plain,
                "build: this is no module: it needs WEFT_MODULE(Name, fields...)");
  static_assert(detail::is_floating<T>, "build: a model's parameters are floating-point");
  const NoGrad pause;
  const detail::Builder<D> builder{detail::state_of(device)};
  return detail::Field<Description>::template make<T, D>(description, builder);
}

template <class T = float, class Description>
Built<Description, T, Cpu> build(const Description& description) {
  return build<T>(default_device(), description);
}

}}  // namespace weft::WEFT_CONFIG
