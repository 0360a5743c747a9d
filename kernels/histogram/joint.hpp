#pragma once

// The steps that make a joint histogram a plain one. There is one for each pair of values.

#include <cmath>

#include "kernels/histogram/weights.hpp"

namespace rankfold::histogram {

/// Gives each value, or NaN if its partner is not finite.
struct KeepFinitePairs {
  exact::Operand values, partners;
  double* kept;

  RANKFOLD_HD void operator()(Index pair) const {
    kept[pair] = std::isfinite(exact::element_as<double>(partners, pair)) ? exact::element_as<double>(values, pair)
                                                                          : quiet_nan<double>();
  }
};

/// Gives the number of its bin, in C order. It is NaN if either value is; and otherwise minus infinity if either is
/// below its bins, or else infinity if either is above.
struct NumberPairs {
  exact::Operand x, y;
  Slots x_slots, y_slots;
  float* numbers;

  RANKFOLD_HD float number_of(int row, int column) const {
    static_assert(most_bins <= 1 << 24, "a float32 holds each number");
    const Binning &rows = x_slots.outer, &columns = y_slots.outer;
    const auto bin = static_cast<float>(static_cast<int>(static_cast<unsigned>(row) * columns.bins + column));
    // With no branch, so that it vectorises.
    const auto either = [](bool a, bool b) { return a | b; };
    const float beyond = either(row == rows.below(), column == columns.below()) ? -INFINITY : INFINITY;
    const float outside = either(row == rows.nan(), column == columns.nan()) ? quiet_nan<float>() : beyond;
    return either(row >= rows.bins, column >= columns.bins) ? outside : bin;
  }
};

/// Takes the steps in batches.
void for_each(const Cpu& cpu, Index count, const NumberPairs& step);
void for_each(const Gpu& gpu, Index count, const NumberPairs& step);

}  // namespace rankfold::histogram
