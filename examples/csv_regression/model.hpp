// A small network that takes and gives values in the units of the table.
#pragma once

#include <weft/weft.hpp>

using namespace weft;

// Keeps the mean and the spread of each column among its weights, so that a saved model takes and gives raw values.
struct Scale {
  nn::Buffer<Shape<dyn>> centre, spread;
  WEFT_MODULE(Scale, centre, spread);

  static Scale of(Index columns) { return {{{columns}, nn::init::zeros()}, {{columns}, nn::init::ones()}}; }

  static void measure(auto& self, const auto& rows) {
    const auto spread = stddev<0>(rows);
    assign(self.centre, mean<0>(rows));
    assign(self.spread, where(spread > 0, spread, 1));
  }
};

struct Regressor {
  Scale in, out;
  nn::Linear<> first;
  nn::Sequential<nn::SiLU, nn::Linear<64, 64>, nn::SiLU, nn::Linear<64, 1>> rest = {};
  WEFT_MODULE(Regressor, in, out, first, rest);

  // [n, columns] to [n, 1]
  static auto forward(auto& self, const auto& x) {
    return self.rest(self.first((x - self.in.centre) / self.in.spread)) * self.out.spread + self.out.centre;
  }
};
