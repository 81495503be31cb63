// Shapes as types, and the way one constexpr rule checks an op both when compiling and when running.
#pragma once

#include <type_traits>
#include <utility>

#include "weft/core/error.hpp"
#include "weft/core/extents.hpp"

namespace weft { inline namespace WEFT_RELEASE {

/// A rank and extents known to the compiler. An extent of `dyn` is known only at run time.
template <Index... Sizes>
struct Shape {
  static_assert(sizeof...(Sizes) <= max_rank, "Shape: a tensor has at most 8 axes");
  static_assert(((Sizes >= dyn) && ...), "Shape: an extent is 0 or more, or dyn");
  static constexpr int rank = sizeof...(Sizes);
};

/// A rank and extents known only at run time.
struct AnyShape {
  static constexpr int rank = dyn;
};

}}  // namespace weft::WEFT_RELEASE

namespace weft::detail { inline namespace WEFT_CONFIG {

// Axes or options as an argument of a ShapeRule.
template <Index... Values>
struct Integers {};

template <class S>
inline constexpr bool is_shape = std::is_same_v<S, AnyShape>;
template <Index... Sizes>
inline constexpr bool is_shape<Shape<Sizes...>> = true;

template <class S>
inline constexpr Extents extents_of{};
template <Index... Sizes>
inline constexpr Extents extents_of<Shape<Sizes...>>{Sizes...};
template <Index... Values>
inline constexpr Extents extents_of<Integers<Values...>>{Values...};

template <class S>
inline constexpr bool is_static = false;
template <Index... Sizes>
inline constexpr bool is_static<Shape<Sizes...>> = ((Sizes != dyn) && ...);

template <std::size_t... Axes>
Shape<(Axes * 0 == 0 ? dyn : dyn)...> dynamic_shape(std::index_sequence<Axes...>);

// `Rank` extents, all dyn.
template <std::size_t Rank>
using DynamicShape = decltype(dynamic_shape(std::make_index_sequence<Rank>{}));

// A rule's answer: the result's extents, or what is wrong and the two numbers that should have been equal.
struct Verdict {
  Extents extents;
  const char* problem = nullptr;
  Index got = 0;
  Index want = 0;
  ErrorCode code = ErrorCode::shape_mismatch;

  constexpr Verdict(const Extents& result) : extents(result) {
    if (result.overflowed()) {
      problem = "a tensor has at most 8 axes";
      got = max_rank + 1;
      want = max_rank;
    }
  }

  constexpr Verdict(const char* why, Index found, Index needed, ErrorCode kind = ErrorCode::shape_mismatch)
      : problem(why), got(found), want(needed == found ? found + 1 : needed), code(kind) {}
};

constexpr bool agree(Index a, Index b) { return a == b || a == dyn || b == dyn; }

// Of two extents that agree, the one that says more.
constexpr Index known(Index a, Index b) { return a == dyn ? b : a; }

// The product of extents[first, last), which is dyn if any of them is.
constexpr Index known_product(const Extents& extents, int first = 0, int last = max_rank) {
  for (const Index extent : part(extents, first, last)) {
    if (extent == dyn) return dyn;
  }
  return product(extents, first, last);
}

// One axis's value in a list that has one for all the axes, or one for each.
constexpr Index along(const Extents& list, int axis) { return list[list.size() == 1 ? 0 : axis]; }

// An axis counted from the front, or -1 if there is no such axis.
constexpr int wrap_axis(Index axis, int rank) {
  return axis < -rank || axis >= rank ? -1 : static_cast<int>(axis < 0 ? axis + rank : axis);
}

constexpr Verdict no_such_axis(Index axis, int rank) {
  return {"there is no such axis", axis, rank - 1, ErrorCode::out_of_range};
}

constexpr Verdict same_shape_rule(const Extents& a, const Extents& b) {
  if (a.size() != b.size()) return {"the ranks differ", a.size(), b.size()};
  Extents result = a;
  for (int axis = 0; axis < a.size(); ++axis) {
    if (!agree(a[axis], b[axis])) return {"the extents differ", a[axis], b[axis]};
    result[axis] = known(a[axis], b[axis]);
  }
  return result;
}

constexpr Verdict broadcast_rule(const Extents& a, const Extents& b) {
  const Extents& shorter = a.size() < b.size() ? a : b;
  Extents result = a.size() < b.size() ? b : a;
  for (int axis = 0; axis < shorter.size(); ++axis) {
    Index& extent = result[axis + result.size() - shorter.size()];
    if (extent == 1 || shorter[axis] == 1) {
      extent *= shorter[axis];
    } else if (agree(extent, shorter[axis])) {
      extent = known(extent, shorter[axis]);
    } else {
      return {"the extents do not broadcast", extent, shorter[axis]};
    }
  }
  return result;
}

// Whether `from` can be stretched to exactly `to`.
constexpr Verdict broadcast_to_rule(const Extents& from, const Extents& to) {
  if (from.size() > to.size()) return {"it has too many axes to broadcast", from.size(), to.size()};
  for (int axis = 0; axis < from.size(); ++axis) {
    const Index wanted = to[axis + to.size() - from.size()];
    if (from[axis] != 1 && !agree(from[axis], wanted)) return {"the extents do not broadcast", from[axis], wanted};
  }
  return to;
}

// Applies `Rule` to the extents of Shapes and Integers. With an AnyShape among them, it waits for run time.
//
//   using Rule = ShapeRule<matmul_rule, ShapeOf<A>, ShapeOf<B>>;
//   static_assert(same_extent<Rule::got, Rule::want>, "matmul: the inner extents differ");
template <auto Rule, class... Arguments>
struct ShapeRule {
  static constexpr Verdict verdict = Rule(extents_of<Arguments>...);
  static constexpr Index got = verdict.got;
  static constexpr Index want = verdict.want;

  template <std::size_t... Axes>
  static Shape<verdict.extents[Axes]...> shape(std::index_sequence<Axes...>);

  using Result =
      std::conditional_t<got == want, decltype(shape(std::make_index_sequence<as_size(verdict.extents.size())>{})),
                         AnyShape>;
};

template <auto Rule, class... Arguments>
  requires(std::is_same_v<Arguments, AnyShape> || ...)
struct ShapeRule<Rule, Arguments...> {
  static constexpr Index got = 0;
  static constexpr Index want = 0;
  using Result = AnyShape;
};

// A template, so that the diagnostic prints both numbers.
template <Index Got, Index Want>
inline constexpr bool same_extent = Got == Want;

// Reports a rule's refusal at run time: `return refuse("matmul", verdict, a.shape(), " x ", b.shape())`.
template <class... Pieces>
Failure refuse(const char* op, const Verdict& verdict, const Pieces&... pieces) {
  return fail(verdict.code, op, ": ", pieces..., ": ", verdict.problem);
}

}}  // namespace weft::detail::WEFT_CONFIG
