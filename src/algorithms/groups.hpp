#pragma once

// Rows that chains of pairs join, be they vectors or points.

#include "kernels/topk/pairs.hpp"
#include "pipeline/job.hpp"

namespace rankfold::algorithms {

/// A forest of all the rows, on every rank. Passes join rows in it.
class Groups {
 public:
  Groups(Job& job, Index rows);

  static void require_room(const Job& job, Index rows);

  topk::Forest forest() { return {parents_.data()}; }
  Fold fold();
  /// Once it is merged. Each row's least row, which spends the forest.
  Buffer<Index> take_least_rows();

 private:
  Job& job_;
  Buffer<Index> parents_;
};

struct GroupSizes {
  Index count, largest;
};

/// Writes this rank's part of the least rows, which every rank has.
GroupSizes write_groups(Job& job, io::Sink& sink, const Buffer<Index>& least_rows);

}  // namespace rankfold::algorithms
