// What the tests of capture share.
#pragma once

#include <cstring>
#include <vector>
#include <weft/weft.hpp>

#include "../support.hpp"

namespace weft::test {

using Bits = std::vector<std::uint32_t>;

// So that NaNs and the signs of zeros are compared too.
template <class S, class D>
void add_bits(Bits& bits, const Tensor<S, float, D>& x) {
  const std::vector<float> all = x.to_vector();
  bits.resize(bits.size() + all.size());
  if (!all.empty()) std::memcpy(&bits[bits.size() - all.size()], all.data(), all.size() * sizeof(float));
}

template <class Model>
void add_state(Bits& bits, const Model& model) {
  const auto add = [&](std::string_view /*name*/, const auto& x) { add_bits(bits, cast<float>(x)); };
  nn::for_each_parameter(model, add);
  nn::for_each_buffer(model, add);
}

// Whether an `Either` that is captured uses `capture`, or `capture_unchanging`.
inline bool is_checked = false;

// A function that is captured or plain.
template <class Function>
class Either {
 public:
  Either(bool captured, const Function& function)
      : unchanging(function), checked(function), plain_(function), captured_(captured) {}

  auto operator()(const auto&... arguments) const {
    if (!captured_) return plain_(arguments...);
    return is_checked ? checked(arguments...) : unchanging(arguments...);
  }

  CaptureStats stats() const { return is_checked ? checked.stats() : unchanging.stats(); }

  // Checks the counts of `capture_unchanging`. `capture` tells calls apart by their kernels alone, and must replay too.
  void expect(Index recordings, Index replays) const {
    if (!captured_) return;
    if (is_checked) {
      EXPECT_GT(stats().replays, 0);
      return;
    }
    EXPECT_EQ(stats().recordings, recordings);
    EXPECT_EQ(stats().replays, replays);
  }

  CapturedUnchanging<Function> unchanging;
  Captured<Function> checked;

 private:
  Function plain_;
  bool captured_;
};

// `story(captured, seen)` adds the same bits to `seen` plain, and captured in both ways.
template <class Story>
void expect_same_story(const Story& story) {
  Bits plain;
  story(false, plain);
  EXPECT_FALSE(plain.empty());
  for (const bool checks : {true, false}) {
    is_checked = checks;
    Bits captured;
    story(true, captured);
    EXPECT_TRUE(plain == captured) << (checks ? "capture" : "capture_unchanging");
  }
}

}  // namespace weft::test
