// Initializers: descriptions of how a parameter or a buffer gets its first values. They are PyTorch's.
#pragma once

#include "weft/tensor/random.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// How a weight's fans divide an initializer's spread.
enum class Fan : unsigned char { none, in, out, both };

struct Recipe {
  enum class Source : unsigned char { constant, uniform, normal };

  Source source = Source::constant;
  Fan fan = Fan::none;
  double first = 0;   // the constant, the lower bound or the mean
  double second = 0;  // the upper bound or the standard deviation

  // Reworks the drawn values on the host, for an initializer that is more than a distribution. It is a pointer
  // so that only programs that use one link it. It returns what is wrong, or null.
  const char* (*finish)(const Recipe& recipe, const Extents& extents, double* values) = nullptr;
  double options[4] = {};
};

// The recipe's two numbers for a tensor with these extents. False after an error.
WEFT_NOINLINE inline bool resolve(const char* op, const Extents& extents, Recipe& recipe) {
  if (recipe.fan != Fan::none) {
    if (extents.size() < 2)
      return fail(ErrorCode::shape_mismatch, op, ": an initializer with fans needs two axes, not ", extents);
    const Index units = (recipe.fan != Fan::out ? extents[1] : 0) + (recipe.fan != Fan::in ? extents[0] : 0);
    const double divisor = WEFT_LIBC(sqrt)(static_cast<double>(larger<Index>(units * product(extents, 2), 1)));
    recipe.first /= divisor;
    recipe.second /= divisor;
  }
  if (recipe.source == Recipe::Source::uniform && !(recipe.first <= recipe.second)) {
    return fail(ErrorCode::invalid_argument, op, ": uniform from ", recipe.first, " to ", recipe.second,
                " is no range");
  }
  if (recipe.source == Recipe::Source::normal && !(recipe.second >= 0)) {
    return fail(ErrorCode::invalid_argument, op, ": the standard deviation is ", recipe.second,
                ", and must not be negative");
  }
  return true;
}

template <class T, class D>
WEFT_COLD bool finish_on_host(const char* op, const Any<T, D>& x, const Recipe& recipe) {
  List<double> values;
  if (!check_not_capturing(op) || !values.make_room(op, node_of(x)->device, x.numel() + 1)) return false;
  auto& device = device_of<D>(*node_of(x));
  const std::size_t bytes = static_cast<std::size_t>(x.numel()) * sizeof(T);
  read_on_host(device, data_of(x), bytes, [&](const T* drawn) {
    for (Index i = 0; i < x.numel(); ++i) values.push(static_cast<double>(drawn[i]));
  });
  if (const char* problem = recipe.finish(recipe, x.shape(), values.begin())) {
    return fail(ErrorCode::invalid_argument, op, ": ", x.shape(), ": ", problem);
  }
  return write_from_host(device, data_of(x), bytes, [&](T* finished) {
    for (Index i = 0; i < x.numel(); ++i) finished[i] = static_cast<T>(values[i]);
  });
}

// Sets the elements of `node`, whose type is T. The caller has checked that it may.
template <class T, class D>
WEFT_NOINLINE bool follow_recipe(const char* op, const Node& node, Recipe recipe) {
  if (!resolve(op, node.layout.extents, recipe)) return false;
  if (recipe.source == Recipe::Source::constant && recipe.finish == nullptr) {
    return fill_node<T, D>(op, node, convert<T>(recipe.first));
  }
  if constexpr (is_floating<T>) {
    using W = Wide<T>;
    const D device = Access::make<D>(node.device);
    const auto distribution =
        recipe.source == Recipe::Source::normal ? kernels::Distribution::normal : kernels::Distribution::uniform;
    const auto first = static_cast<W>(recipe.first);
    const bool is_constant = recipe.source == Recipe::Source::constant;
    const Any<W, D> x =
        is_constant ? allocate_on<W>(op, device, node.layout.extents)
                    : draw<W>(op, device, node.layout.extents, distribution, first, static_cast<W>(recipe.second));
    return x.valid() && (!is_constant || fill_elements(op, x, first)) &&
           (recipe.finish == nullptr || finish_on_host(op, x, recipe)) && copy_node<T, W, D>(op, node, *node_of(x));
  } else {
    return fail(ErrorCode::invalid_argument, op, ": a tensor of ", dtype_name<T>(),
                " takes only a constant initializer");
  }
}

