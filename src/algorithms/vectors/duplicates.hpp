#pragma once

// Going through the rows in order, one is dropped if it matches an earlier one that was kept.
//
// A run of rows is cut into parts. Each part first meets the kept rows of the parts before it, and is then such a run
// itself. Only the shortest runs hold pairs, and a row that has been dropped meets nothing more.

#include <numeric>

#include "kernels/topk/pairs.hpp"
#include "pipeline/job.hpp"

namespace rankfold::algorithms {

class Deduplication {
 public:
  /// Only the rows that are still kept take part.
  struct Finders {
    /// Collective. A pass over the rows, with this fold.
    std::function<void(Range probes, Range rows, const topk::PairCollector&, const Fold&)> among_earlier;
    /// Collective. Gives every rank's collector all the pairs, lower row first.
    std::function<void(Range rows, const topk::PairCollector&)> within;
  };

  Deduplication(Job& job, Index rows) : job_(job), kept_rows_(rows) {
    std::iota(kept_rows_.begin(), kept_rows_.end(), Index{0});
  }

  /// Collective. `blocks` cover the rows, and are as many probes as fit.
  void run(const std::vector<Range>& blocks, const Finders& finders);

  bool is_kept(Index row) const { return kept_rows_[row] == row; }
  /// For each row, the first kept one that it matches, or else itself.
  const std::vector<Index>& kept_rows() const { return kept_rows_; }

 private:
  void resolve(const std::vector<Range>& parts, const Finders& finders);
  void drop_by_earlier(Range part, Range earlier, const Finders& finders);
  void drop_within(Range rows, const Finders& finders);
  /// From the first that is kept to the last.
  Range narrowed(Range rows) const;

  Job& job_;
  std::vector<Index> kept_rows_;
  Index shortest_run_ = 0;
};

}  // namespace rankfold::algorithms
