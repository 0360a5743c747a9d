#pragma once

// The moments without long division, where an estimate settles how they round.
//
// Method: double-double arithmetic, and Ziv's rounding test.

#include <optional>

#include "kernels/exact/big_number.hpp"

namespace rankfold::stats {

struct Moments {
  double sum, mean, variance, std;
};

struct DoubleDouble {
  double high, low;

  static RANKFOLD_HD DoubleDouble sum_of(double a, double b) {
    const double sum = a + b, taken = sum - a;
    return {sum, (a - (sum - taken)) + (b - taken)};
  }

  /// To within 2^-84 of it, from its first four digits.
  static RANKFOLD_HD DoubleDouble of(const exact::BigNumber& number) {
    const auto digit = [&](int i) {
      return i <= number.size ? static_cast<double>(number.digits[number.size - i]) : 0;
    };
    const DoubleDouble top = sum_of(digit(1) * 0x1p32, digit(2));
    const DoubleDouble all = sum_of(top.high, top.low + (digit(3) + digit(4) * 0x1p-32) * 0x1p-32);
    const int sign_and_exponent = (number.negative ? 2048 : 0) + 1023 + exact::digit_bits * (number.high() - 2);
    const auto unit = bits_as<double>(static_cast<std::uint64_t>(sign_and_exponent) << 52);
    return {all.high * unit, all.low * unit};
  }

  RANKFOLD_HD DoubleDouble over(const DoubleDouble& divisor) const {
    const double first = high / divisor.high;
    return {first, (std::fma(-first, divisor.high, high) + low - first * divisor.low) / divisor.high};
  }

  /// Or NaN, if it matters that this is off by up to 2^-80 of `size`.
  RANKFOLD_HD double rounded(double size) const {
    const double error = 0x1p-80 * std::fabs(size), above = high + (low + error);
    return above == high + (low - error) ? above : quiet_nan<double>();
  }
};

/// What `moments_of` gives, or nothing. The sums must be far from overflow and underflow.
RANKFOLD_HD std::optional<Moments> estimate_moments(DoubleDouble weight, DoubleDouble total, DoubleDouble squares) {
  const DoubleDouble mean = total.over(weight), mean_square = squares.over(weight);
  const double square = mean.high * mean.high,
               rest = std::fma(mean.high, mean.high, -square) + 2 * mean.high * mean.low;
  DoubleDouble spread = DoubleDouble::sum_of(mean_square.high, -square);
  spread.low += mean_square.low - rest;
  const double variance = spread.rounded(std::fabs(mean_square.high) + square);
  const Moments moments{total.rounded(total.high), mean.rounded(mean.high), variance, std::sqrt(variance)};
  return std::isnan(moments.sum + moments.mean + moments.std) ? std::nullopt : std::optional(moments);
}

RANKFOLD_HD std::optional<Moments> estimate_moments(const exact::BigNumber& weight, const exact::BigNumber& sum,
                                                    const exact::BigNumber& squares) {
  constexpr int most_digits = 5;  // on either side of the point
  const auto is_usual = [](const exact::BigNumber& number) {
    return number.size > 0 && std::abs(number.high()) <= most_digits;
  };
  if (!is_usual(weight) || !is_usual(sum) || !is_usual(squares)) return std::nullopt;
  return estimate_moments(DoubleDouble::of(weight), DoubleDouble::of(sum), DoubleDouble::of(squares));
}

}  // namespace rankfold::stats
