// A correlation by Winograd's method. At each of the 16 points, the tile's rows are patches, its columns are the
// result's channels, and its depth is the terms of all the inputs. A few patches at a time go through every stage, so
// the terms never leave the cache.
#pragma once

#include "weft/kernels/cpu/mending.hpp"
#include "weft/kernels/cpu/parallel.hpp"
#include "weft/kernels/cpu/winograd_plan.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA { namespace winograd {

// How many of [rows, columns] are 0. The rows are whole vectors.
template <class T>
WEFT_NOINLINE Index count_zeros(const T* from, Index rows, Index columns, Index pitch) {
  Index count = 0;
  for (Index j = 0; j < columns; j += lanes<T>) {
    typename Pack<T>::Flags::Raw zeros{};
    WEFT_UNROLL_BY(4)
    for (Index i = 0; i < rows; ++i) zeros -= (Pack<T>::load(from + i * pitch + j) == T{0}).raw;
    for (int lane = 0; lane < smaller<Index>(lanes<T>, columns - j); ++lane) count += zeros[lane];
  }
  return count;
}

// The weights' terms: a packed [depth, columns] for each point. The last element says whether they hold a mask.
template <class T>
struct Weights {
  const Plan& plan;
  T* data = nullptr;
  Index starts[points * points + 1] = {};

  explicit Weights(const Plan& given) : plan(given) {
    // The extra line keeps the points from crowding into a few sets of the cache.
    for (int i = 0; i < points * points; ++i)
      starts[i + 1] = starts[i] + packed_size<T>(depth(i), plan.columns) + line_size<T>;
  }

  Index size() const { return starts[points * points]; }
  Index depth(int point) const {
    return plan.down.terms[point / points] * plan.across.terms[point % points] * plan.inputs;
  }
  Panels<T> at(int point) const { return packed_panels<T>(data + starts[point], depth(point), plan.columns); }

  // A zero weight hides its input from the plain sum, but terms mix that input in, and cancel it only up to rounding.
  // So the method leaves alone any weights with enough zeros to blank a tap for one channel of either image.
  bool is_masked() const { return data != nullptr && data[size() - 1] != 0; }

  // Returns false where memory runs out.
  bool fill(const Correlation<T>& job, Context& context) const {
    constexpr Index inputs_at_once = 16;
    const Index taps = job.sweep.taps.volume();
    const Team team = team_for(context, Gate::convolution, work_of(size(), 64));
    const Scratch<Index> filter_rows(context, plan.inputs * taps);
    const Scratch<T> gathered(context, inputs_at_once * taps * panel_pitch<T>(plan.columns), team.workers);
    if (!filter_rows || !gathered) return false;
    if (data == nullptr) return true;
    fill_filter_rows(job, filter_rows.data());
    const Index blocks = divide_up(plan.inputs, inputs_at_once);
    Index zeros = 0;
    for_each_task(context, team, blocks * divide_up(plan.columns, panel_width<T>), [&](Index number, int worker) {
      const Index first = number % blocks * inputs_at_once;
      const Range inputs{first, smaller(inputs_at_once, plan.inputs - first)};
      const Index column = number / blocks * panel_width<T>;
      pack_filter(job, filter_rows.data(), 0, {first * taps, inputs.count * taps}, column, gathered.data(worker));
      const Index own_zeros = count_zeros(gathered.data(worker), inputs.count * taps,
                                          smaller(panel_width<T>, plan.columns - column), panel_pitch<T>(plan.columns));
      if (own_zeros > 0) WEFT_FETCH_ADD(zeros, own_zeros);
      for (Index pair = 0; pair < plan.pairs(); ++pair) {
        lift_panel(job.sweep.taps, gathered.data(worker), inputs, column, pair / plan.across.count(),
                   pair % plan.across.count());
      }
    });
    data[size() - 1] = zeros >= smaller(plan.inputs, plan.columns) ? T{1} : T{0};
    return true;
  }

