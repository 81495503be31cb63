// What an elementwise functor declares. One definition serves scalar, vector and GPU code, and the gradient.
//
//   struct Tanh {
//     static constexpr const char* name = "tanh";
//     static constexpr Reads reads[] = {reads_result};  // one entry for each operand
//     template <class V> WEFT_INLINE static V value(V x) { return tanh(x); }
//     template <int Operand, class V> WEFT_INLINE static V gradient(const V& g, const V& y, const V&) {
//       return g * (1 - y * y);
//     }
//   };
//
// A functor has no state: an option such as a slope is one more operand. `value` sees packs of numbers.
// `gradient` gets the result's gradient, the result and the operands, of which only those that `reads` names
// hold values. It sees packs in a first derivative and tensors in a higher one, so it may use only what both
// have: arithmetic, comparisons joined by & | ~, `where`, `zeros_like`, and the other elementwise ops by name.
// A literal may stand beside a V, as in `2 * x` and `where(x > 0, g, 0)`, but never alone.
#pragma once

#include "weft/core/dtype.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

// What the gradient for one operand needs besides the result's gradient. Join them with |.
using Reads = unsigned;
inline constexpr Reads reads_nothing = 0;
inline constexpr Reads reads_result = 1;
inline constexpr Reads reads_first = 2;
inline constexpr Reads reads_second = 4;
inline constexpr Reads reads_third = 8;
inline constexpr Reads passes_through = 16;  // the gradient is the result's, and `gradient` is not called
inline constexpr Reads no_gradient = 32;     // an option, a condition, or any operand of a predicate
inline constexpr Reads by_ops = 64;          // the op makes the gradient of other ops, and `gradient` is not called

template <class F, int Operand>
inline constexpr bool has_formula = (F::reads[Operand] & (passes_through | no_gradient | by_ops)) == 0;

template <class F>
inline constexpr int arity = static_cast<int>(sizeof(F::reads) / sizeof(Reads));

// Bases that say more about a functor. Without one, it takes and gives floating-point numbers only.
struct AnyNumber {};              // it works on integers too
struct Division : AnyNumber {};   // on integers, a second operand of 0 is an error
struct Predicate : AnyNumber {};  // its value is 1 or 0, and the op gives bool

}}  // namespace weft::detail::kernels::WEFT_RELEASE
