#pragma once

// Adding many float64 values exactly, for host and device. They are cut at fixed binary places, from the largest one
// down, into pieces that add up as integers. Most data is used up by the first two cuts, and every loop vectorises.

#include <cmath>

#include "kernels/exact/terms.hpp"

namespace rankfold::exact {

inline constexpr int piece_bits = 52;
/// The most values that one cut may take.
inline constexpr Index most_cut_values = Index{1} << (63 - piece_bits);

/// Orders magnitudes by their exponents, and is 0 for no normal value. Unlike a maximum of doubles, one of these
/// vectorises.
RANKFOLD_HD std::int32_t high_word(double value) {
  return static_cast<std::int32_t>(bits_as<std::uint64_t>(value) << 1 >> 33);
}

/// The threads that share some values, if they are one.
struct Alone {
  static constexpr int size = 1;
  RANKFOLD_HD int lane() const { return 0; }
  template <class T>
  RANKFOLD_HD T sum(T own) const {
    return own;
  }
  template <class T>
  RANKFOLD_HD T max(T own) const {
    return own;
  }
};

/// Rounds values of at most 2^51 units to whole units, and sums those.
class Cut {
 public:
  RANKFOLD_HD explicit Cut(int unit_exponent)
      : unit_exponent_(unit_exponent < -1074 ? -1074 : unit_exponent),
        shifter_(bits_as<double>(static_cast<std::uint64_t>(unit_exponent_ + 1075) << 52 | std::uint64_t{1} << 51)) {}

  /// Returns what the rounding leaves over.
  RANKFOLD_HD double take(double value) {
    const double shifted = value + shifter_;
    patterns_ += bits_as<std::uint64_t>(shifted);
    return value - (shifted - shifter_);
  }

  /// As take(a * b), which is exact. Fusing saves two additions where the CPU can do it.
  template <bool fuses>
  double take_product(float a, float b) {
    if constexpr (!fuses) return take(double{a} * b);
    const double shifted = std::fma(double{a}, double{b}, shifter_);
    patterns_ += bits_as<std::uint64_t>(shifted);
    return std::fma(double{a}, double{b}, shifter_ - shifted);
  }

  template <class Limbs, class Team = Alone>
  RANKFOLD_HD void flush(Index taken, Limbs& total, Team team = {}) const {
    const auto units = team.sum(static_cast<std::int64_t>(patterns_ - taken * bits_as<std::uint64_t>(shifter_)));
    if (team.lane() == 0) add_integer(total, units, unit_exponent_);
  }

 private:
  int unit_exponent_;
  double shifter_;  // 1.5 * 2^52 units: the last place of a sum with it is one unit
  std::uint64_t patterns_ = 0;
};

/// Adds values that are normal or zero, and leaves them zero. `peak` is no less than any of the team's high words.
template <class Limbs, class Team = Alone>
RANKFOLD_HD void drain(double* values, Index count, std::int32_t peak, Limbs& total, Team team = {}) {
  while (peak != 0) {
    const int limit_exponent = (peak >> 20) - 1022;
    Cut upper(limit_exponent - piece_bits + 1);
    Cut lower(limit_exponent - 2 * piece_bits + 1);
    std::int32_t left = 0;
    for (Index i = 0; i < count; ++i) {
      values[i] = lower.take(upper.take(values[i]));
      const std::int32_t word = high_word(values[i]);
      left = word > left ? word : left;
    }
    upper.flush(count, total, team);
    lower.flush(count, total, team);
    peak = team.max(left);
  }
}

}  // namespace rankfold::exact
