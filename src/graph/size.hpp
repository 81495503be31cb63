// An integer as a formula of the extents of a graph's values.
#pragma once

#include <memory>
#include <optional>

#include "graph/graph.hpp"

namespace weft::detail::tracing {

// Division rounds towards 0, as in C++.
class Size {
 public:
  enum class Kind : char {
    constant = 'c',
    extent = 'e',
    sum = '+',
    product = '*',
    quotient = '/',
    least = '<',
    most = '>'
  };

  Size(std::int64_t number) : number_(number) {}

  static Size extent(Index value, int axis) {
    Size size(value);
    size.kind_ = Kind::extent;
    size.axis_ = axis;
    return size;
  }

  friend Size operator+(const Size& a, const Size& b) {
    return a.is(0) ? b : b.is(0) ? a : Size::join(Kind::sum, a, b);
  }
  friend Size operator*(const Size& a, const Size& b) {
    return a.is(0) || b.is(1) ? a : a.is(1) || b.is(0) ? b : Size::join(Kind::product, a, b);
  }
  friend Size operator-(const Size& a, const Size& b) { return a + b * -1; }
  friend Size operator/(const Size& a, const Size& b) { return b.is(1) ? a : Size::join(Kind::quotient, a, b); }
  friend Size least(const Size& a, const Size& b) { return Size::join(Kind::least, a, b); }
  friend Size most(const Size& a, const Size& b) { return Size::join(Kind::most, a, b); }

  Kind kind() const { return kind_; }
  std::optional<std::int64_t> constant() const {
    return kind_ == Kind::constant ? std::optional(number_) : std::nullopt;
  }
  bool is(std::int64_t number) const { return constant() == number; }

  // Of an extent.
  Index value() const { return static_cast<Index>(number_); }
  int axis() const { return axis_; }

  // Of a formula that joins two.
  const Size& left() const { return sides_->first; }
  const Size& right() const { return sides_->second; }

  std::int64_t in(const Graph& graph) const {
    if (kind_ == Kind::extent) return graph.value(value()).extents[axis_];
    return kind_ == Kind::constant ? number_ : compute(kind_, left().in(graph), right().in(graph));
  }

  // Equal formulas have equal keys.
  std::string key() const {
    const std::string rest =
        sides_ ? left().key() + right().key() : std::to_string(number_) + "." + std::to_string(axis_);
    return static_cast<char>(kind_) + rest;
  }

 private:
  // What overflows wraps, and a division by 0 or less gives 0. Neither will match a trace.
  static std::int64_t compute(Kind kind, std::int64_t a, std::int64_t b) {
    switch (kind) {
      case Kind::sum: return static_cast<std::int64_t>(static_cast<std::uint64_t>(a) + static_cast<std::uint64_t>(b));
      case Kind::product:
        return static_cast<std::int64_t>(static_cast<std::uint64_t>(a) * static_cast<std::uint64_t>(b));
      case Kind::quotient: return b > 0 ? a / b : 0;
      default: return kind == Kind::least ? smaller(a, b) : larger(a, b);
    }
  }

  static Size join(Kind kind, const Size& a, const Size& b) {
    if (a.constant() && b.constant()) return compute(kind, a.number_, b.number_);
    Size size(0);
    size.kind_ = kind;
    size.sides_ = std::make_shared<const std::pair<Size, Size>>(a, b);
    return size;
  }

  Kind kind_ = Kind::constant;
  std::int64_t number_;
  int axis_ = 0;
  std::shared_ptr<const std::pair<Size, Size>> sides_;
};

using Sizes = std::vector<Size>;

// A number that may depend on extents: `scale` times a curve of `size`, plus `offset`.
struct Quantity {
  enum class Curve { whole, line, inverse, root, inverse_root, logarithm };

  Size size;
  Curve curve = Curve::whole;  // the size itself, exactly
  double scale = 1;
  double offset = 0;

  static double along(Curve curve, double size);
  double in(const Graph& graph) const { return scale * along(curve, static_cast<double>(size.in(graph))) + offset; }

  std::optional<double> constant() const { return size.constant() ? std::optional(in(Graph())) : std::nullopt; }
};

}  // namespace weft::detail::tracing
