#pragma once

// An upper bound on a dot product, from the product of two rows' codes: their values in a narrow type.
// docs/bounds.md proves it, and explains each constant.

#include <cmath>

#include "core/index.hpp"

namespace rankfold::topk {

/// The type of codes's values. Tensor cores take the first two, and a CPU the last.
enum class Precision { int8, float16, int16 };

RANKFOLD_HD constexpr int bytes_of(Precision precision) { return precision == Precision::int8 ? 1 : 2; }

/// Float16 columns that the tensor cores sum in one go. Fewer would tighten the bound, and interrupt them more often.
inline constexpr Index slice_columns = 8192;
/// Integer products of up to this many columns fit 32 bits.
inline constexpr Index most_codes_columns = Index{1} << 17;
/// Between these lengths, no float32 in the bound overflows, and what underflows does not count.
inline constexpr double least_length = 0x1p-50;
inline constexpr double greatest_length = 0x1p50;
inline constexpr double least_scale = 0x1p-65;

/// What the bound needs of a row besides its codes.
struct RowBound {
  /// What a value of the codes is multiplied by.
  float scale;
  /// The product of two rows' slacks is the most that their codes' product can be wrong by.
  float slack;
  /// A gallery row's own term in the score.
  float offset;
};

/// For a row that is too long to bound, whatever finite values its codes have: all its pairs survive.
RANKFOLD_HD RowBound unbounded_row() { return {0, INFINITY, 0}; }
/// For padding: no pair survives.
RANKFOLD_HD RowBound absent_row() { return {0, 1, NAN}; }

/// A row's lengths, or numbers above them.
struct RowLengths {
  /// Of the row, and of what its codes lost.
  double whole;
  double lost;
  /// The product of two rows' rests covers every error but the codes'.
  double rest;
};

/// The most that summing the products loses, as a share of the sum of their magnitudes.
RANKFOLD_HD double summation_error(Precision precision, Index columns) {
  const Index additions = (columns < slice_columns ? columns : slice_columns) + 16 + ceil_div(columns, slice_columns);
  return precision == Precision::float16 ? static_cast<double>(additions) * 0x1p-23 * (1 + 0x1p-8) : 0;
}

/// The share of a row's length that codes usually loses. The bound is tightest there, and true everywhere.
RANKFOLD_HD double usual_loss(Precision precision, Index columns) {
  if (precision == Precision::int16) return std::sqrt(static_cast<double>(columns)) * 9e-6;
  return precision == Precision::int8 ? 9e-3 : 2.1e-4;
}

RANKFOLD_HD RowBound row_bound(Precision precision, Index columns, float scale, RowLengths lengths, double offset) {
  const double lost = lengths.lost + 0x1p-20 * lengths.whole + least_length;
  const double length = lengths.whole + lost;
  const double usual = usual_loss(precision, columns);
  const double squared = lost * lost / usual +
                         (usual + summation_error(precision, columns) + 0x1p-20) * length * length +
                         lengths.rest * lengths.rest;
  return {scale, static_cast<float>(std::sqrt(squared) * (1 + 0x1p-18)),
          static_cast<float>(offset + 0x1p-20 * std::fabs(offset))};
}

/// No less than the rows' dot product plus the gallery row's offset. `product` is that of their codes.
RANKFOLD_HD float upper_bound(float product, RowBound row, RowBound probe) {
  return std::fma(product * row.scale, probe.scale, std::fma(row.slack, probe.slack, row.offset));
}

/// A pair whose upper bound is below this is strictly worse than the pair that has `upper`.
RANKFOLD_HD float lower_bound(float upper, RowBound row, RowBound probe) {
  const float offsets = std::fma(std::fabs(row.offset), 0x1p-18F, std::fabs(probe.offset) * 0x1p-26F);
  const float lower = upper - std::fma(row.slack, 2.25F * probe.slack, offsets);
  return lower > -INFINITY ? lower : -INFINITY;
}

/// The RowBounds of consecutive rows, in device memory.
struct RowBounds {
  float* scales = nullptr;
  float* slacks = nullptr;
  float* offsets = nullptr;

  RANKFOLD_HD RowBound operator[](Index row) const { return {scales[row], slacks[row], offsets[row]}; }
  RANKFOLD_HD RowBounds from(Index row) const { return {scales + row, slacks + row, offsets + row}; }
  RANKFOLD_HD void set(Index row, RowBound bound) const {
    scales[row] = bound.scale;
    slacks[row] = bound.slack;
    offsets[row] = bound.offset;
  }
};

/// A float32 that is not above `value`.
RANKFOLD_HD float rounded_down(double value) {
  const auto nearest = static_cast<float>(value);
  return nearest > value ? std::nextafter(nearest, -INFINITY) : nearest;
}

}  // namespace rankfold::topk
