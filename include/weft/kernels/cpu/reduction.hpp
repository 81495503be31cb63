// One driver for every reduction.
//
// An output's elements are cut into leaves whose size depends on the shape alone, and the leaves are joined by a
// binary tree whose left branches hold a power of two of them. That keeps a long sum accurate. A task takes a
// whole branch, so the split changes no bit.
#pragma once

#include "weft/kernels/cpu/matrix.hpp"
#include "weft/kernels/cpu/parallel.hpp"
#include "weft/kernels/cpu/reduction_rules.hpp"
#include "weft/kernels/cpu/scratch.hpp"
#include "weft/kernels/reduction.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

template <class Rule, class Result = typename Rule::Out>
class Reducer {
  using In = typename Rule::In;
  using Out = typename Rule::Out;
  static constexpr int width = Rule::width;
  using Elements = Pack<In, width>;
  using Terms = Pack<Out, width>;

 public:
  Reducer(const In* x, const In* centers, Result* out, const Reduction& over, Out divisor)
      : x_(x), centers_(centers), out_(out), over_(over), divisor_(divisor), count_(over.reduced.count()) {
    const Index run = over.reduced.extents.back();
    across_ = count_ > 0 && over.kept.strides.back() == 1 && over.reduced.strides.back() != 1;
    leaf_ = across_ ? 128 : smaller<Index>(64 * width, 16 * run);
    if constexpr (reshapes) {
      const Index row = over.kept.extents.back();
      turns_ = !across_ && count_ == run && run > 0 && run <= longest_turned && row >= width;
      folds_ = across_ && !Rule::counts && count_ == run && over.reduced.strides[0] == row && row < 2 * width &&
               run >= 8 * width;
      if (folds_) leaf_ *= width;
    }
  }

  void reduce(Context& context) const {
    const Index outputs = over_.kept.count();
    const Team team = team_for(context, Gate::reduction, outputs * count_);
    const Index tasks = 4 * static_cast<Index>(team.workers);
    if (team.workers > 1 && count_ > leaf_ && outputs < tasks * (across_ ? strip_size : 1)) {
      Index branch = leaf_;
      while (branch * tasks < count_) branch *= 2;
      return reduce_by_branch(context, team, outputs, branch);
    }
    for_each_range(context, team, Cap::reduction_outputs, outputs, across_ ? 4 * width : 1,
                   [&](Index begin, Index end, int) {
                     for_each_strip(begin, end, [&](const Strip& strip, Index) {
                       Out totals[as_size(strip_size)];
                       tree(strip, 0, count_, totals);
                       finish(strip, totals);
                     });
                   });
  }

 private:
  static constexpr Index irregular = -1;  // in place of a stride, where several axes are reduced
  static constexpr Index strip_size = freestanding ? 8 * width : larger(32 * width, 64);

  static constexpr bool reshapes = width > 1 && !freestanding;
  static constexpr Index longest_turned = 2 * width;

  // Outputs that are neighbors along the last kept axis.
  struct Strip {
    const In* x;
    Index out;
    Index size;
    Index column = 0;  // of the first, along that axis
  };

  // With few outputs, each task takes one branch of them all.
  void reduce_by_branch(Context& context, Team team, Index outputs, Index branch) const {
    const Index branches = divide_up(count_, branch);
    const Scratch<Out> totals(context, outputs + width, branches);
    if (!totals) return;
    for_each_task(context, team, branches, [&](Index task, int) {
      for_each_strip(0, outputs, [&](const Strip& strip, Index first) {
        tree(strip, task * branch, smaller(count_, (task + 1) * branch), totals.data(task) + first);
      });
    });
    for (Index step = 1; step < branches; step *= 2) {
      for (Index at = 0; at + step < branches; at += 2 * step) join(totals.data(at), totals.data(at + step), outputs);
    }
    for_each_strip(0, outputs, [&](const Strip& strip, Index first) { finish(strip, totals.data() + first); });
  }

  template <class Body>
  void for_each_strip(Index begin, Index end, const Body& body) const {
    const Layout& kept = over_.kept;
    const Index most = across_ || count_ <= leaf_ ? strip_size : 1;
    while (begin < end) {
      Strip strip{x_, 0, smaller(most, end - begin)};
      Index rest = begin;
      for (int axis = kept.rank() - 1; axis >= 0; --axis) {
        const Index index = axis == 0 ? rest : rest % kept.extents[axis];
        if (axis > 0) rest /= kept.extents[axis];
        if (axis == kept.rank() - 1) strip.size = smaller(strip.size, kept.extents[axis] - index), strip.column = index;
        if (count_ > 0) strip.x += index * kept.strides[axis];
        strip.out += index * over_.out_strides[axis];
      }
      body(strip, begin);
      begin += strip.size;
    }
  }

