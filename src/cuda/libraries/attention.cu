// Attention that cuDNN does not take, as matrix products around a softmax. It works on a band of queries at a time,
// in all heads, so that memory grows only as the inputs do.
#include "cuda/libraries/attention_rows.cuh"
#include "cuda/libraries/fused_attention.hpp"
#include "cuda/libraries/product.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

namespace {

using kernels::Attention;
using kernels::AttentionGradient;
using kernels::Heads;

// Each of the four arrays is [batch..., queries, pitch]. Where T is its own Wide, they are two.
template <class T>
struct Band {
  Attention<T> kernel;
  Index first, queries;
  Index keys;  // those that some query of the band sees
  Index pitch;
  Wide<T>* scores;
  T* weights;
  Wide<T>* for_weights;  // this and the rest are null in the forward pass
  T* for_scores;
  Heads<T> for_bias;
};

// One query's scores, shared by a warp.
template <class T>
struct ScoreLine {
  using Real = Wide<T>;

  const Band<T>& band;
  Team warp;
  Index number = warp.line();
  Index head = number / band.queries;
  Index query = band.first + number % band.queries;
  Index start = number * band.pitch;
  Real top = 0, total = 0;

  template <class U>
  __device__ U* row_of(const Heads<U>& heads) const {
    return row_in(heads, band.kernel.batch, head, query);
  }

  // Calls `body(key, dropout's factor)`. The factor is 1 unless `Drops`.
  template <bool Drops, class Body>
  __device__ void for_each_key(Body body) const {
    const Attention<T>& kernel = band.kernel;
    const bool drops = Drops && kernel.seed != nullptr;
    const Real kept = kernel.dropout < 1 ? 1 / (1 - kernel.dropout) : 0;
    for_keys(kernel, warp, head, query, band.keys, drops, [&](Index key, bool dropped) {
      body(key, !drops ? Real{1} : dropped ? Real{0} : kept);
    });
  }

  // Leaves exp(score - top) in place of each score.
  __device__ void exponentiate() {
    const Attention<T>& kernel = band.kernel;
    const T* const bias = row_of(kernel.bias);
    const bool* const allowed = row_of(kernel.allowed);
    const int across = kernel.batch.size() + 1;
    Real* const scores = band.scores + start;
    const Real none = -static_cast<Real>(INFINITY);
    Real best = none;
    for_each_key<false>([&](Index key, Real) {
      Real score = scores[key];
      if (bias != nullptr) score += convert<Real>(bias[key * kernel.bias.strides[across]]);
      if (allowed != nullptr && !allowed[key * kernel.allowed.strides[across]]) score += none;
      if (kernel.causal && key > query) score = none;
      scores[key] = score;
      best = larger(best, score);
    });
    best = warp.fold(best, [](Real a, Real b) { return larger(a, b); });
    top = best == none ? 0 : best;  // a query that sees no key then gets weights of 0, and not NaN
    Real sum = 0;
    for_each_key<false>([&](Index key, Real) { sum += scores[key] = ::exp(scores[key] - top); });
    total = warp.sum(sum);
  }

  __device__ Real reciprocal() const { return total == 0 ? 0 : 1 / total; }

  __device__ void weigh() const {
    const Real share = reciprocal();
    for_each_key<true>(
        [&](Index key, Real kept) { band.weights[start + key] = convert<T>(band.scores[start + key] * share * kept); });
    const Attention<T>& kernel = band.kernel;
    if (kernel.statistics != nullptr && warp.rank() == 0) {
      kernel.statistics[head * kernel.queries + query] = top + ::log(total);
    }
  }

  __device__ void differentiate() const {
    const Real share = reciprocal();
    Real sum = 0;
    for_each_key<true>(
        [&](Index key, Real kept) { sum += band.scores[start + key] * band.for_weights[start + key] * kept; });
    const Real mean = warp.sum(sum) * share;
    T* const for_bias = row_of(band.for_bias);
    for_each_key<true>([&](Index key, Real kept) {
      const Real weight = band.scores[start + key] * share;
      const T slope = convert<T>(weight * (band.for_weights[start + key] * kept - mean));
      band.weights[start + key] = convert<T>(weight * kept);
      band.for_scores[start + key] = slope;
      if (for_bias != nullptr) for_bias[key] = slope;
    });
  }
};

template <class T>
__global__ void weigh_band(const __grid_constant__ Band<T> band, Team warp) {
  if (warp.line() >= product(band.kernel.batch) * band.queries) return;
  ScoreLine<T> line{band, warp};
  line.exponentiate();
  band.for_scores == nullptr ? line.weigh() : line.differentiate();
}

// As many queries as the limit on scores allows, and enough to fill a tile of a product.
Index band_height(Index heads, Index queries, Index keys, Index most_scores) {
  constexpr Index unit = 32;
  return smaller(queries, larger(unit, most_scores / (heads * keys) / unit * unit));
}

// What both passes do.
template <class T>
class Bands {
 public:
  using Real = Wide<T>;

