#pragma once

// Where the cells' figures go: into one table, or into a variable for each.

#include "algorithms/stats/reduction.hpp"
#include "kernels/stats/cells.hpp"

namespace rankfold::algorithms {

class CellOutputs {
 public:
  /// Collective. Declares them.
  CellOutputs(Job& job, const Output& out, const Reduction& reduction);

  /// For a pass whose rows are runs of cells, each of at most `most_cells`.
  std::vector<PassOutput> for_pass(const std::function<Range(Range rows)>& cells_of, Index most_cells) const;
  /// In the outputs of one of its tiles.
  stats::Fields fields_in(const std::vector<std::byte*>& arrays, Index cells) const;
  /// Collective. For a run of cells whose figures every rank has, and that `fill` sets.
  void write(Range cells, const std::function<void(const stats::Fields&)>& fill) const;

 private:
  /// It has so many layers, each with a row of `width` for each cell.
  struct Array {
    io::Sink* sink;
    Index layers, width;
  };

  void declare_table(const Output& out);
  void declare_variables(const std::string& name);

  Job& job_;
  const Reduction& reduction_;
  std::vector<Array> arrays_;
};

}  // namespace rankfold::algorithms
