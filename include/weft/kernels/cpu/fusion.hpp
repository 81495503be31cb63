// A kernel's side of a replay's requests. All of it folds away in a freestanding build.
#pragma once

#include "weft/kernels/cpu/scratch.hpp"
#include "weft/kernels/cpu/tile.hpp"
#include "weft/kernels/fusion.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

WEFT_INLINE Fusion* fusion_of([[maybe_unused]] const Context& context) {
#ifdef WEFT_FREESTANDING
  return nullptr;
#else
  return context.fusion;
#endif
}

WEFT_INLINE bool is_followed(const Context& context) {
  return fusion_of(context) != nullptr && fusion_of(context)->follower.run != nullptr;
}

// Hands the finished regions of a result to the follower, if there is one.
class Finisher {
 public:
  Finisher() = default;

#ifdef WEFT_FREESTANDING
  WEFT_INLINE explicit Finisher(const Context& /*context*/) {}
  WEFT_INLINE explicit operator bool() const { return false; }
  WEFT_INLINE void operator()(const Region& /*region*/) const {}
  WEFT_INLINE const void* input() const { return nullptr; }
  WEFT_INLINE const Ending* take_ending(Index /*channels*/) { return nullptr; }
#else
  // Takes the follower on, which promises it every element of the result.
  WEFT_INLINE explicit Finisher(const Context& context) {
    if (context.fusion == nullptr) return;
    follower_ = context.fusion->follower;
    ending_ = context.fusion->ending;
    context.fusion->follower = {};
  }

  // Promises to apply the ending to a result whose last axis is `channels`, if there is one that fits.
  WEFT_INLINE const Ending* take_ending(Index channels) {
    if (ending_ == nullptr || (ending_->means != nullptr && ending_->channels != channels)) return nullptr;
    follower_ = ending_->then;
    return ending_;
  }

  WEFT_INLINE explicit operator bool() const { return follower_.run != nullptr; }

  WEFT_INLINE const void* input() const { return follower_.input; }

  WEFT_INLINE void operator()(const Region& region) const {
    if (follower_.run == nullptr) return;
    const bool joins = region.pitch == region.length;
    follower_.run(follower_.state, joins ? Region{region.first, region.length * region.rows} : region);
  }

#endif

  // Calls `body(first, last)`, which writes those rows of `width` elements, for [begin, end). With a follower, it goes
  // in blocks that fit the first cache.
  template <class Body>
  WEFT_INLINE void in_blocks(Index begin, Index end, Index width, Body body) const {
    const Index step =
        *this ? round_up(divide_up(followed_block, larger<Index>(width, 1)), width < 64 ? 16 : 4) : end - begin;
    for (; begin < end; begin += step) {
      const Index last = smaller(end, begin + step);
      body(begin, last);
      (*this)({begin * width, (last - begin) * width});
    }
  }

#ifndef WEFT_FREESTANDING
 private:
  Follower follower_{};
  const Ending* ending_ = nullptr;
#endif
};

// What the follower will read for `count` elements of the result.
template <class T>
WEFT_INLINE Lookahead::Span followed_span(const Finisher& finisher, Index first, Index count) {
  if (finisher.input() == nullptr) return {};
  return Lookahead::of(static_cast<const T*>(finisher.input()) + first, count);
}

WEFT_INLINE Packing packing_of(const Context& context) {
  return fusion_of(context) != nullptr ? fusion_of(context)->packing : Packing::none;
}

// Whether the launch is only for its weights.
WEFT_INLINE bool only_packs(const Context& context) {
  return packing_of(context) != Packing::none && packing_of(context) != Packing::use;
}

// Room for packed weights: the next part of what a replay keeps, or else scratch.
template <class T>
class PackedWeights {
 public:
  WEFT_INLINE PackedWeights(Context& context, Index count)
      : packing_(packing_of(context)),
        scratch_(context, packing_ == Packing::none ? count : 0),
        data_(scratch_.data()) {
    if (packing_ == Packing::none) return;
    Fusion& fusion = *fusion_of(context);
    if (fusion.packed != nullptr && count > 0) data_ = reinterpret_cast<T*>(fusion.packed + fusion.packed_bytes);
    fusion.packed_bytes += round_up(count * static_cast<Index>(sizeof(T)), 64);
  }

  WEFT_INLINE explicit operator bool() const { return static_cast<bool>(scratch_); }
  WEFT_INLINE T* data() const { return data_; }
  WEFT_INLINE bool needs_filling() const { return data_ != nullptr && packing_ != Packing::use; }

 private:
  Packing packing_;
  Scratch<T> scratch_;
  T* data_;
};

}}  // namespace weft::detail::kernels::WEFT_ISA
