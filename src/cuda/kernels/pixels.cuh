// Gives each thread one vector of channels of a dense [batch, depth, height, width, channels].
#pragma once

#include "cuda/kernels/vector.cuh"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

struct Pixel {
  Index image;
  Index place[3];  // depth, height and width
  Index channel;
};

struct Pixels {
  Index count;
  Divisor extents[3];
  Divisor vectors;

  Pixels(Index batch, Index depth, Index height, Index width, Index channel_vectors)
      : count(batch * depth * height * width * channel_vectors),
        extents{depth, height, width},
        vectors(channel_vectors) {}

  template <int N>
  WEFT_DEVICE Pixel own() const {
    Pixel pixel{thread_number(), {}, 0};
    pixel.channel = vectors.peel(pixel.image) * N;
    pixel.place[2] = extents[2].peel(pixel.image);
    pixel.place[1] = extents[1].peel(pixel.image);
    if (extents[0].value() > 1) pixel.place[0] = extents[0].peel(pixel.image);
    return pixel;
  }
};

// The places [first, end) along one axis.
struct Span {
  Index first;
  Index end;
};

}}  // namespace weft::detail::gpu::WEFT_RELEASE