 private:
  WEFT_NOINLINE void lift_panel(const Four& taps, const T* from, Range inputs, Index column, Index down,
                                Index across) const {
    const TapGroup rows = plan.down.groups[down];
    const TapGroup pixels = plan.across.groups[across];
    const Index pitch = panel_pitch<T>(plan.columns);
    Index tap_places[3][3];
    for (Index i = 0; i < 9; ++i) {
      tap_places[i / 3][i % 3] = ((rows.first + smaller(i / 3, rows.taps - 1) * plan.down.stride) * taps[3] +
                                  pixels.first + smaller(i % 3, pixels.taps - 1) * plan.across.stride) *
                                 pitch;
    }
    T* targets[points * points];
    for (int i = 0; i < points * points; ++i) {
      const Index terms = plan.across.terms[i % points];
      const Index row = column / panel_width<T> * depth(i) + (down * terms + across) * plan.inputs + inputs.first;
      targets[i] = down < plan.down.terms[i / points] && across < terms ? data + starts[i] + row * pitch : nullptr;
    }
    const Index columns = smaller(panel_width<T>, plan.columns - column);
    const Index input_step = taps.volume() * pitch;
    for (Index input = 0; input < inputs.count; ++input, from += input_step) {
      for (Index j = 0; j < columns; j += lanes<T>) {
        Pack<T> lines[3][points];
        WEFT_UNROLL
        for (int i = 0; i < 3; ++i) {
          const auto tap = [&](int row) WEFT_INLINE_LAMBDA { return Pack<T>::load(from + tap_places[row][i] + j); };
          lift(rows.taps, tap(0), tap(1), tap(2), lines[i]);
        }
        WEFT_UNROLL
        for (int line = 0; line < points; ++line) {
          Pack<T> terms[points];
          lift(pixels.taps, lines[0][line], lines[1][line], lines[2][line], terms);
          WEFT_UNROLL
          for (int i = 0; i < points; ++i) {
            if (T* const to = targets[line * points + i]) terms[i].store(to + input * pitch + j);
          }
        }
      }
    }
  }
};

// Where a patch's outputs go. One that lies outside the result has a step of 0, and is written over.
struct Target {
  Index first, line_step, pixel_step;
};

// A patch's sums lie point by point, with a line of channels at each. The spare line spreads them over the cache.
template <class T>
inline constexpr Index sums_pitch = (points * points + 1) * line_size<T>;

// Returns the sum of the outputs, which is finite only if they all are.
template <class T>
WEFT_NOINLINE T write_outputs(const T* sums, Index line_step, const Target* targets, Index patches, Index columns,
                              const T* bias, T* result) {
  Pack<T> total = T{0};
  for (Index patch = 0; patch < patches; ++patch, sums += sums_pitch<T>) {
    const Target target = targets[patch];
    for_each_vector<T>(columns, [&](Index j, auto count) WEFT_INLINE_LAMBDA {
      const T* const own = sums + column_place<T>(j, line_step);
      Pack<T> lines[2][points];
      WEFT_UNROLL
      for (int i = 0; i < points; ++i) {
        const auto at = [&](int line)
                            WEFT_INLINE_LAMBDA { return Pack<T>::load(own + (line * points + i) * line_size<T>); };
        lines[0][i] = at(0) + (at(1) + at(2));
        lines[1][i] = at(3) + (at(1) - at(2));
      }
      Pack<T> both[2];
      WEFT_UNROLL
      for (int line = 1; line >= 0; --line) {
        const Pack<T>* const m = lines[line];
        const Pack<T> middle = bias != nullptr ? m[1] + load(bias + j, count) : m[1];
        T* const to = result + target.first + line * target.line_step + j;
        const Pack<T> left = m[0] + (middle + m[2]);
        const Pack<T> right = m[3] + (middle - m[2]);
        store(to + target.pixel_step, right, count);
        store(to, left, count);
        both[line] = left + right;
      }
      total += both[0] + both[1];
    });
  }
  return sum_lanes(total);
}

// A task takes a box of patches and a slice of the result's channels.
template <class T>
struct Correlator {
  const Correlation<T>& job;
  const Plan& plan;
  const Weights<T>& weights;
  const Boxes& boxes;
  const Patches<T>& patches;
  Index batch;  // the patches that go through the stages together
  const Index* patch_offsets = nullptr;
  const Index* depth_offsets = nullptr;

