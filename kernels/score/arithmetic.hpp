#pragma once

// The formulas that define a score, once for the host and the device.

#include <cmath>
#include <cstdint>

#include "core/index.hpp"

namespace rankfold::score {

inline constexpr double least_weight = 1e-100;
inline constexpr double greatest_weight = 1e100;

/// `peak` is the greatest magnitude in the value's member.
RANKFOLD_HD std::int8_t quantise(double value, double peak) {
  return static_cast<std::int8_t>(std::rint(127 * (value / (peak > 0 ? peak : 1))));
}

/// The weight that makes a prefix's dot product a cosine, from the sum of its squares.
RANKFOLD_HD double default_weight(int squares) {
  const double weight = 1 / std::sqrt(static_cast<double>(squares > 0 ? squares : 1));
  return squares > 0 ? weight : 0;
}

RANKFOLD_HD bool is_valid_weight(double weight) {
  return weight == 0 || (std::fabs(weight) >= least_weight && std::fabs(weight) <= greatest_weight);
}

/// The sum starts at +0. Valid weights keep every term far from overflow and underflow, so it is never -0.
RANKFOLD_HD double add_term(double sum, int dot, double gallery_weight, double probe_weight) {
  return std::fma(dot * gallery_weight, probe_weight, sum);
}

}  // namespace rankfold::score
