#pragma once

#include <cstring>
#include <utility>

#include "core/index.hpp"

namespace rankfold::denoise {

/// Copies a table with its rows as columns, in squares that fill a few vectors. Both extents must be whole squares.
template <class Real>
struct Transposer {
  static constexpr int side = 16 / sizeof(Real);

  static void copy(const Real* from, Index rows, Index columns, Real* to) {
    for (Index row = 0; row < rows; row += side) {
      for (Index column = 0; column < columns; column += side) {
        Vector square[side];
        for (int i = 0; i < side; ++i) std::memcpy(&square[i], from + (row + i) * columns + column, sizeof(Vector));
        turn(square);
        for (int i = 0; i < side; ++i) std::memcpy(to + (column + i) * rows + row, &square[i], sizeof(Vector));
      }
    }
  }

 private:
  using Vector [[gnu::vector_size(16)]] = Real;

  static void turn(Vector (&v)[side]) {
    if constexpr (side == 2) {
      v[1] = Vector{std::exchange(v[0], Vector{v[0][0], v[1][0]})[1], v[1][1]};
    } else {
      const auto low = [](Vector a, Vector b) { return __builtin_shufflevector(a, b, 0, 4, 1, 5); };
      const auto high = [](Vector a, Vector b) { return __builtin_shufflevector(a, b, 2, 6, 3, 7); };
      for (int round = 0; round < 2; ++round) {
        const Vector zipped[]{low(v[0], v[2]), high(v[0], v[2]), low(v[1], v[3]), high(v[1], v[3])};
        for (int i = 0; i < side; ++i) v[i] = zipped[i];
      }
    }
  }
};

}  // namespace rankfold::denoise
