// Antialiased resizing. A filter is widened by the scale when shrinking, and runs along the rows and then down the
// columns. Bytes use 22-bit fixed point and are rounded after each pass, which is what makes them equal Pillow's.
#include <algorithm>
#include <cmath>

#include "datasets/support.hpp"

namespace weft::detail::loading { inline namespace WEFT_RELEASE {
namespace {

using kernels::Sampling;

template <class T>
struct Arithmetic {
  using Sum = double;
  static constexpr Sum start = 0;
  static Sum weight(double value) { return value; }
  static T finish(Sum sum) { return static_cast<T>(sum); }
};

template <>
struct Arithmetic<std::uint8_t> {
  using Sum = std::int32_t;
  static constexpr int bits = 22;
  static constexpr Sum start = 1 << (bits - 1);
  static Sum weight(double value) { return static_cast<Sum>(std::lround(value * (1 << bits))); }
  static std::uint8_t finish(Sum sum) { return static_cast<std::uint8_t>(std::clamp(sum >> bits, 0, 255)); }
};

// The cubic is Keys's, with a = -0.5.
double filter(Sampling sampling, double distance) {
  const double x = std::abs(distance);
  if (sampling == Sampling::linear) return x < 1 ? 1 - x : 0;
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0;
}

// For each output along one axis, the inputs that it mixes.
template <class T>
class Taps {
 public:
  using Sum = typename Arithmetic<T>::Sum;

  Taps(Index inputs, Index outputs, Sampling sampling) {
    const double scale = static_cast<double>(inputs) / static_cast<double>(outputs);
    const double stretch = std::max(scale, 1.0);
    const double reach = (sampling == Sampling::cubic ? 2 : 1) * stretch;
    const bool mixes = inputs != outputs && (sampling == Sampling::linear || sampling == Sampling::cubic);
    std::vector<double> exact;
    starts_.push_back(0);
    for (Index at = 0; at < outputs; ++at) {
      const double centre = (static_cast<double>(at) + 0.5) * scale;
      exact.clear();
      if (mixes) {
        firsts_.push_back(std::max<Index>(static_cast<Index>(std::floor(centre - reach + 0.5)), 0));
        const Index last = std::min(static_cast<Index>(std::floor(centre + reach + 0.5)), inputs);
        for (Index input = firsts_.back(); input < last; ++input) {
          exact.push_back(filter(sampling, (static_cast<double>(input) - centre + 0.5) * (1 / stretch)));
        }
      } else {
        firsts_.push_back((2 * at + (sampling == Sampling::nearest ? 0 : 1)) * inputs / (2 * outputs));
        exact.push_back(1);
      }
      double total = 0;
      for (const double weight : exact) total += weight;
      for (const double weight : exact) weights_.push_back(Arithmetic<T>::weight(weight / total));
      starts_.push_back(weights_.size());
    }
  }

  Index first(Index output) const { return firsts_[static_cast<std::size_t>(output)]; }

  std::span<const Sum> weights(Index output) const {
    const auto at = static_cast<std::size_t>(output);
    return {weights_.data() + starts_[at], weights_.data() + starts_[at + 1]};
  }

 private:
  std::vector<Index> firsts_;
  std::vector<std::size_t> starts_;
  std::vector<Sum> weights_;
};

// One row of `Planes` planes at once, since a photo's channels lie side by side.
template <int Planes, class T>
void resample_row(const T* from, Index plane_step, Index step, const Taps<T>& taps, T* to, Index width, Index area) {
  using Sum = typename Arithmetic<T>::Sum;
  for (Index x = 0; x < width; ++x) {
    Sum sums[Planes];
    std::fill_n(sums, Planes, Arithmetic<T>::start);
    Index at = taps.first(x) * step;
    for (const Sum weight : taps.weights(x)) {
      WEFT_UNROLL
      for (int plane = 0; plane < Planes; ++plane) sums[plane] += weight * from[at + plane * plane_step];
      at += step;
    }
    WEFT_UNROLL
    for (int plane = 0; plane < Planes; ++plane) to[plane * area + x] = Arithmetic<T>::finish(sums[plane]);
  }
}

template <class T>
bool resample_planes(const T* from, const Layout& layout, T* to, Index height, Index width, Sampling sampling) try {
  using Sum = typename Arithmetic<T>::Sum;
  const int rank = layout.rank();
  const Index rows = layout.extents[rank - 2];
  const Index columns = layout.extents[rank - 1];
  const Taps<T> across(columns, width, sampling);
  const Taps<T> down(rows, height, sampling);
  const Index group = rank > 2 && layout.extents[rank - 3] % 3 == 0 ? 3 : 1;
  const Index plane_step = rank > 2 ? layout.strides[rank - 3] : 0;
  const Index area = rows * width;
  const Block between(static_cast<std::size_t>(group * area) * sizeof(T));
  std::vector<Sum> sums(static_cast<std::size_t>(width));

  for (Index plane = 0; plane < product(layout.extents, 0, rank - 2); plane += group) {
    const T* first = from + layout.offset_of(plane * rows * columns);
    for (Index y = 0; y < rows; ++y) {
      (group == 3 ? resample_row<3, T> : resample_row<1, T>)(first + y * layout.strides[rank - 2], plane_step,
                                                             layout.strides[rank - 1], across,
                                                             between.data<T>() + y * width, width, area);
    }
    for (Index line = 0; line < group * height; ++line) {
      std::fill(sums.begin(), sums.end(), Arithmetic<T>::start);
      const T* input = between.data<T>() + line / height * area + down.first(line % height) * width;
      for (const Sum weight : down.weights(line % height)) {
        for (Sum& sum : sums) sum += weight * *input++;
      }
      for (const Sum sum : sums) *to++ = Arithmetic<T>::finish(sum);
    }
  }
  return true;
} catch (const std::exception&) {
  return false;
}

}  // namespace

bool resample(const std::uint8_t* from, const Layout& layout, std::uint8_t* to, Index height, Index width,
              Sampling sampling) noexcept {
  return resample_planes(from, layout, to, height, width, sampling);
}

bool resample(const float* from, const Layout& layout, float* to, Index height, Index width,
              Sampling sampling) noexcept {
  return resample_planes(from, layout, to, height, width, sampling);
}

}}  // namespace weft::detail::loading::WEFT_RELEASE