  // Joins the elements at positions [begin, end) of each of the strip's outputs.
  WEFT_NOINLINE void tree(const Strip& strip, Index begin, Index end, Out* totals) const {
    if (end - begin <= leaf_) {
      if constexpr (reshapes) {
        if (turns_) return leaf_turned(strip, totals);
        if (folds_) return leaf_folded(strip, begin, end, totals);
      }
      if (!across_) return leaf_along(strip, begin, end, totals);
      In centers[Rule::centered ? strip_size : 1]{};
      for (Index at = 0; Rule::centered && at < strip.size; ++at) centers[at] = center_of(strip, at);
      const Index stride = over_.reduced.rank() == 1 ? over_.reduced.strides[0] : irregular;
      return leaf_across(strip, stride, begin, end, centers, totals);
    }
    Index half = leaf_;
    while (half < end - begin - half) half *= 2;
    Out right[as_size(strip_size)];
    tree(strip, begin, begin + half, totals);
    tree(strip, begin + half, end, right);
    join(totals, right, strip.size);
  }

  // Each lane is an output. `centers` and `totals` have room for a whole last vector.
  WEFT_NOINLINE void leaf_across(const Strip strip, Index stride, Index begin, Index end, const In* centers,
                                 Out* totals) const {
    for (Index at = 0; at < strip.size; at += width) Terms(Rule::identity).store(totals + at);
    for (; begin + 8 <= end; begin += 8) join_rows<8>(strip, stride, begin, centers, totals);
    for (; begin < end; ++begin) join_rows<1>(strip, stride, begin, centers, totals);
  }

  // Short lines are transposed first, so that each has a lane.
  WEFT_NOINLINE void leaf_turned(const Strip& strip, Out* totals) const {
    constexpr Index pitch = 4 * width;
    In block[as_size(longest_turned * pitch)], centers[as_size(pitch)]{};
    const Matrix<In> lines{strip.x, over_.reduced.strides[0], over_.kept.strides.back()};
    for (Index first = 0; first < strip.size; first += pitch) {
      const Index size = smaller(pitch, strip.size - first);
      copy_matrix(lines.from(0, first), count_, size, block, pitch);
      for (Index at = 0; Rule::centered && at < size; ++at) centers[at] = center_of(strip, first + at);
      leaf_across({block, 0, size}, pitch, 0, count_, centers, totals + first);
    }
  }

  // Short rows that lie end to end are joined `width` at a time, as one long row, which is then folded up.
  WEFT_NOINLINE void leaf_folded(const Strip& strip, Index begin, Index end, Out* totals) const {
    const Index row = over_.kept.extents.back(), wide = row * width, groups = (end - begin) / width;
    const In* const x = strip.x - strip.column + begin * row;
    In centers[Rule::centered ? strip_size + width : 1]{};
    for (Index at = 0; Rule::centered && at < wide; ++at)
      centers[at] = at < row ? center_of(strip, at - strip.column) : centers[at - row];
    Out sums[as_size(strip_size)], rest[as_size(2 * width)];
    leaf_across({x, 0, wide}, wide, 0, groups, centers, sums);
    leaf_across({x, 0, row}, row, groups * width, end - begin, centers, rest);
    for (Index half = wide / 2; half >= row; half /= 2) join(sums, sums + half, half);
    join(sums, rest, row);
    for (Index at = 0; at < strip.size; ++at) totals[at] = sums[strip.column + at];
  }

  template <int Rows>
  WEFT_INLINE void join_rows(Strip strip, Index stride, Index position, const In* centers, Out* totals) const {
    const In* rows[as_size(Rows)];
    WEFT_UNROLL
    for (int row = 0; row < Rows; ++row) {
      rows[row] = strip.x + (stride == irregular ? offset_of(position + row) : (position + row) * stride);
    }
    Index at = 0;
    for (; at + width <= strip.size; at += width) {
      const Terms terms = joined_rows<Rows>(rows, at, Whole<In>{}, centers, position);
      Rule::join(Terms::load(totals + at), terms).store(totals + at);
    }
    if (width == 1 || at == strip.size) return;
    const Terms terms = joined_rows<Rows>(rows, at, strip.size - at, centers, position);
    Rule::join(Terms::load(totals + at), terms).store(totals + at);
  }

  template <int Rows, class Count>
  WEFT_INLINE static Terms joined_rows(const In* const* rows, Index at, Count count, const In* centers,
                                       Index position) {
    if constexpr (Rows == 1) {
      return Rule::term(read(*rows + at, count), Rule::centered ? Elements::load(centers + at) : Elements(0), position);
    } else {
      return Rule::join(joined_rows<Rows / 2>(rows, at, count, centers, position),
                        joined_rows<Rows / 2>(rows + Rows / 2, at, count, centers, position + Rows / 2));
    }
  }

  WEFT_NOINLINE Index offset_of(Index position) const { return over_.reduced.offset_of(position); }