  // One worker's scratch.
  struct Room {
    T *staging, *terms, *sums;
    Target* targets;
  };

  // The terms lie as [pair of groups, point, line of inputs, patch, input].
  Index point_step() const { return round_up(plan.inputs, line_size<T>) * batch + line_size<T>; }
  Index pair_step() const { return points * point_step(); }

  // For each point across, where its terms lie. A line of points with fewer groups reads only the first of them.
  void fill_depth_offsets(Index* to) const {
    for (int point = 0; point < points; ++point) {
      Index* next = to + point * weights.depth(0);
      for (Index pair = 0; pair < plan.pairs(); ++pair) {
        for (Index input = 0; input < plan.inputs && pair % plan.across.count() < plan.across.terms[point]; ++input)
          *next++ = pair * pair_step() + point * point_step() + column_place<T>(input, batch * line_size<T>);
      }
    }
  }

  // The box of outputs that a box of patches covers.
  Box outputs_of(Box box) const {
    for (int i = 2; i < 4; ++i) {
      box.first[i] *= 2;
      box.size[i] = smaller(2 * box.size[i], job.sweep.positions[i] - box.first[i]);
    }
    return box;
  }

  void list_targets(const Four& size, Target* to) const {
    const Four steps = job.result_steps;
    for (Index image = 0; image < size[0] * size[1]; ++image) {
      const Index start = image / size[1] * steps[0] + image % size[1] * steps[1];
      for (Index y = 0; y < size[2]; y += 2) {
        for (Index x = 0; x < size[3]; x += 2) {
          *to++ = {start + y * steps[2] + x * steps[3], y + 1 < size[2] ? steps[2] : 0, x + 1 < size[3] ? steps[3] : 0};
        }
      }
    }
  }

  void run_task(Index number, Range columns, const Room& room) const {
    const Box box = boxes[number];
    const Box outputs = outputs_of(box);
    const Index count = box.size.volume();
    T* const result = job.result + outputs.first.dot(job.result_steps) + columns.first;
    list_targets(outputs.size, room.targets);
    const T* const source = patches.read(box, {0, plan.inputs}, room.staging);

    Lookahead lookahead{};
    const Index span = room.targets[count - 1].first + room.targets[count - 1].line_step + columns.count;
    if (span <= 8 * count * columns.count) {
      lookahead.spans[0] = Lookahead::of(result, span);
      lookahead.spans[1] = followed_span<T>(job.finisher, result - job.result, span);
    }
    if (number + 1 < boxes.count()) lookahead.spans[2] = patches.span(boxes[number + 1], {0, plan.inputs});
    const Index lines = lines_for_each_tile<T>(lookahead, points * points, count, columns.count);

    RegularBlock<T> blocks[points * points];
    for (int i = 0; i < points * points; ++i) {
      blocks[i] = {batch,
                   columns.count,
                   weights.depth(i),
                   room.terms,
                   depth_offsets + i % points * weights.depth(0),
                   weights.at(i).from(0, columns.first),
                   room.sums + i * line_size<T>,
                   sums_pitch<T>,
                   batch * sums_pitch<T>,
                   false,
                   &lookahead,
                   lines};
    }
    T total = 0;
    for (Index first = 0; first < count; first += batch) {
      const Source<T> from{source,      patch_offsets + first, smaller(batch, count - first),
                           plan.inputs, patches.step(2),       patches.step(3)};
      for (int line = 0; line < points; ++line) {
        transform_line(from, line, room.terms);
        for (int i = line * points; i < (line + 1) * points; ++i) {
          blocks[i].rows = from.count;
          blocks[i].depth <= most_depth ? multiply_regular<line_size<T>>(blocks[i]) : multiply_deep(blocks[i]);
        }
      }
      total += write_outputs(room.sums, batch * sums_pitch<T>, room.targets + first, from.count, columns.count,
                             job.bias != nullptr ? job.bias + columns.first : nullptr, result);
    }
    if (needs_mending(total)) mend(job, outputs, columns);
    if (boxes.counts[3] == 1) return job.finish(outputs.first, outputs.size.volume(), columns);
    for (Four line = outputs.first; line[2] < outputs.first[2] + outputs.size[2]; ++line[2])
      job.finish(line, outputs.size[3], columns);
  }

