// Reads and writes at listed places along one axis. Each kernel is the other's adjoint.
#pragma once

#include "weft/kernels/walk.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

// Pairs each element of a block with one of a table, at the same place along all axes but the indexed one.
struct Lookup {
  static constexpr int block = 0;
  static constexpr int table = 1;
  static constexpr int index = 2;

  const std::int64_t* indices;
  Walk<1> listed;  // each index once, row-major
  Walk<3> walk;    // the table's stride is 0 along the indexed axis
  Index step;      // the table's real stride along that axis
  Index bound;     // and its extent
  Index skipped;   // an index that reads 0 and writes nothing, or -1
  Gate gate;
  Cap cap;

  // Whether a run is `block[i] = table[indices[i]]`.
  WEFT_INLINE constexpr bool is_plain() const {
    return walk.strides[block].back() == 1 && walk.strides[table].back() == 0 && walk.strides[index].back() == 1 &&
           step == 1 && skipped < 0;
  }
};

template <class T>
struct Gather {
  static constexpr const char* name = "gather";
  static constexpr bool precompiled = is_real<T>;
  static constexpr bool checks = true;

  T* block;
  const T* table;
  Lookup lookup;

  constexpr Index operations() const { return 0; }

  void buffers(BufferVisitor& visit) const {
    visit(block, product(lookup.walk.extents));
    visit(table, product(lookup.walk.extents));
    visit(lookup.indices, lookup.listed.count(0));
  }
};

// Elements that meet at one place arrive in the order of their indices. The table has no stride of 0.
template <class T>
struct Scatter {
  static constexpr const char* name = "scatter";
  static constexpr bool precompiled = is_real<T>;
  static constexpr bool checks = true;

  const T* block;
  T* table;
  Lookup lookup;
  bool adds;  // for 16-bit floats, only on a GPU, which sums them in float

  constexpr Index operations() const { return adds ? product(lookup.walk.extents) : 0; }

  void buffers(BufferVisitor& visit) const {
    visit(block, product(lookup.walk.extents));
    visit(table, product(lookup.walk.extents));
    visit(lookup.indices, lookup.listed.count(0));
  }
};

}}  // namespace weft::detail::kernels::WEFT_RELEASE
