#pragma once

#include "kernels/sums/sums.hpp"
#include "pipeline/job.hpp"

namespace rankfold::algorithms {

/// Adds a tile's rows to the sums of their clusters: as they are or, on a sphere, at length 1.
class ClusterSums {
 public:
  ClusterSums(const Job& job, const sums::Rows& rows, bool on_sphere);

  /// `values` are those rows, wherever they now lie.
  void add(const void* values, const Index* labels, const sums::Table& into) const;

  /// The same, for a tile that comes again and again. It keeps its own sums, and reads only the rows whose label is
  /// new.
  void add_again(const void* values, const Index* labels, const sums::Table& into);
  /// What that keeps.
  static Index kept_bytes(Index rows, const sums::Table& table);

 private:
  sums::Rows rows_at(const void* values, const Index* labels) const;

  const Job& job_;
  sums::Rows rows_;
  Buffer<double> weights_;
  Buffer<Index> labels_, words_;
};

}  // namespace rankfold::algorithms
