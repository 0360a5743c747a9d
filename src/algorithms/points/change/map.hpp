#pragma once

#include <vector>

#include "kernels/change/steps.hpp"
#include "pipeline/job.hpp"

namespace rankfold::algorithms {

/// The measured cores, in square cells seen from above or from the side, and in equal bins of their change.
struct ChangeMap {
  struct Cell {
    Index cores = 0;
    Index significant = 0;
    /// Of the significant changes, each cut off at twice the scale, in steps of `scale / steps`.
    Index sum = 0;
  };
  static constexpr double steps = 1 << 20;
  static constexpr Index bin_count = 120;
  /// The bins reach this many times the scale, either way. The outer two also hold all that lies beyond.
  static constexpr double bin_reach = 1.5;

  double scale = 1;
  /// Those of the cloud that run across the map, and up it.
  std::array<int, 2> axes{0, 1};
  double west = 0, south = 0, side = 1;
  Index columns = 1;
  /// Row by row, from the south.
  std::vector<Cell> cells;
  std::vector<Index> bins;
};

/// Collective. `rows` are change::Report's, of cores that may have a `spacing`.
ChangeMap map_change(Job& job, const io::Source& rows, const change::Tally& tally, bool is_cliff,
                     std::optional<double> spacing);

}  // namespace rankfold::algorithms
