// What the tests of the matrix product and of convolution share.
#pragma once

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "weft/device/launch.hpp"
#include "weft/kernels/cpu/all.hpp"

namespace weft::test {

class Draws {
 public:
  explicit Draws(unsigned seed) : engine_(seed) {}

  Index below(Index bound) { return static_cast<Index>(engine_() % static_cast<unsigned>(bound)); }
  bool one_in(Index count) { return below(count) == 0; }

  // Small whole numbers, whose sums are exact in any order.
  template <class T>
  std::vector<T> whole(Index count) {
    std::vector<T> values(static_cast<std::size_t>(count));
    for (T& value : values) value = static_cast<T>(below(9) - 4);
    return values;
  }

  // Numbers whose sums show the order in which they were added.
  std::vector<float> fractions(Index count) {
    std::vector<float> values(static_cast<std::size_t>(count));
    for (float& value : values) value = static_cast<float>(below(20001) - 10000) / 9973;
    return values;
  }

 private:
  std::mt19937 engine_;
};

// Puts an infinity of either sign or a NaN in a few places.
template <class T>
void spoil(Draws& draws, std::vector<T>& values) {
  constexpr T bad[] = {detail::infinity<T>, detail::infinity<T>, -detail::infinity<T>, detail::not_a_number<T>};
  for (Index left = values.empty() ? 0 : 1 + draws.below(3); left > 0; --left)
    values[static_cast<std::size_t>(draws.below(static_cast<Index>(values.size())))] = bad[draws.below(4)];
}

// Equal, or NaN, in each place.
template <class T>
bool same_numbers(const std::vector<T>& a, const std::vector<T>& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](T x, T y) { return x == y || (std::isnan(x) && std::isnan(y)); });
}

// A device that splits every kernel behind `gate` as for `threads` threads, and runs the last worker first.
class SplitDevice final : Executor {
 public:
  SplitDevice(detail::Gate gate, detail::Cap cap, int threads, Index cap_size)
      : device_({.threads = threads, .executor = this}) {
    detail::force_gate(gate, detail::Forced::parallel);
    detail::tuning.caps[static_cast<int>(cap)] = cap_size;
  }
  SplitDevice(const SplitDevice&) = delete;
  SplitDevice& operator=(const SplitDevice&) = delete;
  ~SplitDevice() { detail::tuning = {}; }

  const Cpu& device() const { return device_; }

  template <class Kernel>
  void launch(const Kernel& kernel) const {
    detail::launch(*static_cast<detail::CpuState*>(detail::state_of(device_)), Kernel::name, kernel);
  }

 private:
  int threads() const override { return 1; }
  void run(int count, Task task) override {
    while (count-- > 0) task(count);
  }

  Cpu device_;
};

}  // namespace weft::test