  Bands(Context& context, const Attention<T>& kernel, bool backward)
      : context_(context),
        kernel_(kernel),
        height_(band_height(product(kernel.batch), kernel.queries, kernel.keys,
                            context.attachment<LibraryLimits>().most_scores)),
        size_(product(kernel.batch) * height_ * round_up(kernel.keys, 8)),
        pairs_(backward ? 2 : 1),
        room_(context, static_cast<std::size_t>(pairs_ * size_) * (sizeof(Real) + (is_half<T> ? sizeof(T) : 0))),
        keys_(stage(kernel.key, kernel.depth)),
        values_(stage(kernel.value, kernel.value_depth)) {}

  bool is_one() const { return height_ == kernel_.queries; }

  // Calls `body(band, its queries, the keys that it sees, their values)` once the band has its scores.
  template <class Body>
  Outcome for_each(const Body& body) const {
    if (!room_) return room_.failure();
    WEFT_TRY(keys_.load());
    WEFT_TRY(values_.load());
    Real* const wide = room_.as<Real>();
    T* const narrow = reinterpret_cast<T*>(is_half<T> ? wide + pairs_ * size_ : wide);
    const Strided<const T> all = head_matrices(kernel_.query, kernel_.batch, kernel_.queries, kernel_.depth);
    for (Index first = 0; first < kernel_.queries; first += height_) {
      const Index queries = smaller(height_, kernel_.queries - first);
      const Index seen = kernel_.causal && !is_one() ? smaller(kernel_.keys, first + queries) : kernel_.keys;
      Band<T> band{kernel_, first, queries, seen, round_up(seen, 8), wide, narrow, nullptr, nullptr, {}};
      if (pairs_ == 2) {
        band.for_weights = wide + size_;
        band.for_scores = narrow + size_;
      }
      const Strided<const T> own = all.narrowed(-2, first, queries);
      const Strided<const T> keys = keys_->narrowed(-2, 0, seen);
      WEFT_TRY(multiply<T, Real>(context_, {own, keys.transposed(), array(band, band.scores), kernel_.scale}));
      WEFT_TRY(body(band, own, keys, values_->narrowed(-2, 0, seen)));
    }
    return {};
  }

  template <class U>
  static Strided<U> array(const Band<T>& band, U* data) {
    const Strided<U> padded{data, row_major_layout(joined(band.kernel.batch, {band.queries, band.pitch}))};
    return padded.narrowed(-1, 0, band.keys);
  }

  Outcome weigh(const Band<T>& band) const {
    const Team warp{bits_for(warp_threads)};
    return launch(context_, weigh_band<T>, warp.grid(product(kernel_.batch) * band.queries), band, warp);
  }

 private:
  // What each band's product would copy is copied once.
  Staged<const T> stage(const Heads<const T>& heads, Index depth) const {
    const Strided<const T> x = head_matrices(heads, kernel_.batch, kernel_.keys, depth);
    const bool stays = is_one() || single_stride(x.layout, kernel_.batch.size());
    return {context_, x, stays ? std::nullopt : std::optional(row_major_layout(x.layout.extents))};
  }

  Context& context_;
  const Attention<T>& kernel_;
  Index height_, size_, pairs_;
  Scratch room_;
  Staged<const T> keys_, values_;
};

// The gradient for the keys or for the values, to which every band adds. Several are summed in the wide type.
template <class T>
class KeyGradient {
 public:
  KeyGradient(Context& context, const Strided<T>& result, bool is_one_band)
      : context_(context),
        result_(result),
        sums_(result.data != nullptr && !is_one_band),
        room_(context, sums_ ? static_cast<std::size_t>(result.layout.count()) * sizeof(Wide<T>) : 0),
        total_{room_.as<Wide<T>>(), row_major_layout(result.layout.extents)} {}

  Outcome start() const { return !room_ ? room_.failure() : sums_ ? clear_array(context_, total_) : Outcome{}; }

  // Adds scale * band^T x rows.
  Outcome add(const Strided<const T>& band, const Strided<const T>& rows, Wide<T> scale) const {
    if (result_.data == nullptr) return {};
    if (!sums_) return multiply<T, T>(context_, {band.transposed(), rows, result_, scale});
    const Strided<Wide<T>> seen = total_.narrowed(-2, 0, band.layout.extents.back());
    return multiply<T, Wide<T>>(context_, {band.transposed(), rows, seen, scale, true});
  }

