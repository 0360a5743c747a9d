#pragma once

// What the prefilter needs to bound a score. docs/bounds.md proves it, and explains each constant.

#include <algorithm>
#include <cmath>

#include "kernels/topk/bound.hpp"

namespace rankfold::score {

/// The proof's allowances hold for items of up to this many chunks.
inline constexpr Index most_bounded_chunks = Index{1} << 20;
/// A chunk with a smaller factor could hold subnormal float16 values, so it is written as zeros.
inline constexpr double least_factor = 0x1p-14;

/// A row's A, R and E, squared.
struct RowSquares {
  double whole = 0;
  double rest = 0;
  double lost = 0;
};

/// The power of two that brings the length of a row's weights below 2^8, and so its rescaled values to 2^15 at most.
RANKFOLD_HD double row_scale(double weight_squares) {
  return weight_squares > 0 ? std::ldexp(1.0, std::ilogb(std::sqrt(weight_squares)) - 7) : 1;
}

RANKFOLD_HD topk::RowBound row_bound(RowSquares squares, double scale, Index columns) {
  constexpr double outwards = 1 + 0x1p-18;
  const double whole = std::sqrt(squares.whole) * outwards;
  const double rest = std::sqrt(squares.rest + 0x1p-29 * squares.whole) * outwards;
  if (std::max(whole, scale) > topk::greatest_length / 2 || scale < topk::least_scale) return topk::unbounded_row();
  return topk::row_bound(topk::Precision::float16, columns, static_cast<float>(scale),
                         {whole, std::sqrt(squares.lost) * outwards, rest}, 0);
}

}  // namespace rankfold::score
