// What is written on top of the primitives: numbers and tables, operators, and the common views.
#pragma once

#include "graph/primitives.hpp"

namespace weft::detail::dynamic {

// A known array with uninitialized elements, row-major.
Array known_array(DType type, List extents);

// For the host. Unlike elements_of, it does not make a step that is being recorded depend on the array.
template <class T>
T* known_elements(const Array& x) {
  return static_cast<T*>(x.node->data);
}

// Known arrays. A list or a table of reals has one axis.
Array number(double value, DType type);
Array filled(List extents, double value, DType type);
Array list_of(const Wholes& values);
Array table_of(const Reals& values, DType type);
Array count_up(Index count);

Array cast(In x, DType type);

// An array, or a number that takes the type of the arrays beside it.
struct Operand {
  Operand() = default;
  Operand(Array given) : array(std::move(given)) {}
  Operand(double given) : value(given), is_number(true) {}

  Array array{};
  double value = 0;
  bool is_number = false;
};

Array map(Function function, const Operand& a, const Operand& b = {}, const Operand& c = {});

inline Array operator+(const Operand& a, const Operand& b) { return map(Function::Add, a, b); }
inline Array operator-(const Operand& a, const Operand& b) { return map(Function::Sub, a, b); }
inline Array operator*(const Operand& a, const Operand& b) { return map(Function::Mul, a, b); }
inline Array operator<(const Operand& a, const Operand& b) { return map(Function::Less, a, b); }
inline Array operator<=(const Operand& a, const Operand& b) { return map(Function::LessEqual, a, b); }
inline Array equal(const Operand& a, const Operand& b) { return map(Function::Equal, a, b); }
inline Array where(In condition, const Operand& yes, const Operand& no) {
  return map(Function::Where, condition, yes, no);
}

// On integers it rounds towards 0.
Array operator/(const Operand& a, const Operand& b);

// These give `x` itself where the other is left out.
inline Array plus_any(In x, In other) { return other ? x + other : x; }
inline Array times_any(In x, In other) { return other ? x * other : x; }

inline Array slice(In x, Index axis, Index start, Index end = highest<Index>) {
  return slice_by(x, axis, start, end, 1);
}
inline Array flatten(In x) { return reshape(x, x.count()); }
inline Array unsqueeze(In x, int axis) { return reshape(x, inserted(x.shape(), axis, 1)); }
Array transpose(In x, Index first, Index second);

// Axis `from` becomes axis `to`, and the others keep their order.
Array move_axis(In x, Index from, Index to);

// A list, as one that broadcasts along `axis` of a tensor of `rank` axes.
inline Array laid_along(In list, int axis, int rank) {
  return reshape(list, joined(list.count(), repeated(rank - axis - 1, 1)));
}

// `amounts` has one before each axis, and then one after each. A negative one crops.
Array pad(In x, const Wholes& amounts, PadMode mode, double value = 0);

Extents broadcast(List a, List b);
Extents axes_from(int first, int end);

}  // namespace weft::detail::dynamic
