#pragma once

// Arithmetic on the limbs of finished sums, in place, for host and device.
//
// Method: schoolbook products and long division, in digits of 32 bits.

#include <cmath>

#include "kernels/exact/terms.hpp"

namespace rankfold::exact {

/// A magnitude in someone's limbs, with no zero at either end. Digit i weighs 2^(32 (low + i)).
struct BigNumber {
  const std::int64_t* digits = nullptr;
  int size = 0, low = 0;
  bool negative = false;

  /// Carries the limbs, of which the last must have room, and takes their sign away.
  static RANKFOLD_HD BigNumber of(std::int64_t* limbs, int count, int first_low) {
    int first = 0;
    while (first < count && limbs[first] == 0) ++first;
    int end = count;
    while (end > first && limbs[end - 1] == 0) --end;
    end = end + 2 < count ? end + 2 : count;
    if (first == count) return {};
    carry(limbs + first, end - first);
    const bool is_negative = limbs[end - 1] < 0;
    for (int i = first; is_negative && i < end; ++i) limbs[i] = -limbs[i];
    if (is_negative) carry(limbs + first, end - first);
    while (end > first && limbs[end - 1] == 0) --end;
    while (first < end && limbs[first] == 0) ++first;
    return {limbs + first, end - first, first_low + first, is_negative};
  }

  /// `room` is for two digits.
  static RANKFOLD_HD BigNumber of(Index count, std::int64_t* room) {
    room[0] = count;
    room[1] = 0;
    return of(room, 2, 0);
  }

  RANKFOLD_HD int high() const { return low + size; }
};

/// a b - c d, in `room` for one limb more than the two products span.
RANKFOLD_HD BigNumber difference_of_products(const BigNumber& a, const BigNumber& b, const BigNumber& c,
                                             const BigNumber& d, std::int64_t* room) {
  int low = INT32_MAX, high = INT32_MIN;
  const auto span = [&](const BigNumber& x, const BigNumber& y) {
    if (x.size == 0 || y.size == 0) return;
    low = x.low + y.low < low ? x.low + y.low : low;
    high = x.high() + y.high() > high ? x.high() + y.high() : high;
  };
  span(a, b);
  span(c, d);
  if (low > high) return {};
  for (int i = 0; i <= high - low; ++i) room[i] = 0;
  const auto add = [&](const BigNumber& x, const BigNumber& y, std::int64_t sign) {
    if (x.negative != y.negative) sign = -sign;
    for (int i = 0; i < x.size; ++i) {
      for (int j = 0; j < y.size; ++j) {
        const std::uint64_t product = static_cast<std::uint64_t>(x.digits[i]) * y.digits[j];
        std::int64_t* limb = room + (x.low + y.low - low + i + j);
        limb[0] += sign * static_cast<std::int64_t>(product & digit_mask);
        limb[1] += sign * static_cast<std::int64_t>(product >> digit_bits);
      }
    }
  };
  add(a, b, 1);
  add(c, d, -1);
  return BigNumber::of(room, high - low + 1, low);
}

/// The top of a number: its magnitude is bits * 2^exponent, and a fraction of 2^exponent more if `inexact`. Unless it
/// is zero, it has over 64 bits.
struct Leading {
  Uint128 bits = 0;
  int exponent = 0;
  bool inexact = false;
  bool negative = false;

  /// To nearest, and ties to even. Zero is +0.
  RANKFOLD_HD double rounded() const {
    constexpr int least_exponent = -1074, significand_bits = 53;
    const auto upper = static_cast<std::uint64_t>(bits >> 64);
    if (upper == 0) return 0;
    int dropped = 128 - leading_zeros(upper) - significand_bits;
    if (exponent + dropped < least_exponent) dropped = least_exponent - exponent;
    if (dropped > 128) return 0;
    const Uint128 with_half = bits >> (dropped - 1);
    const bool has_more = inexact || with_half << (dropped - 1) != bits;
    auto kept = static_cast<std::uint64_t>(with_half >> 1);
    if ((with_half & 1) != 0 && (has_more || (kept & 1) != 0)) ++kept;
    const double magnitude = std::ldexp(static_cast<double>(kept), exponent + dropped);
    return negative && magnitude != 0 ? -magnitude : magnitude;
  }

  /// To within one unit in the last place, at any magnitude.
  RANKFOLD_HD double root() const {
    if (negative) return quiet_nan<double>();
    // An even power of two comes out of the root exactly, and what stays inside is far from overflow and underflow.
    const int outside = exponent / 2;
    return std::ldexp(std::sqrt(Leading{bits, exponent - 2 * outside, inexact}.rounded()), outside);
  }
};

inline constexpr int quotient_digits = 4;

/// The divisor is not zero, and `room` is for `quotient_digits` more than it has.
RANKFOLD_HD Leading divide(const BigNumber& dividend, const BigNumber& divisor, std::int64_t* room) {
  if (dividend.size == 0) return {};
  const int size = divisor.size, used = size + quotient_digits - 1, skipped = dividend.size - used;
  for (int i = 0; i <= used; ++i) room[i] = i < used && i + skipped >= 0 ? dividend.digits[i + skipped] : 0;
  const auto estimate = [&](const std::int64_t* digits, int top) {
    double value = 0;
    for (int i = top; i >= 0 && i >= size - 3; --i) value = value * 0x1p32 + static_cast<double>(digits[i]);
    return value;
  };
  const double scale = 1 / estimate(divisor.digits, size - 1);
  Leading top{0, (dividend.low + skipped - divisor.low) * digit_bits, skipped > 0,
              dividend.negative != divisor.negative};
  for (int place = quotient_digits - 1; place >= 0; --place) {
    std::int64_t* rest = room + place;
    // The estimate is right, or one too large.
    auto digit = static_cast<std::uint64_t>(estimate(rest, size) * scale + 0.25);
    for (int i = 0; i < size; ++i) {
      const std::uint64_t product = digit * divisor.digits[i];
      rest[i] -= static_cast<std::int64_t>(product & digit_mask);
      rest[i + 1] -= static_cast<std::int64_t>(product >> digit_bits);
    }
    carry(rest, size + 1);
    if (rest[size] < 0) {
      --digit;
      for (int i = 0; i < size; ++i) rest[i] += divisor.digits[i];
      carry(rest, size + 1);
    }
    top.bits = top.bits << digit_bits | digit;
  }
  for (int i = 0; i < size; ++i) top.inexact |= room[i] != 0;
  return top;
}

}  // namespace rankfold::exact
