// The manual's spellings work beside other people's macros, and so does WEFT_MODULE.
#include "host_macros.hpp"

#include <weft/weft.hpp>

using namespace weft;

struct Scaled {
  nn::Linear<2, 2> layer;
  float factor = 2;
  WEFT_MODULE(Scaled, layer, factor);

  static auto forward(auto& self, const auto& x) { return self.factor * self.layer(x); }
};

int main() {
  const Cpu dev;
  const auto x = tensor<Shape<2, 2>>(dev, {-1.25, 2, 3, -4.75});
  const StatusType status = take_error();
  (status.check)();
  const bool are_right = (weft::max)(x).item() == 3 && min<1>(x).values.at(1) == -4.75F &&
                         (weft::abs)(x).at(0, 0) == 1.25F && (weft::round)(x).at(1, 1) == -5;
  return are_right && build(dev, Scaled{})(x).numel() == max(4, None) ? 0 : 1;
}
