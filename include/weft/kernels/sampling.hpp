// Turns uniform numbers in [0, 1) into samples. A bad probability or weight is an invalid_argument fault,
// whose bound picks one of the kernel's `faults` and whose value says where.
#pragma once

#include "weft/kernels/context.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

template <class T>
struct Bernoulli {
  static constexpr const char* name = "bernoulli";
  static constexpr const char* faults[] = {"a probability is not from 0 to 1, at element "};
  static constexpr bool precompiled = is_real<T>;
  static constexpr bool checks = true;

  const T* probabilities;
  T* samples;  // uniform before, and 0 or 1 after
  Index count;

  constexpr Index operations() const { return count; }

  void buffers(BufferVisitor& visit) const {
    visit(probabilities, count);
    visit(samples, count);
  }
};

// Each row's weights must be finite and not negative, and as many must be positive as can be needed.
template <class T>
struct Multinomial {
  static constexpr const char* name = "multinomial";
  static constexpr const char* faults[] = {
      "a weight is negative or not finite, in row ", "no weight is positive in row ",
      "without replacement, each sample needs a positive weight, and there are too few in row "};
  static constexpr bool precompiled = is_real<T>;
  static constexpr bool checks = true;

  const T* weights;   // [rows, categories]
  const T* uniform;   // [rows, samples]
  std::int64_t* out;  // [rows, samples]
  Index rows;
  Index categories;
  Index samples;
  bool replacement;

  constexpr Index operations() const { return rows * (categories + samples); }

  void buffers(BufferVisitor& visit) const {
    visit(weights, rows * categories);
    visit(uniform, rows * samples);
    visit(out, rows * samples);
  }

  WEFT_INLINE static constexpr bool allows(T weight) { return weight >= 0 && weight <= highest<T>; }

  // Which of the `faults` a row has, or -1.
  WEFT_INLINE constexpr int fault_of(bool all_allowed, Index positive) const {
    if (!all_allowed) return 0;
    if (positive == 0) return 1;
    return !replacement && positive < samples ? 2 : -1;
  }
};

// Node i is the sum of nodes 2i and 2i + 1, and the weights are the leaves. A draw or a removal takes log n steps,
// and unlike a running sum it loses no small weight that follows large ones.
template <class T>
struct WeightTree {
  static constexpr T least = std::numeric_limits<T>::min();

  T* nodes;  // 2 * count
  Index count;

  // Scaled, no sum overflows, and no positive weight may vanish.
  WEFT_INLINE void set_leaf(Index i, T weight, T largest) const {
    nodes[count + i] = weight > 0 ? larger(weight / largest, least) : 0;
  }

  WEFT_INLINE void join(Index node) const { nodes[node] = nodes[2 * node] + nodes[2 * node + 1]; }

  WEFT_INLINE Index draw(T uniform, bool replacement) const {
    T target = uniform * nodes[1];
    Index node = 1;
    while (node < count) {
      node *= 2;
      if (target >= nodes[node] && nodes[node + 1] > 0) target -= nodes[node++];
    }
    if (!replacement) {
      nodes[node] = 0;
      for (Index parent = node / 2; parent > 0; parent /= 2) join(parent);
    }
    return node - count;
  }
};

}}  // namespace weft::detail::kernels::WEFT_RELEASE
