#pragma once

// What `stats` reduces: an array's axes are those of its cells, and those of each cell's places.

#include "algorithms/axes.hpp"
#include "rankfold/jobs.hpp"

namespace rankfold::algorithms {

struct Reduction {
  /// Collective. Opens the inputs.
  Reduction(Job& job, const Input& input, const StatsOptions& options);

  SourcePointer data;
  std::vector<Index> reduced_axes, kept_axes;
  Broadcast weights;
  SourcePointer by;
  /// Ascending, with how many places each has. Without `by` there is one size, and no label.
  std::vector<Index> labels, sizes;
  std::vector<double> shares;

  /// Those of an extent for each axis of the data.
  Shape of_cells(const Shape& extents) const;
  Shape of_places(const Shape& extents) const;
  io::Box joined(const io::Box& cells, const io::Box& places) const;

  Index cells() const { return io::Box{{}, of_cells(data->shape())}.size(); }
  Index places() const { return io::Box{{}, of_places(data->shape())}.size(); }
  bool is_one_result() const { return kept_axes.empty() && !by; }
  /// With the labels first.
  Shape result_shape() const;
  /// Whether the result has a row for each of the data's.
  bool keeps_rows() const { return !by && !kept_axes.empty() && kept_axes.front() == 0; }
  /// The labels of some places.
  std::vector<Index> read_labels(Job& job, Range some) const;

 private:
  void find_labels(Job& job);
};

}  // namespace rankfold::algorithms
