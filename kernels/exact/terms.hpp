#pragma once

// Adding one term to a long accumulator, on the host or the device. `Limbs` is an Accumulator, or anything else with
// its add_to_limb(), such as the one that a CUDA block shares. A term adds less than 2^32 to a limb; none of these
// carry.

#include <cstdint>

#include "core/math/floats.hpp"
#include "kernels/exact/accumulator.hpp"

namespace rankfold::exact {

using Int128 = __int128_t;
using Uint128 = __uint128_t;

/// Of a number that is not 0.
RANKFOLD_HD int leading_zeros(std::uint64_t number) {
#ifdef __CUDA_ARCH__
  return __clzll(number);
#else
  return __builtin_clzll(number);
#endif
}

/// Adds or subtracts magnitude * 2^exponent.
template <class Limbs>
RANKFOLD_HD void add_magnitude(Limbs& sum, bool negative, Uint128 magnitude, int exponent) {
  const int position = exponent + units_digit * digit_bits;
  static_assert(digit_bits == 1 << 5);  // so that a position below 0 rounds down too
  int shift = position & (digit_bits - 1);
  for (int limb = position >> 5; magnitude != 0; ++limb, shift = 0) {
    const std::int64_t digit = static_cast<std::uint32_t>(magnitude) << shift;
    sum.add_to_limb(limb, negative ? -digit : digit);
    magnitude >>= digit_bits - shift;
  }
}

/// Adds value * 2^exponent.
template <class Limbs>
RANKFOLD_HD void add_integer(Limbs& sum, Int128 value, int exponent = 0) {
  const auto bits = static_cast<Uint128>(value);
  add_magnitude(sum, value < 0, value < 0 ? -bits : bits, exponent);
}

/// A number taken apart. A finite one is magnitude * 2^exponent; of the others, infinity has magnitude 1 and NaN 0,
/// so that a product that is not finite is NaN exactly when the magnitudes multiply to 0.
struct Factor {
  std::uint64_t magnitude;
  int exponent;
  bool negative;
  bool finite;
};

RANKFOLD_HD Factor factor(std::uint64_t value) { return {value, 0, false, true}; }

RANKFOLD_HD Factor factor(std::int64_t value) {
  const auto bits = static_cast<std::uint64_t>(value);
  return {value < 0 ? 0 - bits : bits, 0, value < 0, true};
}

RANKFOLD_HD Factor factor(double value) {
  constexpr std::uint64_t hidden_bit = std::uint64_t{1} << 52;
  const auto bits = bits_as<std::uint64_t>(value);
  const bool negative = (bits >> 63) != 0;
  const int biased = static_cast<int>(bits >> 52) & 0x7ff;
  const std::uint64_t fraction = bits & (hidden_bit - 1);
  if (biased == 0x7ff) return {fraction == 0 ? 1U : 0U, 0, negative, false};
  if (biased == 0) return {fraction, -1074, negative, true};
  return {fraction | hidden_bit, biased - 1075, negative, true};
}

/// Adds a * b, where each is a double, an int64 or a uint64.
template <class Limbs, class A, class B>
RANKFOLD_HD void add_product(Limbs& sum, A a, B b) {
  const Factor x = factor(a);
  const Factor y = factor(b);
  const bool negative = x.negative != y.negative;
  const Uint128 magnitude = static_cast<Uint128>(x.magnitude) * y.magnitude;
  if (x.finite && y.finite) {
    add_magnitude(sum, negative, magnitude, x.exponent + y.exponent);
  } else if (magnitude == 0) {
    sum.add_to_limb(nan_limb, 1);
  } else {
    sum.add_to_limb(negative ? negative_infinity_limb : positive_infinity_limb, 1);
  }
}

template <class Limbs>
RANKFOLD_HD void add(Limbs& sum, double value) {
  add_product(sum, value, std::uint64_t{1});
}

}  // namespace rankfold::exact
