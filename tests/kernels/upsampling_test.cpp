#include "weft/kernels/upsampling.hpp"

#include "kernels/image_support.hpp"

namespace weft::test { namespace {

using namespace detail;
using namespace detail::kernels;

template <class T>
std::vector<Sample<T>> samples_of(const SampledAxis<T>& axis, Index at) {
  Sample<T> samples[SampledAxis<T>::most_samples];
  axis.sample(at, samples);
  return {samples, samples + axis.samples()};
}

// Calls `visit(output pixel, input pixel, weight)` for each entry of the map's matrix.
template <class T, class Visit>
void for_each_entry(const Resampling<T>& map, Visit visit) {
  for (Index pixel = 0; pixel < map.batch * map.depth.output * map.height.output * map.width.output; ++pixel) {
    const Index row = pixel / map.width.output;
    const Index plane = row / map.height.output;
    for (const auto d : samples_of(map.depth, plane % map.depth.output)) {
      for (const auto h : samples_of(map.height, row % map.height.output)) {
        for (const auto w : samples_of(map.width, pixel % map.width.output)) {
          const Index line = (plane / map.depth.output * map.depth.input + d.index) * map.height.input + h.index;
          visit(pixel, line * map.width.input + w.index, double{d.weight} * h.weight * w.weight);
        }
      }
    }
  }
}

template <class T>
void check(Draw& draw) {
  const Index rank = draw.between(1, 3);
  const auto sampling = static_cast<Sampling>(draw.between(0, 3));
  const auto axis = [&](Index least) -> SampledAxis<T> {
    if (rank < least) return {1, 1, 1, Sampling::nearest, false};
    const Index input = draw.between(1, 16 / rank);
    const Index output = draw.between(1, 20 / rank);
    return {input, output, static_cast<T>(input) / static_cast<T>(output), sampling, draw.coin()};
  };
  const Resampling<T> map{draw.between(0, 3), draw.between(1, 35), axis(3), axis(2), axis(1)};
  const Index inputs = map.batch * map.depth.input * map.height.input * map.width.input;
  const Index outputs = map.batch * map.depth.output * map.height.output * map.width.output;
  for (const bool transposed : {false, true}) {
    const Index pitch = map.channels + (draw.coin() ? 0 : 3);
    const auto source = draw.values<T>((transposed ? outputs : inputs) * pitch);
    std::vector<double> want((transposed ? inputs : outputs) * map.channels);
    for_each_entry(map, [&](Index output, Index input, double weight) {
      for (Index c = 0; c < map.channels; ++c) {
        want[(transposed ? input : output) * map.channels + c] +=
            weight * source[(transposed ? output : input) * pitch + c];
      }
    });
    std::vector<T> target(want.size(), 9);
    launch_every_way(Interpolate<T>{source.data(), target.data(), pitch, map, transposed}, Gate::upsampling,
                     {Cap::upsampling_rows}, target);
    expect_near(target, want);
  }
}

TEST(UpsamplingKernel, MatchesItsMatrixAndTheTranspose) {
  Draw draw(1);
  for (int round = 0; round < 120 && !HasFailure(); ++round) {
    SCOPED_TRACE(round);
    (round % 4 == 0 ? check<double> : check<float>)(draw);
  }
}

}}  // namespace weft::test
