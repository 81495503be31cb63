// A convolution's weight gradient by Winograd's method. For each term, the tile's rows are the input's channels, its
// columns are the output's, and its depth is some patches. The terms' sums turn into the taps' once, at the end.
#pragma once

#include "weft/kernels/cpu/parallel.hpp"
#include "weft/kernels/cpu/scratch.hpp"
#include "weft/kernels/cpu/weight_sums.hpp"
#include "weft/kernels/cpu/winograd_plan.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA { namespace winograd {

// How one part's sums lie: [term, input, column], and then the bias's.
template <class T>
struct Sums {
  const Plan& plan;
  Index row = round_up(plan.columns, lanes<T>);
  Index term = spread_pitch<T>(round_up(plan.inputs, 8) * row);
  Index bias = plan.terms() * term;
  Index size = round_up(bias + row, line_size<T>);

  Index place(int line, Index down, int point, Index across) const {
    const Index before = (plan.down.terms_before[line] + down) * plan.across.terms_before[points];
    return (before + plan.across.terms_before[point] + across) * term;
  }

  // Writes one pair of groups' taps to `to`, [input, tap, column], for some inputs.
  WEFT_NOINLINE void lower_rows(const T* from, Index inputs, Index down, Index across, const Four& taps, T* to) const {
    const TapGroup rows = plan.down.groups[down];
    const TapGroup pixels = plan.across.groups[across];
    const T* sources[points][points];
    for (int line = 0; line < points; ++line) {
      for (int i = 0; i < points; ++i) {
        const bool exists = down < plan.down.terms[line] && across < plan.across.terms[i];
        sources[line][i] = from + (exists ? place(line, down, i, across) : 0);
      }
    }
    const Index input_step = taps.volume() * row;
    const Index line_step = plan.down.stride * taps[3] * row;
    const Index pixel_step = plan.across.stride * row;
    const Index width = row;
    to += (rows.first * taps[3] + pixels.first) * row;
    for (Index input = 0; input < inputs; ++input, to += input_step) {
      for (Index j = 0; j < width; j += lanes<T>) {
        Pack<T> lines[points][3];
        WEFT_UNROLL
        for (int i = 0; i < points; ++i) {
          const auto at = [&](int line)
                              WEFT_INLINE_LAMBDA { return Pack<T>::load(sources[line][i] + input * width + j); };
          lower(rows.taps, at(0), at(1), at(2), at(3), lines[i]);
        }
        WEFT_UNROLL
        for (int y = 0; y < 3; ++y) {
          Pack<T> sums[3];
          lower(pixels.taps, lines[0][y], lines[1][y], lines[2][y], lines[3][y], sums);
          WEFT_UNROLL
          for (int x = 0; x < 3; ++x) {
            if (y < rows.taps && x < pixels.taps) sums[x].store(to + y * line_step + x * pixel_step + j);
          }
        }
      }
    }
  }
};

// Sums the products of some boxes, for some lines of points and some inputs.
template <class T>
struct WeightSummer {
  const Plan& plan;
  const Sums<T>& layout;
  const Boxes& boxes;
  const Patches<T>& patches;
  const Patches<T>& gradients;
  Index batch;        // the most patches that are summed in registers
  Index input_pitch;  // between the patches' terms
  const Index* patch_offsets;
  const Index* gradient_offsets;
  const Index* depth_offsets;

  // One worker's scratch.
  struct Room {
    T *patches, *gradients, *input_terms, *gradient_terms;
  };

  Index input_size() const { return batch * input_pitch + line_size<T>; }
  Index gradient_size() const { return packed_size<T>(batch, plan.columns) + line_size<T>; }

