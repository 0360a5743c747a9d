#pragma once

#include <vector>

#include "pipeline/job.hpp"

namespace rankfold::algorithms {

/// The measured cores, in square cells seen from above, and in equal bins of their change.
struct ChangeMap {
  struct Cell {
    Index cores = 0;
    Index significant = 0;
    /// Of the significant changes, each cut off at the scale, in steps of `scale / steps`.
    Index sum = 0;
  };
  static constexpr double steps = 1 << 20;
  static constexpr Index bin_count = 120;
  /// The bins reach this many times the scale, either way.
  static constexpr double bin_reach = 1.5;

  double scale = 1;
  double west = 0, south = 0, side = 1;
  Index columns = 1;
  /// Row by row, from the south.
  std::vector<Cell> cells;
  std::vector<Index> bins;
};

/// Collective. `rows` are change::Report's, of which so many are `measured`. The scale is a round number near `size`.
ChangeMap map_change(Job& job, const io::Source& rows, Index measured, double size);

}  // namespace rankfold::algorithms
