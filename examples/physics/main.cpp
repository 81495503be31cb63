// Solves Burgers' equation with a network whose loss is the equation itself.
#include <cstdio>
#include <cstdlib>
#include <numbers>
#include <weft/weft.hpp>

using namespace weft;

namespace {

constexpr double pi = std::numbers::pi, viscosity = 0.01 / pi;

using Points = Tensor<Shape<dyn, 2>>;  // t and x
using Values = Tensor<Shape<dyn>>;

struct Field {
  using Hidden = nn::Sequential<nn::Linear<32, 32>, nn::Tanh>;
  nn::Sequential<nn::Linear<2, 32>, nn::Tanh, Hidden, Hidden, Hidden, nn::Linear<32, 1>> network;
  WEFT_MODULE(Field, network);

  static Values forward(auto& self, const Points& points) {
    const auto t = select<1>(points, 0), x = select<1>(points, 1);
    return t * (1 - square(x)) * select<1>(self.network(2 * points), 0) - sin(pi * x);
  }
};

// The rows do not mix, so the gradient of their sum has each row's own derivatives.
auto mean_square_miss(const Built<Field>& field, const Points& points) {
  const Values ones = ones_like(select<1>(points, 0));
  Values u;
  const auto gradient = [&](const Points& at) {
    const auto [value, slopes] = vjp(field, at, ones);
    u = value;
    return slopes;
  };
  const auto [slopes, bends] = vjp(gradient, points, stack<1>(0 * ones, ones));
  return mean(square(select<1>(slopes, 0) + u * select<1>(slopes, 1) - viscosity * select<1>(bends, 1)));
}

// Cole and Hopf's solution: a weighted mean of the start's values, over the places that could have led to each point.
Values exact(const Points& points) {
  const auto z = linspace(points.device(), -10.0, 10.0, 201);
  const auto origin = pi * (narrow<1>(points, 1, 1) - sqrt(4 * viscosity * narrow<1>(points, 0, 1)) * z);
  return sum<1>(softmax<1>(-cos(origin) / (2 * pi * viscosity) - square(z)) * -sin(origin));
}

// White at 0.
auto colours(const Tensor<AnyShape>& x) { return stack<0>(1 - relu(-x), 1 - abs(x), 1 - relu(x)); }

}  // namespace

int main(int argc, char** argv) try {
  const int steps = argc > 1 ? std::atoi(argv[1]) : 1000, iterations = argc > 2 ? std::atoi(argv[2]) : 3000;
  if (argc > 3 || steps < 1 || iterations < 1) {
    std::fputs("usage: physics [ADAM_STEPS [LBFGS_ITERATIONS]]\n", stderr);
    return 2;
  }
  const Cpu dev({.seed = 1});
  auto field = build(dev, Field{});
  const auto across = 2 * rand(dev, {4096}) - 1;  // its cube puts more points near the shock
  const Points points = stack<1>(rand(dev, {4096}), (across + 9 * pow(across, 3)) / 10);
  const auto loss = [&] { return mean_square_miss(field, points); };

  const auto [x, t] = meshgrid(linspace(dev, 1.0, -1.0, 128), linspace(dev, 0.0, 1.0, 320));
  const Points grid = stack<1>(flatten(t), flatten(x));
  const Values truth = exact(grid);
  const auto report = [&](const char* optimizer) {
    std::printf("after %s: loss %.2g, relative error %.4f\n", optimizer, loss().item(),
                (vector_norm(field(grid) - truth) / vector_norm(truth)).item());
  };

  optim::Adam adam(field, {.lr = 3e-3});
  for (int step = 0; step < steps; ++step) {
    Tape tape;
    adam.step(tape.backward(loss()));
  }
  report("Adam");
  optim::LBFGS lbfgs(field, {.max_iter = iterations, .tolerance_change = 1e-12, .history_size = 50});
  lbfgs.step(loss);
  report("L-BFGS");

  const Values u = field(grid);
  datasets::write_png("burgers.png", colours(reshape(cat<0>(u, 10 * (u - truth)), {-1, t.size(1)}))).check();
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "physics: %s\n", error.what());
  return 1;
}
