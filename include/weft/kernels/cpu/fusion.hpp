// A kernel's side of a replay's requests. All of it folds away in a freestanding build.
#pragma once

#include "weft/kernels/cpu/scratch.hpp"
#include "weft/kernels/fusion.hpp"

namespace weft::detail::kernels::inline WEFT_ISA {

WEFT_INLINE Fusion* fusion_of([[maybe_unused]] const Context& context) {
#ifdef WEFT_FREESTANDING
  return nullptr;
#else
  return context.fusion;
#endif
}

// Hands the finished regions of a result to the follower, if there is one.
class Finisher {
 public:
  Finisher() = default;

#ifdef WEFT_FREESTANDING
  WEFT_INLINE explicit Finisher(const Context& /*context*/) {}
  WEFT_INLINE explicit operator bool() const { return false; }
  WEFT_INLINE void operator()(const Region& /*region*/) const {}
#else
  // Takes the follower on, which promises it every element of the result.
  WEFT_INLINE explicit Finisher(const Context& context) {
    if (context.fusion == nullptr) return;
    follower_ = context.fusion->follower;
    context.fusion->follower = {};
  }

  WEFT_INLINE explicit operator bool() const { return follower_.run != nullptr; }

  WEFT_INLINE void operator()(const Region& region) const {
    if (follower_.run == nullptr) return;
    const bool joins = region.pitch == region.length;
    follower_.run(follower_.state, joins ? Region{region.first, region.length * region.rows} : region);
  }

 private:
  Follower follower_{};
#endif
};

WEFT_INLINE Packing packing_of(const Context& context) {
  return fusion_of(context) != nullptr ? fusion_of(context)->packing : Packing::none;
}

// Whether the launch is only for its weights.
WEFT_INLINE bool only_packs(const Context& context) {
  return packing_of(context) == Packing::measure || packing_of(context) == Packing::fill;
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
    if (packing_ != Packing::measure && count > 0) data_ = reinterpret_cast<T*>(fusion.packed + fusion.packed_bytes);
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

}  // namespace weft::detail::kernels::inline WEFT_ISA
