#pragma once

// The stationary transform in memory that does not grow with its levels.
//
// After j levels, the filters only combine samples that are a multiple of the stride 2^j apart. So the signal is read
// as a table with a stride in each row, whose columns are independent, and have the filters of the first levels again.
// A stage takes such a table through a few levels, some rows and columns at a time, with halos of only those levels.
// Each sum has the terms and the order that it has in a whole signal.

#include "kernels/denoise/denoise.hpp"
#include "pipeline/files/scratch.hpp"

namespace rankfold::algorithms {

struct StrideCutting {
  /// About the most in a tile, with its halos.
  Index tile_values;
  /// A tile should have this many values of a row.
  Index run_values;
  /// A folder, since every rank reads parts from all over an array.
  ScratchPlace place;

  /// The rows of a tile that goes through `levels` at once, such that its halos are a small part of it.
  static Index wanted_rows(const denoise::Recipe& recipe, int levels);
};

/// Collective. Takes a table of centred signals there and back, and returns one like it.
std::unique_ptr<SpillArray> average_shifts(Job& job, const denoise::Recipe& recipe, const StrideCutting& cutting,
                                           const denoise::Findings& findings, std::unique_ptr<SpillArray> centred);

}  // namespace rankfold::algorithms