  void add_up(Range range, Range lines, Range inputs, T* sums, const Room& room) const {
    const Range columns{0, plan.columns};
    bool accumulate = false;
    for (Index at = range.first; at < range.first + range.count; ++at) {
      const Box box = boxes[at];
      const Index count = box.size.volume();
      const Index step = even_block(count, batch);
      const T* const x = patches.read(box, inputs, room.patches);
      const T* const g = gradients.read(box, columns, room.gradients);
      Lookahead lookahead{};
      if (at + 1 < boxes.count())
        lookahead = {{patches.span(boxes[at + 1], inputs), gradients.span(boxes[at + 1], columns)}};
      RegularBlock<T> block{
          inputs.count,
          plan.columns,
          0,
          nullptr,
          depth_offsets,
          packed_panels<T>(room.gradient_terms, batch, plan.columns),
          nullptr,
          layout.row,
          line_size<T>,
          false,
          &lookahead,
          lines_for_each_tile<T>(lookahead, divide_up(count, step) * lines.count * points, inputs.count, plan.columns)};
      for (Index first = 0; first < count; first += step, accumulate = true) {
        const Index depth = block.depth = smaller(step, count - first);
        block.accumulate = accumulate;
        for (auto line = static_cast<int>(lines.first); line < lines.first + lines.count; ++line) {
          transform_gradients({g, gradient_offsets + first, depth, plan.columns, gradients.step(2), gradients.step(3)},
                              line, room);
          // The second point of the second line is the sum of a patch's four gradients.
          if (line == 1 && inputs.first == 0) add_bias(room.gradient_terms + gradient_size(), depth, sums, accumulate);
          add_line({x, patch_offsets + first, depth, inputs.count, patches.step(2), patches.step(3)}, line,
                   sums + inputs.first * layout.row, room, block);
        }
      }
    }
  }

 private:
  void transform_gradients(const Source<T>& from, int line, const Room& room) const {
    const Index pitch = panel_pitch<T>(plan.columns);
    transform<0, T>(from, blend_at(0, line),
                    {room.gradient_terms, gradient_size(), pitch, panel_width<T>, batch * pitch});
  }

  void add_bias(const T* terms, Index depth, T* sums, bool accumulate) const {
    const Panels<T> panels = packed_panels(terms, batch, plan.columns);
    for (Index j = 0; j < layout.row; j += panel_width<T>) {
      sum_columns(panels.from(0, j).first, depth, smaller(panel_width<T>, layout.row - j), sums + layout.bias + j,
                  accumulate);
    }
  }

  void add_line(const Source<T>& from, int line, T* sums, const Room& room, RegularBlock<T>& block) const {
    const Terms<T> to{room.input_terms, input_size(), input_pitch, highest<Index>, 0};
    const Index gradient_step = gradient_size();
    for (Index down = 0; down < plan.down.terms[line]; ++down) {
      for (Index across = 0; across < plan.across.count(); ++across) {
        transform_inputs(plan, from, line, down, across, to);
        for (int i = 0; i < points; ++i) {
          if (across >= plan.across.terms[i]) continue;
          block.a = to.data + i * to.point_step;
          block.b.first.data = room.gradient_terms + i * gradient_step;
          block.c = sums + layout.place(line, down, i, across);
          multiply_regular<1>(block);
        }
      }
    }
  }
};

// Joins the parts' sums, and writes them as weights.
template <class T>
void finish_weights(const ConvolutionWeightGradient<T>& kernel, const Sums<T>& layout, T* sums, Index parts,
                    Context& context) {
  constexpr Index inputs_at_once = 8;
  const Plan& plan = layout.plan;
  const Four taps = forward_sweep(kernel.shape).taps;
  const Index patch = taps.volume();
  const Team team = team_for(context, Gate::convolution, work_of(parts * layout.size, 32));
  const Scratch<T> lowered(context, inputs_at_once * patch * layout.row, team.workers);
  if (!lowered) return;
  if (kernel.bias != nullptr) join_parts(sums + layout.bias, parts, layout.size, plan.columns, kernel.bias);
  for_each_task(context, team, divide_up(plan.inputs, inputs_at_once), [&](Index number, int worker) {
    const Index first = number * inputs_at_once;
    const Index inputs = smaller(inputs_at_once, plan.inputs - first);
    T* const rows = sums + first * layout.row;
    for (T* term = rows; term < rows + layout.bias && parts > 1; term += layout.term)
      join_parts(term, parts, layout.size, inputs * layout.row, term);
    for (Index pair = 0; pair < plan.pairs(); ++pair)
      layout.lower_rows(rows, inputs, pair / plan.across.count(), pair % plan.across.count(), taps,
                        lowered.data(worker));
    write_weights(lowered.data(worker), layout.row, inputs * patch, plan.columns, kernel.weight + first * patch,
                  plan.inputs * patch);
  });
}

