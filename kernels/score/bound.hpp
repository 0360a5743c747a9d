#pragma once

// What the prefilter needs to bound a score. docs/bounds.md proves it, and explains each constant.

#include <algorithm>
#include <cmath>

#include "kernels/score/layout.hpp"
#include "kernels/topk/bound.hpp"

namespace rankfold::score {

/// The proof's allowances hold for items of up to this many chunks.
inline constexpr Index most_bounded_chunks = Index{1} << 20;
/// A chunk with a smaller factor could hold subnormal float16 values, so it is written as zeros.
inline constexpr double least_factor = 0x1p-14;

/// A member's weights in runs that are bounded apart. Sparse rows differ most in their first few weights, so the cuts
/// are after 4 chunks, 16, and so on. Each band has codes for all the chunks up to its end.
struct Bands {
  int cuts = 0;

  /// As many as add no more than a third to the codes.
  static Bands finest(const Layout& layout) {
    Bands bands;
    while (4 * cut(bands.cuts) <= layout.chunks && layout.segment_chunks <= cut(0)) ++bands.cuts;
    return bands;
  }

  static RANKFOLD_HD int cut(int band) { return 4 << 2 * band; }
  static RANKFOLD_HD int begin(int band) { return band > 0 ? cut(band - 1) : 0; }
  RANKFOLD_HD int end(const Layout& layout, int band) const { return band < cuts ? cut(band) : layout.chunks; }
  /// Among an item's coded chunks.
  RANKFOLD_HD Index start(const Layout& layout, Index member, int band) const {
    return member * (layout.chunks + (cut(cuts) - 4) / 3) + (cut(band) - 4) / 3;
  }
  RANKFOLD_HD Index chunks(const Layout& layout) const { return start(layout, layout.members, 0); }
  RANKFOLD_HD Index columns(const Layout& layout) const { return chunks(layout) * chunk_dims; }
};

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
