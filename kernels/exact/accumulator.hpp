#pragma once

// A fixed-point number wide enough for any sum of 2^63 products of float64 values or 64-bit integers.
// Adding to it never rounds, so the order of the terms, and who added them, cannot show in the result.
//
// Method: a Kulisch accumulator. Ours: its limbs are int64, so ranks merge it by an integer sum.

#include <cstdint>
#include <span>
#include <string>

#include "core/index.hpp"

namespace rankfold::exact {

inline constexpr int digit_bits = 32;
inline constexpr std::int64_t digit_mask = (std::int64_t{1} << digit_bits) - 1;
inline constexpr int units_digit = 68;  // the least product, 2^-2148, needs 68 digits after the point
inline constexpr int digit_count = 136;

/// Terms that are not finite are counted in the limbs after the digits, and leave the digits alone.
inline constexpr int nan_limb = digit_count;
inline constexpr int positive_infinity_limb = digit_count + 1;
inline constexpr int negative_infinity_limb = digit_count + 2;
inline constexpr int limb_count = digit_count + 3;

/// Keeps the value, and leaves every digit in [0, 2^32) but the highest, which has the sign.
RANKFOLD_HD void carry(std::int64_t* limbs, int count) {
  std::int64_t carried = 0;
  for (int i = 0; i < count - 1; ++i) {
    carried += limbs[i];
    limbs[i] = carried & digit_mask;
    carried >>= digit_bits;
  }
  limbs[count - 1] += carried;
}

/// Limb i weighs 2^(32 (i - units_digit)). All-zero bytes are the empty sum, and two accumulators merge by adding
/// their limbs as plain int64. The spare half of each limb holds 2^31 terms or merges between calls of carry().
struct Accumulator {
  std::int64_t limbs[limb_count];

  RANKFOLD_HD void add_to_limb(int limb, std::int64_t amount) { limbs[limb] += amount; }

  RANKFOLD_HD void carry() { exact::carry(limbs, digit_count); }

  bool operator==(const Accumulator&) const = default;
};

/// The accumulator whose limb_count limbs are given, as they come back from a reduction.
Accumulator from_limbs(std::span<const std::int64_t> limbs);

/// Adds `part` to `total`, and carries.
void merge(Accumulator& total, const Accumulator& part);

/// The same sum without its NaN and infinite terms.
Accumulator finite_part(Accumulator sum);

/// The sum rounded once, to nearest and ties to even. Overflow, NaN and infinity follow IEEE 754; zero is +0.
double to_double(const Accumulator& sum);

/// sum / count, rounded once, even where the sum itself would overflow. NaN if count is 0.
double mean(const Accumulator& sum, Index count);

/// sqrt(sum / count) to within one unit in the last place, at any magnitude. NaN if count is 0 or the sum negative.
double root_mean(const Accumulator& sum, Index count);

/// A sum of integers, in decimal.
std::string to_decimal(const Accumulator& sum);

}  // namespace rankfold::exact
