#pragma once

// The cells of a grid in plan, on multiples of their side.

#include "core/atomics.hpp"
#include "kernels/sums/sums.hpp"
#include "kernels/tree/rows.hpp"

namespace rankfold::change {

/// Its cells are counted row by row from the north-west.
struct Raster {
  double side;
  /// Those of the first cell, in sides from the origin.
  double first_column, first_row;
  Index columns, rows;

  RANKFOLD_HD Index cell_of(double x, double y) const {
    return static_cast<Index>(first_row - std::floor(y / side)) * columns +
           static_cast<Index>(std::floor(x / side) - first_column);
  }
  double x_of(Index cell) const { return (first_column + static_cast<double>(cell % columns) + 0.5) * side; }
  double y_of(Index cell) const {
    const Index row = cell / columns;
    return (first_row - static_cast<double>(row) + 0.5) * side;
  }
};

/// A step for each point, which adds its height to its cell if that is among the table's labels.
struct SumHeights {
  tree::Rows<double> points;
  Raster raster;
  Index first_cell;
  sums::Table table;
  double factor;

  RANKFOLD_HD void operator()(Index row) const {
    const tree::Vector<double> at = points.stored(row);
    const Index label = at.finite() ? raster.cell_of(at.x, at.y) - first_cell : -1;
    if (label < 0 || label >= table.labels) return;
    const sums::Limbs limbs = table.limbs_of(at.z, factor);
    fetch_add(table.words + label, 1);
    fetch_add(table.highs(label), limbs.high);
    fetch_add(table.lows(label), limbs.low);
  }
};

}  // namespace rankfold::change
