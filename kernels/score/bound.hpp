#pragma once

// The arithmetic of the upper bound on a score. docs/score-bound.md proves it, and explains each constant.

#include <cmath>

#include "core/index.hpp"

namespace rankfold::score {

/// The proof's allowances hold for items of up to this many chunks.
inline constexpr Index most_bounded_chunks = Index{1} << 20;
/// Columns that the tensor cores sum in one go. Fewer tighten the bound, and cost more passes over the result.
inline constexpr Index slice_columns = 8192;
/// A chunk with a smaller factor could hold subnormal float16 values, so it is written as zeros.
inline constexpr double least_factor = 0x1p-14;

/// A row's A, R and E, squared.
struct RowSquares {
  double whole = 0;
  double rest = 0;
  double lost = 0;
};

/// What the bound needs of a row besides its float16 values.
struct alignas(16) RowBound {
  double scale;
  double rest;
  double slack;
  double length;
};

/// The power of two that brings the length of a row's weights below 2^8, and so its rescaled values to 2^15 at most.
RANKFOLD_HD double row_scale(double weight_squares) {
  return weight_squares > 0 ? std::ldexp(1.0, std::ilogb(std::sqrt(weight_squares)) - 7) : 1;
}

/// The most that the matrix product loses, as a share of the sum of its products' magnitudes.
RANKFOLD_HD double summation_error(Index columns) {
  const Index additions = (columns < slice_columns ? columns : slice_columns) + 16 + ceil_div(columns, slice_columns);
  return static_cast<double>(additions) * 0x1p-23 * (1 + 0x1p-8);
}

RANKFOLD_HD RowBound row_bound(RowSquares squares, double scale, Index columns) {
  constexpr double outwards = 1 + 0x1p-18;
  const double whole = std::sqrt(squares.whole) * outwards;
  const double rest = std::sqrt(squares.rest + 0x1p-29 * squares.whole) * outwards;
  const double lost = (std::sqrt(squares.lost) + 0x1p-23 * whole) * outwards;
  const double length = whole + lost;
  return {scale, rest, lost + (summation_error(columns) + 0x1p-30) / 2 * length, length};
}

/// No less than the pair's float64 score. `product` is the dot product of the two rescaled rows.
RANKFOLD_HD double greatest_score(float product, const RowBound& row, const RowBound& probe) {
  const double estimate = product * row.scale * probe.scale;
  return std::fma(row.rest, probe.rest, std::fma(row.slack, probe.length, std::fma(row.length, probe.slack, estimate)));
}

}  // namespace rankfold::score
