// Tensors with neither their element type nor their device in their C++ type, for code that is compiled once.
#pragma once

#include <algorithm>
#include <vector>

#include "weft/autodiff/no_grad.hpp"
#include "weft/onnx/home.hpp"
#include "weft/ops/pass.hpp"

namespace weft::detail::dynamic {

using Wholes = std::vector<Index>;
using Reals = std::vector<double>;

// Primitives compute in float32, float64, int64 and bool. Only `cast` takes the other types.
constexpr DType widened(DType type) {
  if (type == DType::none || type == DType::float64 || type == DType::boolean) return type;
  return element_type(type).kind == 'f' ? DType::float32 : DType::int64;
}

template <class... Pieces>
[[noreturn]] void refuse_with(ErrorCode code, const Pieces&... pieces) {
  throw Error(failure(code, pieces...));
}

// One that is `known` depends on constants and extents alone. It lies on the host, and no tape or capture sees it made.
struct Array {
  Handle node{};  // empty for an operand that is left out
  DType type = DType::none;
  bool is_known = false;

  explicit operator bool() const { return static_cast<bool>(node); }
  bool is_floating() const { return element_type(type).kind == 'f'; }
  int rank() const { return layout().rank(); }

  // A negative axis counts from the end.
  int axis(Index given) const {
    const int at = wrap_axis(given, rank());
    if (at < 0) refuse_with(ErrorCode::out_of_range, layout().extents, " has no axis ", given);
    return at;
  }

  Index size(Index given) const { return read(axis(given))[axis(given)]; }
  Extents shape() const { return read(-1); }
  Index count() const { return product(read(-1)); }

 private:
  const Layout& layout() const {
    if (!node) refuse_with(ErrorCode::invalid_argument, "an input that it needs is left out");
    return node->layout;
  }

  const Extents& read(int at) const {
    const Extents& extents = layout().extents;
    if (thread_tapes.tracer != nullptr) thread_tapes.tracer->extent_read(*node, at);
    return extents;
  }
};

using Arrays = std::vector<Array>;

// While it lives, this thread's primitives run on `home`.
class AtHome {
 public:
  explicit AtHome(const Home& home) : outer_(std::exchange(current_, &home)) {}
  AtHome(const AtHome&) = delete;
  AtHome& operator=(const AtHome&) = delete;
  ~AtHome() { current_ = outer_; }

  static const Home& current() { return *current_; }

 private:
  static inline thread_local const Home* current_ = nullptr;
  const Home* outer_;
};

// While it lives, nothing observes this thread's ops.
struct Aside {
  NoGrad no_grad;
  Uncaptured uncaptured;
  Tracing tracing{nullptr};
};

// An array that is not known, with the same values.
Array at_home(const Array& x);

// A function of arrays, with a body for each kind of device. If all its operands are known, so is its result.
template <class Signature>
class Primitive;

template <class Result, class... Arguments>
class Primitive<Result(Arguments...)> {
 public:
  Result operator()(Arguments... arguments) const {
    if (!(is_known(arguments) && ...)) return bodies[AtHome::current().kind](moved_home(arguments)...);
    const Aside aside;
    Result result = bodies[Home::cpu](arguments...);
    mark_known(result);
    return result;
  }

  Result (*bodies[Home::kinds])(Arguments...) = {};

 private:
  static bool is_known(const Array& x) { return !x || x.is_known; }
  static bool is_known(const auto& /*option*/) { return true; }

  static bool is_known(const Arrays& all) {
    for (const Array& x : all) {
      if (!is_known(x)) return false;
    }
    return true;
  }

  static Array moved_home(const Array& x) { return at_home(x); }
  static const auto& moved_home(const auto& option) { return option; }

  static Arrays moved_home(Arrays all) {
    for (Array& x : all) x = at_home(x);
    return all;
  }

  static void mark_known(Array& x) { x.is_known = true; }
  static void mark_known(auto& /*numbers*/) {}

  static void mark_known(Arrays& all) {
    for (Array& x : all) x.is_known = true;
  }
};

}  // namespace weft::detail::dynamic
