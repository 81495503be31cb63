// Modules made of other modules. For a list that `forward` walks by itself, use an array or a vector as a field.
#pragma once

#include "weft/nn/module.hpp"
#include "weft/ops/primitives.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

template <class Layer, class X, class Description = typename Layer::WeftDescription>
concept Takes = requires(const Layer& layer, X x) { Description::forward(layer, std::move(x)); } ||
                requires(const Layer& layer, X x, typename Description::CallOptions options) {
                  Description::forward(layer, std::move(x), options);
                };

// Whether X is what a recurrent layer gives, and the next layer wants a tensor.
template <class Layer, class X>
concept StopsAt = requires(X x) { x.output, x.state; } && IsBuilt<Layer> && !Takes<Layer, X>;

// Runs the layers [First, Last) by halves, which keeps a diagnostic's trace short. A value is passed on as an
// rvalue and dropped there, so that nothing holds it longer than the tape does.
template <std::size_t First, std::size_t Last, class Layers, class X>
auto run_layers(const Layers& layers, X x) {
  if constexpr (First == Last) {
    return x;
  } else if constexpr (First + 1 == Last) {
    constexpr bool stops = StopsAt<std::remove_cvref_t<decltype(item_at<First>(layers))>, X>;
    static_assert(!stops,
                  "Sequential: a GRU, LSTM or RNN gives {output, state}, and the next layer takes a tensor: "
                  "call it in the forward of a module of your own, and pass .output on");
    if constexpr (stops) {
      return item_at<First>(layers)(x.output);  // keeps that the only error
    } else {
      return item_at<First>(layers)(std::move(x));
    }
  } else {
    constexpr std::size_t middle = (First + Last) / 2;
    auto between = run_layers<First, middle>(layers, std::move(x));
    return run_layers<middle, Last>(layers, std::move(between));
  }
}

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft::nn { inline namespace WEFT_CONFIG {

/// Runs its layers in turn: `Sequential<Linear<4, 8>, ReLU>`, or `Sequential{Linear(4, n), ReLU{}}`. A layer may
/// also be a plain function object. The keys are the layers' numbers, and `get<0>(model)` is the first.
template <class... Layers>
struct Sequential {
  detail::Row<Layers...> weft_layers;
  WEFT_MODULE(Sequential, weft_layers);
  static constexpr bool weft_nameless = true;

  // With a default member initializer, GCC 12 leaves out the layers' constructors where `Model{}` stands in a template.
  constexpr Sequential() : weft_layers{} {}
  Sequential(Layers... given)
    requires(sizeof...(Layers) > 0)
      : weft_layers{{std::move(given)}...} {}

  static auto forward(auto& self, const auto& x) {
    return detail::run_layers<0, sizeof...(Layers)>(self.weft_layers, x);
  }
};

template <class... Layers>
Sequential(Layers...) -> Sequential<Layers...>;

template <class... Layers>
Sequential(Sequential<Layers...>) -> Sequential<Sequential<Layers...>>;

/// A layer of a Sequential, described or built.
template <std::size_t Number, class Model>
auto get(Model& model) -> decltype(detail::item_at<Number>(model.weft_layers)) {
  return detail::item_at<Number>(model.weft_layers);
}

/// x + body(x).
template <class Body>
struct Residual {
  Body body;
  WEFT_MODULE(Residual, body);

  constexpr Residual() : body{} {}
  Residual(Body given) : body(std::move(given)) {}

  static auto forward(auto& self, const auto& x) { return x + self.body(x); }
};

/// Runs copies of one block in turn, each with its own parameters: `Repeated<Block, 4>`, or `Repeated(block, n)`,
/// which needs a heap. More arguments, such as a mask, go to every block. The keys are the blocks' numbers.
template <class Block, Index Count = dyn>
struct Repeated {
#ifdef WEFT_FREESTANDING
  static_assert(Count != dyn, "Repeated: with no heap, the count must be a template argument");
  std::array<Block, static_cast<std::size_t>(Count)> layers;
#else
  std::conditional_t<Count == dyn, std::vector<Block>,
                     std::array<Block, static_cast<std::size_t>(detail::larger<Index>(Count, 0))>>
      layers;
#endif
  // Absent, unless the count was bad. Then it builds into an invalid tensor, which makes the model invalid.
  WEFT_NO_UNIQUE_ADDRESS std::conditional_t<Count == dyn, Param<>, detail::None> weft_bad_count;
  WEFT_MODULE(Repeated, layers, weft_bad_count);
  static constexpr bool weft_nameless = true;

  Repeated(const Block& block = {})
    requires(Count != dyn)
      : layers(copies(block, std::make_index_sequence<detail::as_size(Count)>{})) {}

  Repeated(const Block& block, Index count)
    requires(Count == dyn)
      : weft_bad_count(Extents(count), {}, count < 0) {
    if (count < 0)
      detail::fail(ErrorCode::invalid_argument, "Repeated: the count is ", count, ", and must not be negative");
    for (Index i = 0; i < count; ++i) layers.push_back(block);
  }

  static auto forward(auto& self, const auto& x, const auto&... more) {
    using Y = decltype(self.layers[0](x, more...));
    constexpr bool fits = std::is_convertible_v<decltype(x), Y>;
    static_assert(fits, "Repeated: the block's result must have the shape and element type of its input");
    if constexpr (fits) {
      if constexpr (Count == dyn && std::is_default_constructible_v<Y>) {
        if (!detail::usable_or_absent("Repeated", self.weft_bad_count)) return Y();
      }
      Y y = x;
      for (const auto& block : self.layers) y = block(y, more...);
      return y;
    } else {
      return Y();
    }
  }

 private:
  template <std::size_t... I>
  static auto copies(const Block& block, std::index_sequence<I...> /*numbers*/) {
    return std::array<Block, sizeof...(I)>{(static_cast<void>(I), block)...};
  }
};

/// Gives its input back.
struct Identity {
  WEFT_MODULE(Identity);

  static auto forward(auto& /*self*/, const auto& x) { return x; }
};

}}  // namespace weft::nn::WEFT_CONFIG
