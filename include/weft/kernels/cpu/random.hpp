#pragma once

#include "weft/kernels/cpu/math.hpp"
#include "weft/kernels/cpu/parallel.hpp"
#include "weft/kernels/random.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

// The values of a few counters in a row, side by side so that the arithmetic is on vectors.
template <class T>
struct DrawBlock {
  static constexpr int counters = lanes<float>;
  static constexpr int per_counter = 16 / sizeof(T);
  static constexpr int size = counters * per_counter;

  T values[as_size(per_counter)][as_size(counters)];

  WEFT_HOST_DEVICE void draw(const Draw<T>& kernel, RandomStream stream, Index block) {
    std::uint32_t words[4][as_size(counters)];
    for (int j = 0; j < counters; ++j) {
      const auto counter = static_cast<std::uint64_t>(block) * counters + static_cast<std::uint64_t>(j);
      words[0][j] = static_cast<std::uint32_t>(counter);
      words[1][j] = static_cast<std::uint32_t>(counter >> 32);
      words[2][j] = static_cast<std::uint32_t>(stream.draws);
      words[3][j] = static_cast<std::uint32_t>(stream.draws >> 32);
    }
    philox(stream.seed, words);
    for (int i = 0; i < per_counter; ++i) {
      for (int j = 0; j < counters; ++j) {
        if constexpr (sizeof(T) == 4) {
          values[i][j] = static_cast<T>(static_cast<std::int32_t>(words[i][j] >> 8)) * 0x1p-24F;
        } else {
          values[i][j] = from_bits(kernel, std::uint64_t{words[2 * i + 1][j]} << 32 | words[2 * i][j]);
        }
      }
    }
    if constexpr (is_real<T>) {
      for (int i = 0; i < per_counter; i += 2) {
        for (int j = 0; j < counters; j += lanes<T>) shape_pair(kernel, &values[i][j], &values[i + 1][j]);
      }
    }
  }

  WEFT_HOST_DEVICE static T from_bits(const Draw<T>& kernel, std::uint64_t bits) {
    if constexpr (is_real<T>) {
      return static_cast<T>(static_cast<std::int64_t>(bits >> 11)) * 0x1p-53;
    } else {
      const auto low = static_cast<std::uint64_t>(kernel.first);
      return static_cast<T>(low + bits % (static_cast<std::uint64_t>(kernel.second) - low));
    }
  }

  // Turns two vectors that are uniform in [0, 1) into the distribution.
  WEFT_HOST_DEVICE static void shape_pair(const Draw<T>& kernel, T* left, T* right) {
    Pack<T> u = Pack<T>::load(left);
    Pack<T> v = Pack<T>::load(right);
    const Pack<T> first = kernel.first;
    const Pack<T> second = kernel.second;
    if (kernel.distribution == Distribution::normal) {  // Box and Muller's transform
      const Pack<T> radius = sqrt(-2 * log(1 - u)) * second;
      const Pack<T> angle = v * static_cast<T>(6.283185307179586);
      if constexpr (sizeof(T) == 4) {  // the same bits as below, without 4 KB of code for huge angles
        u = fma(radius, near_turned_sine(angle, 1), first);
        v = fma(radius, near_turned_sine(angle, 0), first);
      } else {
        u = fma(radius, cos(angle), first);
        v = fma(radius, sin(angle), first);
      }
    } else if (kernel.distribution == Distribution::uniform) {
      u = fma(u, second - first, first);
      v = fma(v, second - first, first);
    } else {
      u = where(u < first, second, 0);
      v = where(v < first, second, 0);
    }
    u.store(left);
    v.store(right);
  }
};

template <class T>
void run(const Draw<T>& kernel, Context& context) {
  using Block = DrawBlock<T>;
#ifdef WEFT_FREESTANDING
  const RandomStream stream{kernel.stream->seed, kernel.stream->draws++};
#else
  const RandomStream stream{kernel.stream->seed, WEFT_FETCH_ADD(kernel.stream->draws, 1)};
#endif
  const Team team = team_for(context, Gate::random, kernel.count);
  for_each_range(context, team, Cap::random_elements, kernel.count, Block::size, [&](Index begin, Index end, int) {
    Block block;
    for (Index first = begin - begin % Block::size; first < end; first += Block::size) {
      block.draw(kernel, stream, first / Block::size);
      const auto last = static_cast<unsigned>(smaller<Index>(Block::size, end - first));
      for (auto i = static_cast<unsigned>(larger<Index>(begin - first, 0)); i < last; ++i) {
        kernel.out[first + static_cast<Index>(i)] = block.values[i % Block::per_counter][i / Block::per_counter];
      }
    }
  });
}

}}  // namespace weft::detail::kernels::WEFT_ISA
