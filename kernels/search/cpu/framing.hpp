#pragma once

#include "kernels/search/cpu/reading.hpp"

namespace rankfold::search {

/// Moves rows into a frame in float64, and rounds them to float32.
class RowFramer {
 public:
  RowFramer(const Frame& frame, Side side, const Vectors& vectors);

  /// Row after row is written with zeros after it, to the end of a vector. The sums are taken before the rounding.
  /// `along` is 0 where the frame has no use for it.
  [[gnu::noinline]] void move(Range rows, float* into, Index pitch, RowSums* sums);

  /// For a row that cannot be bounded, which may be because it is not finite.
  void check(Index row) const;

 private:
  struct Scaling {
    double unit, factor;
  };

  template <Isa isa, class T>
  Scaling scaling_of(Index row, const T* stored) const;
  template <Isa isa, bool wants_along, class T>
  RowSums move_one(const T* stored, Scaling scaling, float* into) const;

  const Frame& frame_;
  Side side_;
  const Vectors& vectors_;
  RowWidener reader_;
  PaddedRows<double> centre_;
  std::vector<Scaling> scalings_;
};

}  // namespace rankfold::search