  Outcome finish() const { return sums_ ? copy_array(context_, result_, total_) : Outcome{}; }

 private:
  Context& context_;
  Strided<T> result_;
  bool sums_;
  Scratch room_;
  Strided<Wide<T>> total_;
};

// Single queries whose heads share their keys and values are the rows of one head, which then reads those once.
template <class T>
Attention<T> with_shared_heads_as_rows(Attention<T> kernel) {
  const int last = kernel.batch.size() - 1;
  if (kernel.queries != 1 || kernel.causal || last < 0 || kernel.key.strides[last] != 0 ||
      kernel.value.strides[last] != 0) {
    return kernel;
  }
  kernel.queries = kernel.batch[last];
  kernel.batch = part(kernel.batch, 0, last);
  const auto drop = [](auto& heads, int axis) {
    if (heads.data != nullptr) heads.strides = without(heads.strides, axis);
  };
  drop(kernel.key, last), drop(kernel.value, last);
  drop(kernel.query, last + 1), drop(kernel.out, last + 1), drop(kernel.bias, last + 1), drop(kernel.allowed, last + 1);
  return kernel;
}

// Whether cuDNN took the call, for better or worse. If not, the profiler is told.
template <class T, class Kernel>
bool try_fused(Context& context, const Kernel& kernel, Outcome& outcome) {
  if constexpr (is_half<T>) {
    outcome = attend_fused(context, kernel);
    if (!is_declined(outcome)) return true;
  }
  if (context.detour == nullptr) context.detour = "not fused";
  return false;
}

}  // namespace

// In both passes there is at least one head, one query and one key.
template <class T>
Outcome run(const Attention<T>& given, Context& context) {
  const Attention<T> kernel = with_shared_heads_as_rows(given);
  if (Outcome outcome; try_fused<T>(context, kernel, outcome)) return outcome;
  const Strided<T> out = head_matrices(kernel.out, kernel.batch, kernel.queries, kernel.value_depth);
  const Bands<T> bands(context, kernel, false);
  return bands.for_each([&](const Band<T>& band, const auto& /*queries*/, const auto& /*keys*/, const auto& values) {
    WEFT_TRY(bands.weigh(band));
    return multiply<T, T>(context,
                          {bands.array(band, band.weights), values, out.narrowed(-2, band.first, band.queries)});
  });
}

// It finds the weights again from whole rows of scores, and so reads neither the result nor the statistics.
template <class T>
Outcome run(const AttentionGradient<T>& kernel, Context& context) {
  if (Outcome outcome; try_fused<T>(context, kernel, outcome)) return outcome;
  const Attention<T>& forward = kernel.forward;
  const Extents& batch = forward.batch;
  const Strided<const T> for_out = head_matrices(kernel.out, batch, forward.queries, forward.value_depth);
  const Strided<T> for_query = head_matrices(kernel.query, batch, forward.queries, forward.depth);
  const Bands<T> bands(context, forward, true);
  const KeyGradient<T> for_key(context, head_matrices(kernel.key, batch, forward.keys, forward.depth), bands.is_one());
  const KeyGradient<T> for_value(context, head_matrices(kernel.value, batch, forward.keys, forward.value_depth),
                                 bands.is_one());
  WEFT_TRY(for_key.start());
  WEFT_TRY(for_value.start());
  const auto add_band = [&](Band<T> band, const auto& queries, const auto& keys, const auto& values) -> Outcome {
    const Strided<const T> given = for_out.narrowed(-2, band.first, band.queries);
    WEFT_TRY(multiply<T, Wide<T>>(context, {given, values.transposed(), bands.array(band, band.for_weights)}));
    band.for_bias = kernel.bias;
    WEFT_TRY(bands.weigh(band));
    const Strided<const T> slopes = bands.array(band, band.for_scores);
    WEFT_TRY(for_key.add(slopes, queries, forward.scale));
    WEFT_TRY(for_value.add(bands.array(band, band.weights), given, 1));
    if (for_query.data == nullptr) return {};
    return multiply<T, T>(context, {slopes, keys, for_query.narrowed(-2, band.first, band.queries), forward.scale});
  };
  WEFT_TRY(bands.for_each(add_band));
  WEFT_TRY(for_key.finish());
  return for_value.finish();
}

}}  // namespace weft::detail::gpu::WEFT_RELEASE

#include "cuda/entry.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

WEFT_COMPILE_CUDA_FLOATING(kernels::Attention)
WEFT_COMPILE_CUDA_FLOATING(kernels::AttentionGradient)

}}  // namespace weft::detail::gpu::WEFT_RELEASE
