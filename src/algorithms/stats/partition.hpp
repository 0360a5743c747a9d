#pragma once

// How `stats` cuts an array into boxes. A *block* is a run of cells, and a *stretch* some of their places.

#include "algorithms/stats/reduction.hpp"
#include "kernels/stats/cells.hpp"

namespace rankfold::algorithms {

stats::Sums sums_for(const Reduction& reduction);

/// What a checkpoint keeps, since the partition follows from it.
struct Budget {
  /// Collective.
  Budget(Job& job, const Reduction& reduction);

  Index memory;
  /// What a box should take, to stay in a cache or to keep a GPU busy.
  Index preferred;
  Index ranks;
  /// Shorter runs of the input are slow to fetch.
  Index least_run_bytes;
};

struct Partition {
  /// The extents of a block.
  Shape block;
  /// None if the ranks share out the blocks, each with its whole slices. Otherwise they share the stretches of each.
  std::optional<io::BoxGrid> stretches;

  /// It keeps chunks of these extents whole. Nothing if the memory is too small for that.
  static std::optional<Partition> of(const Reduction& reduction, const Budget& budget, const Shape& chunk);
};

/// What the cells of a block take, besides their slices.
Index bytes_per_cell(const Reduction& reduction, bool in_stretches);

}  // namespace rankfold::algorithms
