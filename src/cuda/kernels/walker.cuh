// Finds the operands' offsets for one position of a walk, so that each thread can take one.
#pragma once

#include "cuda/kernels/vector.cuh"
#include "weft/kernels/walk.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

// Its axes are listed from the fastest.
template <int Operands>
struct Walker {
  Index first = 0;  // the positions that a launch visits
  Index end = 1;
  int rank = 0;
  Divisor extents[max_rank];
  Index strides[max_rank][Operands] = {};

  Walker() = default;

  explicit Walker(const kernels::Walk<Operands>& walk) {
    for (int axis = walk.extents.size() - 1; axis >= 0; --axis) add_axis(walk, axis);
  }

  // In the order of one operand's memory, whatever the order of `walk`.
  Walker(kernels::Walk<Operands> walk, int leader) {
    coalesce(memory_order({walk.extents, walk.strides[leader]}), walk.extents, walk.strides, Operands);
    *this = Walker(walk);
  }

  template <int Given>
  void add_axis(const kernels::Walk<Given>& walk, int axis) {
    for (int i = 0; i < Given; ++i) strides[rank][i] = walk.strides[i][axis];
    extents[rank++] = walk.extents[axis];
    end *= walk.extents[axis];
  }

  WEFT_INLINE Index count() const { return end - first; }

  // Whether every `lanes` elements of an operand along the fastest axis make an aligned vector.
  bool has_vectors(int operand, const void* data, int element_bytes, int lanes) const {
    bool has = strides[0][operand] == 1 && reinterpret_cast<std::uintptr_t>(data) % (lanes * element_bytes) == 0;
    for (int axis = 1; axis < rank; ++axis) has = has && strides[axis][operand] % lanes == 0;
    return has;
  }

  template <class T>
  bool has_vectors(int operand, const T* data, int lanes) const {
    return has_vectors(operand, data, sizeof(T), lanes);
  }

  bool divides(int lanes) const { return extents[0].value() % lanes == 0; }

  // The same, or else one axis that is long enough to pay for a second launch on what is left over.
  bool nearly_divides(int lanes) const { return divides(lanes) || (rank == 1 && end >= 1 << 16); }

  // One position for each whole `lanes` along the fastest axis.
  Walker grouped(int lanes) const {
    Walker groups = *this;
    groups.extents[0] = extents[0].value() / lanes;
    groups.end = end / lanes;
    for (Index& stride : groups.strides[0]) stride *= lanes;
    return groups;
  }

  // What `grouped` leaves out.
  Walker left_over(int lanes) const {
    Walker rest = *this;
    rest.first = end - end % lanes;
    return rest;
  }

  struct Offsets {
    Index of[Operands];
  };

  WEFT_DEVICE Offsets locate(Index position) const {
    Offsets offsets{};
    if (rank <= 1) {
      for_lanes<Operands>([&](int i) { offsets.of[i] = position * strides[0][i]; });
      return offsets;
    }
#pragma unroll 1
    for (int axis = 0; axis < rank; ++axis) {
      const Index place = axis + 1 < rank ? extents[axis].peel(position) : position;
      for_lanes<Operands>([&](int i) { offsets.of[i] += place * strides[axis][i]; });
    }
    return offsets;
  }
};

}}  // namespace weft::detail::gpu::WEFT_RELEASE