 private:
  void transform_line(const Source<T>& from, int line, T* terms) const {
    Terms<T> to{terms, point_step(), line_size<T>, line_size<T>, batch * line_size<T>};
    for (Index down = 0; down < plan.down.terms[line]; ++down) {
      for (Index across = 0; across < plan.across.count(); ++across, to.data += pair_step())
        transform_inputs(plan, from, line, down, across, to);
    }
  }

  WEFT_NOINLINE static void multiply_deep(const RegularBlock<T>& whole) {
    RegularBlock<T> block = whole;
    for (Index d = 0, step = depth_block(whole.depth); d < whole.depth; d += step, block.accumulate = true) {
      block.depth = smaller(step, whole.depth - d);
      block.a_depths = whole.a_depths + d;
      block.b = whole.b.from(d, 0);
      multiply_regular<line_size<T>>(block);
    }
  }
};

// Returns false where memory runs out. Unless it `works`, it only borrows its scratch.
template <class T>
WEFT_NOINLINE bool run(const Correlation<T>& job, const Weights<T>& weights, Team team, Context& context, bool works) {
  const Plan& plan = weights.plan;
  // Weights that outgrow the second cache must serve more patches each time that they pass by.
  const Index least = vector_registers == 32 && plan.columns <= lanes<T> ? 32 : 24;  // whole tiles
  const Index batch = weights.size() <= 2 * window_room<T> ? least : weights.size() <= 8 * window_room<T> ? 48 : 72;
  const Index tasks = team.workers == 1 ? 1 : 2 * team.workers;
  const Index enough = larger(batch, divide_up(plan.patches.positions.volume(), 2 * tasks));
  const Boxes boxes(plan.patches, capped(context, Cap::convolution_positions, smaller<Index>(192, enough)), plan.inputs,
                    2 * window_room<T>);
  const Index columns = part_size(plan.columns, divide_up(tasks, boxes.count()), plan.columns, panel_width<T>);
  const Patches<T> patches(job.source, job.strides, plan.patches, boxes.size, plan.inputs, false);
  Correlator<T> correlator{job, plan, weights, boxes, patches, batch};

  const Index count = boxes.size.volume();
  const Index term_count = plan.pairs() * correlator.pair_step();
  const Scratch<T> staging(context, patches.staging_size(), team.workers);
  const Scratch<T> terms(context, term_count, team.workers);
  const Scratch<T> sums(context, divide_up(columns, line_size<T>) * batch * sums_pitch<T>, team.workers);
  const Scratch<Target> targets(context, count, team.workers);
  const Scratch<Index> tables(context, count + points * weights.depth(0));
  if (!staging || !terms || !sums || !targets || !tables) return false;
  if (!works) return true;

  fill_offsets(tables.data(), boxes.size, patches.position_steps(boxes.size));
  correlator.fill_depth_offsets(tables.data() + count);
  correlator.patch_offsets = tables.data();
  correlator.depth_offsets = tables.data() + count;
  const Index slices = divide_up(plan.columns, columns);
  for_each_task(context, team, boxes.count() * slices, [&](Index number, int worker) {
    const Index first = number % slices * columns;
    // A tile's spare rows would otherwise work on whatever the scratch held, which may be slow subnormal numbers.
    if (boxes[number / slices].size.volume() < batch)
      WEFT_LIBC(memset)(terms.data(worker), 0, static_cast<std::size_t>(term_count) * sizeof(T));
    correlator.run_task(number / slices, {first, smaller(columns, plan.columns - first)},
                        {staging.data(worker), terms.data(worker), sums.data(worker), targets.data(worker)});
  });
  return true;
}

}}}  // namespace weft::detail::kernels::WEFT_ISA::winograd
