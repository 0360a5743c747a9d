#pragma once

// How both back ends share out a window's steps, and the arithmetic that they have in common.

#include <algorithm>

#include "kernels/recur/recur.hpp"

namespace rankfold::recur {

/// Sums are taken in this type, in which they may wrap.
using Wrapping = std::uint64_t;

RANKFOLD_HD Wrapping supplied_increment(std::int64_t value) {
  const auto bits = static_cast<Wrapping>(value);
  return value < 0 ? 0 - bits : bits;
}

RANKFOLD_HD std::uint32_t random_increment(std::uint32_t word) { return word >> 1; }

/// Consecutive steps within one row. There may be none, in the window's first or last row.
struct Piece {
  Index row;
  Range steps;
};

/// Cuts each row of a window that has steps into equally many pieces, of at most `longest` steps.
class Pieces {
 public:
  Pieces(const Window& window, Index longest)
      : steps_(window.steps),
        stride_(window.stride),
        first_row_(steps_.begin / stride_),
        per_row_(ceil_div(row_length(window), longest)),
        length_(ceil_div(row_length(window), per_row_)) {}

  static Index row_length(const Window& window) { return std::min(window.stride, window.steps.size()); }

  Index count() const { return (ceil_div(steps_.end, stride_) - first_row_) * per_row_; }
  Index length() const { return length_; }
  bool share_rows() const { return per_row_ > 1; }

  RANKFOLD_HD Piece operator[](Index i) const {
    const Index row = i / per_row_;
    const Index row_begin = (first_row_ + row) * stride_;
    const Index begin = std::max(steps_.begin, row_begin) + (i - row * per_row_) * length_;
    return {row, {begin, std::min(begin + length_, std::min(steps_.end, row_begin + stride_))}};
  }

 private:
  Range steps_;
  Index stride_;
  Index first_row_;
  Index per_row_;
  Index length_;
};

}  // namespace rankfold::recur
