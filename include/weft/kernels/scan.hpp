// Kernels that go along dense lines: a linear recurrence, a binary search, a selection, and a check.
#pragma once

#include "weft/kernels/context.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

// y[i] = factors[i] * y[i - 1] + terms[i] along the middle axis of [outer, length, inner], or from its end.
template <class T>
struct Scan {
  static constexpr const char* name = "scan";
  static constexpr bool precompiled = is_real<T>;

  const T* factors;
  const T* terms;  // with none, y[-1] is 1, and else 0
  T* y;
  Index outer, length, inner;
  bool is_reversed;

  constexpr Index operations() const { return outer * length * inner; }
  void buffers(BufferVisitor& visit) const {
    visit(factors, operations()), visit(terms, operations()), visit(y, operations());
  }
};

// For each of a row's values, how many of that row's sorted numbers come before it. NaN counts as the largest.
template <class T>
struct SearchSorted {
  static constexpr const char* name = "searchsorted";
  static constexpr bool precompiled = is_real<T>;

  const T *sorted, *values;  // [rows, length] and [rows, count]
  std::int64_t* places;
  Index rows, length, count;
  bool passes_equals;

  constexpr Index operations() const { return 10 * rows * count; }
  void buffers(BufferVisitor& visit) const {
    visit(sorted, rows * length), visit(values, rows * count), visit(places, rows * count);
  }
};

// The first place in each row that has its lower median, or else that has NaN.
template <class T>
struct FindMedian {
  static constexpr const char* name = "median";
  static constexpr bool precompiled = is_real<T>;

  const T* x;
  std::int64_t* places;
  Index rows, length;

  constexpr Index operations() const { return 10 * rows * length; }
  void buffers(BufferVisitor& visit) const { visit(x, rows * length), visit(places, rows); }
};

struct Require {
  static constexpr const char* name = "require";
  static constexpr const char* faults[] = {"not so at element "};
  static constexpr bool precompiled = false;
  static constexpr bool checks = true;

  const bool* holds;
  Index count;

  constexpr Index operations() const { return count; }
  void buffers(BufferVisitor& visit) const { visit(holds, count); }

  friend void run(const Require& kernel, Context& context) {
    const void* const first = WEFT_LIBC(memchr)(kernel.holds, 0, static_cast<std::size_t>(kernel.count));
    if (first != nullptr)
      context.fault = {ErrorCode::invalid_argument, static_cast<const bool*>(first) - kernel.holds, 0};
  }
};

}}  // namespace weft::detail::kernels::WEFT_RELEASE
