#pragma once

// Functions whose last bit would otherwise depend on the maths library. These use only operations that IEEE 754
// defines, so every CPU and GPU gets the same result, within a few units in the last place of the true one.

#include <cmath>
#include <cstdint>

#include "core/math/floats.hpp"

namespace rankfold::portable {

inline constexpr double ln2 = 0.6931471805599453;
inline constexpr double pi = 3.141592653589793;

/// The natural logarithm of a positive, finite, normal number.
RANKFOLD_HD double log(double x) {
  // x = m 2^e with m in [sqrt(1/2), sqrt(2)), and ln m = 2 atanh(s) = 2 (s + s^3 / 3 + s^5 / 5 + ...).
  const auto word = bits_as<std::int64_t>(x);
  const std::int64_t exponent = (word - std::int64_t{0x3fe6a09e667f3bcd}) >> 52;
  const double m = bits_as<double>(word - exponent * (std::int64_t{1} << 52));
  const double s = (m - 1) / (m + 1);
  double series = 0;
  for (int k = 21; k >= 1; k -= 2) series = std::fma(series, s * s, 2.0 / k);
  return std::fma(static_cast<double>(static_cast<int>(exponent)), ln2, series * s);
}

/// sin(2 pi turns), for |turns| below 2^50.
RANKFOLD_HD double sin_turns(double turns) {
  const double centred = turns - std::rint(turns);
  const double size = std::fabs(centred);
  const double angle = 2 * pi * std::copysign(size > 0.25 ? 0.5 - size : size, centred);
  double series = 1;
  for (int k = 22; k >= 2; k -= 2) series = std::fma(series, angle * angle * (-1.0 / (k * (k + 1))), 1.0);
  return angle * series;
}

/// cos(2 pi turns), for |turns| below 2^50.
RANKFOLD_HD double cos_turns(double turns) { return sin_turns(0.25 - std::fabs(turns - std::rint(turns))); }

}  // namespace rankfold::portable
