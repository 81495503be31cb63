// Mixed precision. Element types are part of a tensor's type, so a scope cannot change what ops return. A model is
// written for any element type, though, so it can run as its own 16-bit twin.
#pragma once

#include "weft/nn/state.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// Makes a twin's fields as recorded casts of another twin's. Those whose type does not change are shared.
struct Narrower {
  NodeSet sources{};
  List<Handle> casts{};

  template <class To, class S, class From, class D>
  Handle tensor(const Tensor<S, From, D>& source, Role /*role*/) {
    if constexpr (std::is_same_v<To, From>) {
      return handle_of(source);
    } else {
      return narrowed<To>(erased(source));
    }
  }

  template <class To, class From, class D>
  WEFT_NOINLINE Handle narrowed(const Any<From, D>& source) {
    const char* op = "autocast";
    if (handle_of(source).is_absent() || quantized_of(node_of(source)) != nullptr) return handle_of(source);
    if (const Index at = sources.find(handle_of(source)); at >= 0) return casts[at];
    Handle node = handle_of(copy_any<To>(op, source, &in_row_major));
    if (!node || !casts.make_room(op, node->device) || !sources.insert(op, handle_of(source))) return {};
    node->storage = Storage::read_only;  // a write would never reach the model
    return casts.push(std::move(node));
  }

  static void finish(const auto& source, auto& module) { module.weft_training = source.training(); }
};

// `x` as type To if it is a tensor of From, and otherwise as it is.
template <class To, class From, class X>
decltype(auto) cast_if(X&& x) {
  if constexpr (requires {
                  requires IsTensor<std::remove_cvref_t<X>> && std::is_same_v<ElementOf<std::remove_cvref_t<X>>, From>;
                }) {
    return cast<To>(x);
  } else {
    return std::forward<X>(x);
  }
}

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// What `autocast` gives: a `Model` as it was at that call, computing in `Half`.
template <class Half, class Model>
class Autocast {
  using T = detail::ElementOf<Model>;
  using Twin = Built<typename Model::WeftDescription, Half, detail::DeviceOf<Model>>;

 public:
  /// Calls the model. Tensors of its element type are cast to `Half`, and a result that is a tensor of `Half` is cast
  /// back, so that a loss is computed in full precision.
  template <class... Arguments>
  auto operator()(Arguments&&... arguments) const {
    return detail::cast_if<T, Half>(twin_(detail::cast_if<Half, T>(std::forward<Arguments>(arguments))...));
  }

  /// The 16-bit model itself, whose calls cast nothing.
  const Twin& module() const { return twin_; }

 private:
  friend struct detail::Access;

  Autocast(const Model& model, detail::Narrower narrower)
      : twin_(detail::Field<typename Model::WeftDescription>::template make<Half, detail::DeviceOf<Model>>(model,
                                                                                                           narrower)) {}

  Twin twin_;
};

/// Mixed precision: `cross_entropy(autocast<bfloat16>(model)(x), y)`. It casts each parameter once, to `bfloat16` or
/// `float16`, and the gradients come back to the model's own. So call it in each step, while the tape lives.
/// Running statistics stay the model's.
template <class Half, detail::IsBuilt Model>
Autocast<Half, Model> autocast(const Model& model) {
  static_assert(detail::is_half<Half>, "autocast: the type is bfloat16 or float16");
  return detail::Access::make<Autocast<Half, Model>>(model, detail::Narrower{});
}

}}  // namespace weft::WEFT_CONFIG
