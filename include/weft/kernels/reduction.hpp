// Kernels that join the elements along some axes into one.
#pragma once

#include "weft/kernels/context.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

// A walk over an input, with as few axes as possible and the slowest first. Each layout has at least one.
struct Reduction {
  Layout kept;          // where each output's elements start
  Extents out_strides;  // one for each kept axis
  Layout reduced;       // the elements of one output

  constexpr Index inputs() const { return kept.count() * reduced.count(); }
  constexpr Index outputs() const { return kept.count(); }
};

// Bit i of `axes_mask` says that axis i is reduced. `out_strides` has an entry for each of the input's axes,
// ignored on those that are reduced.
constexpr Reduction plan_reduction(const Layout& input, unsigned axes_mask, const Extents& out_strides) {
  int order[max_rank]{};
  int count = 0;
  const auto slowness = [&](int axis) { return input.strides[axis] == 0 ? highest<Index> : input.strides[axis]; };
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (input.extents[axis] == 1) continue;
    int at = count++;
    for (; at > 0 && slowness(order[at - 1]) < slowness(axis); --at) order[at] = order[at - 1];
    order[at] = axis;
  }

  Reduction plan;
  const auto append = [&](bool reduced, Index extent, Index stride, Index out_stride) {
    Layout& walk = reduced ? plan.reduced : plan.kept;
    const int last = walk.rank() - 1;
    if (last >= 0 && walk.strides[last] == stride * extent &&
        (reduced || plan.out_strides[last] == out_stride * extent)) {
      walk.extents[last] *= extent;
      walk.strides[last] = stride;
      if (!reduced) plan.out_strides[last] = out_stride;
    } else {
      walk.extents.push_back(extent);
      walk.strides.push_back(stride);
      if (!reduced) plan.out_strides.push_back(out_stride);
    }
  };
  for (int at = 0; at < count; ++at) {
    const int axis = order[at];
    append((axes_mask >> axis & 1U) != 0, input.extents[axis], input.strides[axis], out_strides[axis]);
  }
  if (plan.kept.rank() == 0) append(false, 1, 0, 0);
  if (plan.reduced.rank() == 0) append(true, 1, 0, 0);
  return plan;
}

// out = sum(x) / divisor, summed pairwise.
template <class T>
struct Sum {
  static constexpr const char* name = "sum";
  static constexpr bool precompiled = is_real<T>;
  const T* x;
  Summed<T>* out;
  Reduction over;
  Wide<Summed<T>> divisor;

  constexpr Index operations() const { return over.inputs(); }

  void buffers(BufferVisitor& visit) const {
    visit(x, over.inputs());
    visit(out, over.outputs());
  }
};

// out = sum((x - center)^2) / divisor. `center` lies as `out` does.
template <class T>
struct SquaredDeviation {
  static constexpr const char* name = "squared_deviation";
  static constexpr bool precompiled = is_real<T>;
  const T* x;
  const T* center;
  T* out;
  Reduction over;
  T divisor;

  constexpr Index operations() const { return 3 * over.inputs(); }

  void buffers(BufferVisitor& visit) const {
    visit(x, over.inputs());
    visit(center, over.outputs());
    visit(out, over.outputs());
  }
};

template <class T>
struct Prod {
  static constexpr const char* name = "prod";
  static constexpr bool precompiled = is_real<T>;
  const T* x;
  Summed<T>* out;
  Reduction over;

  constexpr Index operations() const { return over.inputs(); }

  void buffers(BufferVisitor& visit) const {
    visit(x, over.inputs());
    visit(out, over.outputs());
  }
};

// The largest or the smallest element, or NaN if there is one. On bool these are `any` and `all`.
template <class T, bool Largest>
struct Extreme {
  static constexpr const char* name = Largest ? "amax" : "amin";
  static constexpr bool precompiled = is_real<T>;
  const T* x;
  T* out;
  Reduction over;

  constexpr Index operations() const { return over.inputs(); }

  void buffers(BufferVisitor& visit) const {
    visit(x, over.inputs());
    visit(out, over.outputs());
  }
};

// The first position along the one reduced axis at which x is `wanted` or NaN. `wanted` lies as `out` does.
template <class T>
struct FirstMatch {
  static constexpr const char* name = "first_match";
  static constexpr bool precompiled = is_real<T>;
  const T* x;
  const T* wanted;
  std::int64_t* out;
  Reduction over;

  constexpr Index operations() const { return over.inputs(); }

  void buffers(BufferVisitor& visit) const {
    visit(x, over.inputs());
    visit(wanted, over.outputs());
    visit(out, over.outputs());
  }
};

}}  // namespace weft::detail::kernels::WEFT_RELEASE