  // The lanes are neighbors along the last reduced axis.
  void leaf_along(const Strip& strip, Index begin, Index end, Out* totals) const {
    const Layout& reduced = over_.reduced;
    const Index run = reduced.extents.back();
    const Index stride = reduced.strides.back();
    for (Index output = 0; output < strip.size; ++output) {
      const Elements center = center_of(strip, output);
      Terms total = Rule::identity;
      for (Index position = begin; position < end;) {
        const In* from = strip.x + output * over_.kept.strides.back() +
                         (reduced.rank() == 1 ? position * stride : offset_of(position));
        const Index size = reduced.rank() == 1 ? end - position : smaller(end - position, run - position % run);
        Index at = 0;
        if (stride == 1) {
          const auto term = [&](Index i) { return term_along(Elements::load(from + i), center, position + i); };
          for (; at + 4 * width <= size; at += 4 * width) {
            const Terms front = Rule::join(term(at), term(at + width));
            total = Rule::join(total, Rule::join(front, Rule::join(term(at + 2 * width), term(at + 3 * width))));
          }
          for (; at + width <= size; at += width) total = Rule::join(total, term(at));
        }
        for (; at < size; at += width) {
          const Index count = smaller<Index>(width, size - at);
          const auto gathered = [&](int lane) { return from[(at + smaller<Index>(lane, count - 1)) * stride]; };
          const Elements x = stride == 1 ? Elements::load(from + at, count) : each_lane<In, width>(gathered);
          const Terms terms = term_along(x, center, position + at);
          total = Rule::join(total, where(Terms::iota() < static_cast<Out>(count), terms, Rule::identity));
        }
        position += size;
      }
      totals[output] = fold_lanes(total, [](auto a, auto b) { return Rule::join(a, b); });
    }
  }

  WEFT_INLINE static Terms term_along(Elements x, Elements center, Index position) {
    const Terms term = Rule::term(x, center, position);
    return Rule::counts ? term + Terms::iota() : term;
  }

  WEFT_INLINE static Elements read(const In* from, Whole<In> /*count*/) { return Elements::load(from); }
  static Elements read(const In* from, Index count) { return Elements::load(from, count); }

  WEFT_INLINE In center_of(const Strip& strip, Index output) const {
    return Rule::centered ? centers_[strip.out + output * over_.out_strides.back()] : In{0};
  }

  static void join(Out* left, const Out* right, Index size) {
    for_each_vector<Out>(size, [&](Index at, auto count) {
      store(left + at, Rule::join(load(left + at, count), load(right + at, count)), count);
    });
  }

  void finish(const Strip& strip, Out* totals) const {
    for (Index at = 0; divisor_ != 1 && at < strip.size; ++at) totals[at] = static_cast<Out>(totals[at] / divisor_);
    const Index stride = over_.out_strides.back();
    Result* const out = out_ + strip.out;
    if constexpr (std::is_same_v<Result, Out>) {
      if (stride == 1)
        return for_each_vector<Out>(strip.size,
                                    [&](Index at, auto count) { store(out + at, load(totals + at, count), count); });
    }
    for (Index at = 0; at < strip.size; ++at) out[at * stride] = static_cast<Result>(totals[at]);
  }

  const In* x_;
  const In* centers_;
  Result* out_;
  const Reduction& over_;
  Out divisor_;
  Index count_;  // of one output's elements
  Index leaf_;
  bool across_;
  bool turns_ = false, folds_ = false;
};

template <class T>
void run(const Sum<T>& kernel, Context& context) {
  Reducer<SumRule<T>>(kernel.x, nullptr, kernel.out, kernel.over, kernel.divisor).reduce(context);
}

template <class T>
void run(const SquaredDeviation<T>& kernel, Context& context) {
  Reducer<DeviationRule<T>>(kernel.x, kernel.center, kernel.out, kernel.over, kernel.divisor).reduce(context);
}

template <class T>
void run(const Prod<T>& kernel, Context& context) {
  Reducer<ProductRule<T>>(kernel.x, nullptr, kernel.out, kernel.over, 1).reduce(context);
}

template <class T, bool Largest>
void run(const Extreme<T, Largest>& kernel, Context& context) {
  Reducer<ExtremeRule<T, Largest>>(kernel.x, nullptr, kernel.out, kernel.over, 1).reduce(context);
}

template <class T>
void run(const FirstMatch<T>& kernel, Context& context) {
  if constexpr (lanes<T> != 1 && !freestanding) {
    if (kernel.over.reduced.count() <= 1 << 23)
      return Reducer<RealMatchRule<T>, std::int64_t>(kernel.x, kernel.wanted, kernel.out, kernel.over, 1)
          .reduce(context);
  }
  Reducer<MatchRule<T>>(kernel.x, kernel.wanted, kernel.out, kernel.over, 1).reduce(context);
}

}}  // namespace weft::detail::kernels::WEFT_ISA
