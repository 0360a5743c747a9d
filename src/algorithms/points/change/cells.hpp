#pragma once

// The cores that `change` makes for itself: one for each cell of a raster, which is not finite if the cell has no
// point.

#include "algorithms/points/spatial/regions.hpp"
#include "kernels/change/raster.hpp"
#include "rankfold/jobs.hpp"

namespace rankfold::algorithms {

/// Those of a table of cores with their changes.
std::vector<std::string> change_columns(bool with_points);

class ChangeCells {
 public:
  /// Collective, as all its functions are. Refuses now what would be wrong with the output.
  static void expect_output(Job& job, const Output& out);

  ChangeCells(Job& job, const io::Source& after, const io::Source& before, const ChangeOptions& options);

  const io::Source& cores() const { return cores_->source(); }
  Index occupied() const { return run_starts_.back(); }
  /// The options, with the lengths that were not given.
  ChangeOptions completed() const;
  /// From a table that has a row for each cell. Writes the output, and adds up the volumes.
  ChangeResult::Volume report(const io::Source& table, Index measured) const;

 private:
  void lay_out();
  void place_cores(Range cells);
  void declare_output();

  Job& job_;
  const ChangeOptions& options_;
  std::array<Cloud<double>, 2> surveys_;
  tree::Box<double> box_ = tree::Box<double>::empty();
  change::Raster raster_{};
  std::unique_ptr<SpillArray> cores_;
  /// How many cells are occupied before each run of them, and in all.
  std::vector<Index> run_starts_{0};
  io::Sink* out_ = nullptr;
};

}  // namespace rankfold::algorithms
