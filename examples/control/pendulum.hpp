// A pendulum with friction and a motor. Its state is the angle from upright, and the speed.
#pragma once

#include <weft/weft.hpp>

inline constexpr double seconds_per_step = 0.02, most_torque = 8;

// [..., 3], the state and the torque, to the next state, [..., 2].
template <class X>
auto swing(const X& given) {
  const auto [angle, speed, torque] = weft::chunk<-1, 3>(given);
  const auto next_speed = speed + seconds_per_step * (9.81 * sin(angle) - 0.3 * speed + torque);
  return weft::cat<-1>(angle + seconds_per_step * next_speed, next_speed);
}
