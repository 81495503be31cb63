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

// A function that is captured or plain.
template <class Function>
class Either {
 public:
  Either(bool captured, const Function& function) : replayed(function), plain_(function), captured_(captured) {}

  auto operator()(const auto&... arguments) const { return captured_ ? replayed(arguments...) : plain_(arguments...); }

  // Checks the counts of the captured form.
  void expect(Index recordings, Index replays) const {
    if (!captured_) return;
    EXPECT_EQ(replayed.stats().recordings, recordings);
    EXPECT_EQ(replayed.stats().replays, replays);
  }

  Captured<Function> replayed;

 private:
  Function plain_;
  bool captured_;
};

// `story(captured, seen)` adds the same bits to `seen` both ways.
template <class Story>
void expect_same_story(const Story& story) {
  Bits plain;
  Bits captured;
  story(false, plain);
  story(true, captured);
  EXPECT_FALSE(plain.empty());
  EXPECT_TRUE(plain == captured);
}

}  // namespace weft::test