template <class T>
WEFT_NOINLINE void run(const ConvolutionWeightGradient<T>& kernel, const Plan& plan, Context& context) {
  const Sums<T> layout{plan};
  const Boxes boxes(plan.patches, 128, smaller<Index>(plan.inputs, 64), window_room<T>);
  const Index parts = weight_gradient_parts(boxes, layout.size);
  const Team team = team_for(context, Gate::convolution, work_of(layout.size, plan.patches.positions.volume()));

  // A task's sums should stay in the second cache. Lines of points share no transform, so they are cut first.
  const Index wanted =
      larger(divide_up(team.workers == 1 ? 1 : 2 * team.workers, parts), divide_up(layout.size, window_room<T>));
  const Index line_parts = wanted > 2 ? 4 : wanted;
  const Index inputs = part_size(plan.inputs, divide_up(wanted, line_parts), plan.inputs, 48);
  const Index slices = line_parts * divide_up(plan.inputs, inputs);

  Sweep pairs = plain_sweep(forward_sweep(kernel.shape).positions);
  pairs.positions = plan.patches.positions;
  pairs.taps[2] = pairs.taps[3] = pairs.stride[2] = pairs.stride[3] = 2;
  const Patches<T> patches(kernel.input, kernel.input_strides, plan.patches, boxes.size, inputs, false);
  const Patches<T> gradients(kernel.output, kernel.output_strides, pairs, boxes.size, plan.columns, false);

  const Index count = boxes.size.volume();
  constexpr Index batch = 64;
  const Scratch<Index> tables(context, 2 * count + batch);
  if (!tables) return;
  const WeightSummer<T> summer{plan,
                               layout,
                               boxes,
                               patches,
                               gradients,
                               batch,
                               spread_pitch<T>(round_up(inputs, larger(lanes<T>, 8))),
                               tables.data(),
                               tables.data() + count,
                               tables.data() + 2 * count};
  const Scratch<T> sums(context, parts * layout.size);
  const Scratch<T> staging(context, patches.staging_size(), team.workers);
  const Scratch<T> gradient_staging(context, gradients.staging_size(), team.workers);
  const Scratch<T> input_terms(context, points * summer.input_size(), team.workers);
  const Scratch<T> gradient_terms(context, points * summer.gradient_size(), team.workers);
  if (!sums || !staging || !gradient_staging || !input_terms || !gradient_terms) return;

  fill_offsets(tables.data(), boxes.size, patches.position_steps(boxes.size));
  fill_offsets(tables.data() + count, boxes.size, gradients.position_steps(boxes.size));
  fill_multiples(tables.data() + 2 * count, batch, summer.input_pitch);
  for_each_task(context, team, parts * slices, [&](Index number, int worker) {
    const Index part = number / slices;
    const Index first = number % slices / line_parts * inputs;
    const Index lines = points / line_parts;
    // A tile's spare rows would otherwise work on whatever the scratch held, which may be slow subnormal numbers.
    if (plan.inputs % 8 != 0)
      WEFT_LIBC(memset)(input_terms.data(worker), 0,
                        static_cast<std::size_t>(points * summer.input_size()) * sizeof(T));
    summer.add_up(
        boxes_of_part(boxes, parts, part), {number % line_parts * lines, lines},
        {first, smaller(inputs, plan.inputs - first)}, sums.data() + part * layout.size,
        {staging.data(worker), gradient_staging.data(worker), input_terms.data(worker), gradient_terms.data(worker)});
  });
  finish_weights(kernel, layout, sums.data(), parts, context);
}

}}}  // namespace weft::detail::kernels::WEFT_ISA::winograd
