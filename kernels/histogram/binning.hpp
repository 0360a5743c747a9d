#pragma once

// The arithmetic of `histogram`, for the host and the device.

#include <cstdint>

#include "core/math/floats.hpp"

namespace rankfold::histogram {

inline constexpr Index most_bins = Index{1} << 24;

/// NumPy's equal bins. Each holds its lower edge, and the last its upper edge too. Values are counted in slots: one
/// for each bin, and then `below`, `above` and `nan`.
struct Binning {
  double lo;
  double hi;
  int bins;
  double width;
  double inverse_width;

  Binning(double low, double high, Index bin_count)
      : lo(low), hi(high), bins(static_cast<int>(bin_count)), width((hi - lo) / bins), inverse_width(1 / width) {}

  RANKFOLD_HD int below() const { return bins; }
  RANKFOLD_HD int above() const { return bins + 1; }
  RANKFOLD_HD int nan() const { return bins + 2; }
  RANKFOLD_HD int slots() const { return bins + 3; }

  /// Adding zero turns -0 into +0.
  double edge(Index i) const { return (i == bins ? hi : static_cast<double>(i) * width + lo) + 0.0; }

  /// Whether the width is a normal number and the edges increase, as `slot` needs.
  bool usable() const;

  /// Has no branch, so skewed data costs no more than uniform.
  ///
  /// Let j be x's position in bins, plus 0.4, rounded. Before rounding, edge j - 1 lies below x, and edge j + 1 at
  /// least 0.9 bins above it. It could round down to x only if doubles were 1.8 bins apart there, and then edge j
  /// would round to x too, which `usable` rules out. So one comparison, with edge j, decides.
  RANKFOLD_HD int slot(double x) const {
    constexpr double rounder = 0x1.8p52;  // the sum with it is a whole number, held in its low bits
    const double rounded = ((x - lo) * inverse_width + 0.4) + rounder;
    const auto j = static_cast<std::uint32_t>(bits_as<std::uint64_t>(rounded));
    const auto bin = static_cast<int>(j - (x < (rounded - rounder) * width + lo ? 1 : 0));
    const int inside = bin < bins ? bin : bins - 1;
    const int not_below = x <= hi ? inside : above();
    const int not_nan = x < lo ? below() : not_below;
    return x != x ? nan() : not_nan;  // NOLINT(misc-redundant-expression): the test for NaN
  }
};

}  // namespace rankfold::histogram
