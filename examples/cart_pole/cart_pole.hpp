// The cart and pole of Barto, Sutton and Anderson (1983), with the limits of Gymnasium's CartPole-v1.
#pragma once

#include <array>
#include <cmath>
#include <random>

class CartPole {
 public:
  static constexpr int longest_episode = 500;
  using Observation = std::array<float, 4>;

  explicit CartPole(std::mt19937& random) {
    for (float* value : {&position_, &velocity_, &angle_, &spin_}) {
      *value = std::uniform_real_distribution<float>(-0.05F, 0.05F)(random);
    }
  }

  Observation observe() const { return {position_, velocity_, angle_, spin_}; }
  int steps() const { return steps_; }
  bool failed() const { return std::abs(position_) > 2.4F || std::abs(angle_) > 0.20944F; }  // 12 degrees
  bool ended() const { return failed() || steps_ == longest_episode; }

  void push(bool right) {
    constexpr float gravity = 9.8F, pole_mass = 0.1F, all_mass = 1.1F, half_length = 0.5F, seconds = 0.02F;
    const float sine = std::sin(angle_);
    const float cosine = std::cos(angle_);
    const float shove = ((right ? 10.0F : -10.0F) + pole_mass * half_length * spin_ * spin_ * sine) / all_mass;
    const float turn =
        (gravity * sine - cosine * shove) / (half_length * (4.0F / 3 - pole_mass * cosine * cosine / all_mass));
    position_ += seconds * velocity_;
    velocity_ += seconds * (shove - pole_mass * half_length * turn * cosine / all_mass);
    angle_ += seconds * spin_;
    spin_ += seconds * turn;
    ++steps_;
  }

 private:
  float position_ = 0, velocity_ = 0, angle_ = 0, spin_ = 0;
  int steps_ = 0;
};
