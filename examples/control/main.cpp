// Learns a pendulum's dynamics, and then balances it from a noisy angle alone.
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include "controller.hpp"

using namespace control;

namespace {

Built<Dynamics> learn(const Cpu& dev, int steps) {
  auto dynamics = build(dev, Dynamics{});
  optim::Adam optimizer(dynamics, {.lr = 1e-2});
  optim::CosineAnnealingLR schedule(optimizer, {.T_max = steps});
  const auto ranges = tensor<Shape<3>>(dev, {1, 3, most_torque});
  for (int step = 0; step < steps; ++step) {
    const auto given = (2 * rand<Shape<128, 3>>(dev) - 1) * ranges;
    Tape tape;
    optimizer.step(tape.backward(mse_loss(dynamics(given), swing(given)) / seconds_per_step));
    schedule.step();
  }
  return dynamics;
}

}  // namespace

int main(int argc, char** argv) try {
  const int steps = argc > 1 ? std::atoi(argv[1]) : 2000;
  if (argc > 2 || steps < 1) {
    std::fputs("usage: control [TRAINING_STEPS]\n", stderr);
    return 2;
  }
  const Cpu dev({.seed = 1});
  const auto dynamics = learn(dev, steps);
  Prepared controller = prepare(Controller(dev, dynamics), zeros<Shape<1>>(dev), zeros<Shape<1>>(dev));

  training::History history;
  Tensor<Shape<2>> state = tensor<Shape<2>>(dev, {0.4, 0});
  float worst = 0;
  for (int step = 0; step < 400; ++step) {
    constexpr float leans[] = {0, 0.3F, -0.2F, 0};
    const float wanted[] = {leans[step / 100]}, measured[] = {(state + sensor_noise * randn_like(state)).at(0)};
    float answer[3];
    if (controller.run(measured, wanted, answer) != ErrorCode::ok) throw std::runtime_error("the controller failed");
    const auto [torque, angle, speed] = answer;

    history.add("angle/measured", step, measured[0]);
    history.add("angle/true", step, state.at(0));
    history.add("angle/wanted", step, wanted[0]);
    history.add("speed/estimated", step, speed);
    history.add("speed/true", step, state.at(1));
    history.add("torque", step, torque);
    if (step % 100 >= 70) worst = std::max(worst, std::abs(state.at(0) - wanted[0]));
    state = swing(cat<0>(state, full<Shape<1>>(dev, torque)));
  }
  training::write_svg("control.svg", history, {.title = "A pendulum, balanced with learned dynamics"}).check();
  std::printf("control.svg: once settled, the angle is off by at most %.3f\n", worst);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "control: %s\n", error.what());
  return 1;
}