WEFT_PRECOMPILE(follow_recipe)

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft::nn { inline namespace WEFT_CONFIG {

/// What the functions of `nn::init` return. The default is zeros.
class Initializer {
 public:
  constexpr Initializer() = default;
  constexpr explicit Initializer(const detail::Recipe& recipe) : state_(recipe) {}

 private:
  friend struct detail::Access;
  detail::Recipe state_;
};

}}  // namespace weft::nn::WEFT_CONFIG

namespace weft::nn::init { inline namespace WEFT_CONFIG {

/// Whose variance a Kaiming initializer keeps: the forward pass's, or the backward pass's.
enum class FanMode { fan_in, fan_out };

/// The function that follows a weight.
enum class Nonlinearity { linear, sigmoid, tanh, relu, leaky_relu, selu };

struct KaimingOptions {
  double a = 0;  ///< the negative slope of leaky_relu
  FanMode mode = FanMode::fan_in;
  Nonlinearity nonlinearity = Nonlinearity::leaky_relu;
};

/// The factor on a weight's deviation that makes up for `nonlinearity`. The slope is for leaky_relu.
inline double calculate_gain(Nonlinearity nonlinearity, double negative_slope = 0.01) {
  switch (nonlinearity) {
    case Nonlinearity::tanh: return 5.0 / 3;
    case Nonlinearity::relu: return WEFT_LIBC(sqrt)(2.0);
    case Nonlinearity::leaky_relu: return WEFT_LIBC(sqrt)(2 / (1 + negative_slope * negative_slope));
    case Nonlinearity::selu: return 0.75;
    default: return 1;
  }
}

/// One value for every element.
constexpr Initializer constant(double value) { return Initializer({.first = value}); }
constexpr Initializer zeros() { return constant(0); }
constexpr Initializer ones() { return constant(1); }

/// Uniform in [a, b).
constexpr Initializer uniform(double a = 0, double b = 1) {
  return Initializer({.source = detail::Recipe::Source::uniform, .first = a, .second = b});
}

/// Normal, with this mean and standard deviation.
constexpr Initializer normal(double mean = 0, double stddev = 1) {
  return Initializer({.source = detail::Recipe::Source::normal, .first = mean, .second = stddev});
}

/// Uniform within 1 / sqrt(fan_in) of 0: the default for the weights and biases of PyTorch's layers.
WEFT_NOINLINE inline Initializer fan_in_uniform(Index fan_in) {
  const double bound = fan_in > 0 ? 1 / WEFT_LIBC(sqrt)(static_cast<double>(fan_in)) : 0;
  return uniform(-bound, bound);
}

/// Uniform, with a deviation of gain * sqrt(2 / (fan_in + fan_out)), for a weight [out, in, ...].
inline Initializer xavier_uniform(double gain = 1) {
  const double bound = gain * WEFT_LIBC(sqrt)(6.0);
  return Initializer({detail::Recipe::Source::uniform, detail::Fan::both, -bound, bound});
}

/// Normal, with the deviation of `xavier_uniform`.
inline Initializer xavier_normal(double gain = 1) {
  return Initializer({detail::Recipe::Source::normal, detail::Fan::both, 0, gain * WEFT_LIBC(sqrt)(2.0)});
}

/// Uniform, with a deviation of `calculate_gain` / sqrt(fan), for a weight [out, in, ...].
inline Initializer kaiming_uniform(const KaimingOptions& options = {}) {
  const double bound = calculate_gain(options.nonlinearity, options.a) * WEFT_LIBC(sqrt)(3.0);
  const detail::Fan fan = options.mode == FanMode::fan_in ? detail::Fan::in : detail::Fan::out;
  return Initializer({detail::Recipe::Source::uniform, fan, -bound, bound});
}

/// Normal, with the deviation of `kaiming_uniform`.
inline Initializer kaiming_normal(const KaimingOptions& options = {}) {
  const detail::Fan fan = options.mode == FanMode::fan_in ? detail::Fan::in : detail::Fan::out;
  return Initializer({detail::Recipe::Source::normal, fan, 0, calculate_gain(options.nonlinearity, options.a)});
}

/// Sets the elements of `x` in place: `init::apply(model.head.weight, init::normal(0, 0.02))`.
template <class S, class T, class D>
void apply(const Tensor<S, T, D>& x, const Initializer& initializer) {
  if (!detail::begin_write("init::apply", detail::node_of(x))) return;
  detail::follow_recipe<T, D>("init::apply", *detail::node_of(x), detail::Access::state(initializer));
}

}}  // namespace weft::nn::init::WEFT_CONFIG
