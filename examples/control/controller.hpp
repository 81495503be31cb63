// A model of the dynamics, and one step of estimating and steering with it.
#pragma once

#include "pendulum.hpp"

namespace control {

using namespace weft;

inline constexpr double sensor_noise = 0.02;

// It learns how fast the state changes.
struct Dynamics {
  nn::Sequential<nn::Linear<3, 32>, nn::Tanh, nn::Linear<32, 32>, nn::Tanh, nn::Linear<32, 2>> rates;
  WEFT_MODULE(Dynamics, rates);

  static auto forward(auto& self, const auto& given) {
    return narrow<-1>(given, 0, 2) + 10 * seconds_per_step * self.rates(given / 4);
  }
};

class Controller {
  using State = Tensor<Shape<2>>;
  using One = Tensor<Shape<1>>;
  using Matrix = Tensor<Shape<2, 2>>;

 public:
  Controller(const Cpu& dev, const Built<Dynamics>& dynamics)
      : dynamics_(&dynamics),
        estimate_(zeros(dev, {2})),
        doubt_(eye(dev, 2)),
        torque_(zeros(dev, {1})),
        sensor_(tensor<Shape<1, 2>>(dev, {1, 0})),
        drift_(diag(tensor<Shape<2>>(dev, {1e-6, 1e-3}))),
        costs_(diag(tensor<Shape<2>>(dev, {400, 10}))) {}

  // Gives the torque, and the estimate of the state. What it writes in place is kept from one call to the next.
  auto operator()(const One& measured_angle, const One& wanted_angle) const {
    const Tensor<Shape<3>> last = cat<0>(estimate_, torque_);
    const Tensor<Shape<2, 3>> slopes = jacobian(*dynamics_, last);
    const Matrix by_state = narrow<1>(slopes, 0, 2);
    filter((*dynamics_)(last), by_state, measured_angle);
    assign(torque_, clamp(steer(by_state, narrow<1>(slopes, 2, 1), wanted_angle), -most_torque, most_torque));
    return cat<0>(torque_, estimate_);
  }

 private:
  void filter(const State& predicted, const Matrix& by_state, const One& measured) const {
    const Matrix doubt = matmul(matmul(by_state, doubt_), transpose(by_state)) + drift_;
    const auto seen = matmul(sensor_, doubt);
    const auto gain = transpose(solve(matmul(seen, transpose(sensor_)) + sensor_noise * sensor_noise, seen));
    assign(estimate_, predicted + matmul(gain, measured - matmul(sensor_, predicted)));
    assign(doubt_, doubt - matmul(gain, seen));
  }

  // Riccati's recursion gives the gain. The torque that would hold the wanted state is added to what that asks for.
  One steer(const Matrix& a, const Tensor<Shape<2, 1>>& b, const One& wanted_angle) const {
    Matrix to_go = costs_;
    Tensor<Shape<1, 2>> gain;
    for (int step = 0; step < 20; ++step) {
      const auto weighted = matmul(transpose(b), to_go);
      gain = solve(matmul(weighted, b) + 1, matmul(weighted, a));
      to_go = costs_ + matmul(matmul(transpose(a), to_go), a - matmul(b, gain));
    }
    const Tensor<Shape<3>> at_rest = pad(wanted_angle, {0, 2});
    const One holding = -select<0>((*dynamics_)(at_rest), 1) / select<0>(b, 1);
    return holding + matmul(gain, narrow<0>(at_rest, 0, 2) - estimate_);
  }

  const Built<Dynamics>* dynamics_;
  State estimate_;
  Matrix doubt_;  // the estimate's covariance
  One torque_;
  Tensor<Shape<1, 2>> sensor_;
  Matrix drift_;  // the covariance of what the model misses in a step
  Matrix costs_;  // of an error in the state, where the torque's square costs 1
};

}  // namespace control
