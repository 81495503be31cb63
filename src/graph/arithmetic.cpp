#include "graph/arithmetic.hpp"

#include <cstring>

#include "weft/io/slot.hpp"

namespace weft::detail::dynamic {
namespace {

// The bits of a number in one of the widened types.
Scalar scalar_of(double value, DType type) {
  if (type == DType::float32) return Scalar::of(static_cast<float>(value));
  if (type == DType::int64) return Scalar::of(convert<std::int64_t>(value));
  return type == DType::boolean ? Scalar::of(value != 0) : Scalar::of(value);
}

}  // namespace

Array at_home(In x) {
  if (!x || !x.is_known) return x;
  const Home& home = AtHome::current();
  Array moved{x.node, x.type};
  if (x.node->device != home.device) {
    const Aside aside;
    moved = transfers[home.kind](x, home.device);
  }
  note_fixed(*moved.node);
  return moved;
}

Array known_array(DType type, List extents) {
  const Aside aside;
  const auto size = static_cast<std::size_t>(element_type(type).bytes());
  return {allocate_node("a constant", AtHome::current().host, extents, {}, size), type, true};
}

Array number(double value, DType type) { return reshape(table_of({value}, type), {}); }

Array filled(List extents, double value, DType type) { return expand(number(value, type), extents); }

Array list_of(const Wholes& values) {
  Array list = known_array(DType::int64, values.size());
  std::ranges::copy(values, known_elements<std::int64_t>(list));
  return list;
}

Array table_of(const Reals& values, DType type) {
  Array table = known_array(type, values.size());
  const Index size = element_type(type).bytes();
  std::byte* next = known_elements<std::byte>(table);
  for (const double value : values)
    files::set_element(std::exchange(next, next + size), size, scalar_of(value, type).bits);
  return table;
}

Array count_up(Index count) {
  Array list = known_array(DType::int64, count);
  for (Index i = 0; i < count; ++i) known_elements<std::int64_t>(list)[i] = i;
  return list;
}

Array cast(In x, DType type) {
  if (!x || x.type == type) return x;
  if (x.type != widened(x.type)) return cast(cast_directly(x, widened(x.type)), type);
  return cast_directly(cast(x, type != widened(type) ? widened(type) : x.type), type);
}

// A known operand of one element is passed as a number, unless no tensor would be left to give the result its rank.
Array map(Function function, const Operand& a, const Operand& b, const Operand& c) {
  const Operand* operands[] = {&a, &b, &c};
  const int first = function == Function::Where ? 1 : 0;
  DType type = DType::none;
  int unknown_rank = -1;
  for (int i = 0; i < 3; ++i) {
    In x = operands[i]->array;
    if (x && i >= first && type == DType::none) type = x.type;
    if (x && !x.is_known) unknown_rank = larger(unknown_rank, x.rank());
  }
  Array arrays[3];
  Scalar numbers[3];
  for (int i = 0; i < 3; ++i) {
    In x = operands[i]->array;
    if (operands[i]->is_number) {
      numbers[i] = scalar_of(operands[i]->value, type);
    } else if (x.is_known && i >= first && x.type == type && x.rank() <= unknown_rank && x.node->layout.count() == 1) {
      numbers[i].bits = files::get_element(known_elements<std::byte>(x), element_type(type).bytes());
    } else {
      arrays[i] = x;
    }
  }
  return map_with_numbers(function, type, arrays[0], arrays[1], arrays[2], numbers);
}

Array operator/(const Operand& a, const Operand& b) {
  if ((a.array ? a.array : b.array).type != DType::int64) return map(Function::Div, a, b);
  return map(Function::FloorDivide, a - map(Function::Fmod, a, b), b);
}

Array transpose(In x, Index first, Index second) {
  Extents order = row_major_order(x.rank());
  std::swap(order[x.axis(first)], order[x.axis(second)]);
  return permute(x, order);
}

Array move_axis(In x, Index from, Index to) {
  if (x.axis(from) == x.axis(to)) return x;
  return permute(x, inserted(without(row_major_order(x.rank()), x.axis(from)), x.axis(to), x.axis(from)));
}

Array pad(In x, const Wholes& amounts, PadMode mode, double value) {
  const int rank = x.rank();
  if (std::ssize(amounts) != 2 * rank)
    refuse_with(ErrorCode::shape_mismatch, amounts.size(), " pads for ", rank, " axes");
  Array y = x;
  Extents last;
  bool pads_last = false;
  for (int axis = rank - 1; axis >= 0; --axis) {
    const Extents pair{amounts[axis], amounts[rank + axis]};
    const bool is_padded = pair != Extents{0, 0};
    if (last.size() < max_rank) {
      last = joined(last, pair);
      pads_last = pads_last || is_padded;
    } else if (is_padded) {
      y = transpose(pad_last(transpose(y, axis, -1), pair, mode, value), axis, -1);
    }
  }
  return pads_last ? pad_last(y, last, mode, value) : y;
}

Extents broadcast(List a, List b) {
  const Verdict verdict = broadcast_rule(a, b);
  if (verdict.problem != nullptr) refuse_with(verdict.code, a, " and ", b, ": ", verdict.problem);
  return verdict.extents;
}

Extents axes_from(int first, int end) { return part(row_major_order(end), first); }

}  // namespace weft::detail::dynamic
