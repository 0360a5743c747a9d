#pragma once

// Going through the rows in order, one is dropped if it matches an earlier one that was kept.
//
// A run of rows is cut into parts. Each part first meets the kept rows of the parts before it, and is then such a run
// itself. Only the shortest runs hold pairs, and a row that has been dropped meets nothing more.
//
// Where labels leave each row few others to meet, that is many passes for little work. Each row then finds its first
// match at once, which settles it unless that match is itself dropped. The rest try again, unless chains are long.

#include "algorithms/vectors/row_set.hpp"
#include "kernels/search/duplicates.hpp"
#include "kernels/topk/pairs.hpp"
#include "pipeline/job.hpp"

namespace rankfold::algorithms {

class Deduplication {
 public:
  /// Only the rows that are still kept take part, and as probes only those that are open.
  struct Finders {
    /// Collective. A pass over the rows, with this fold. No probe meets itself.
    std::function<void(Range probes, Range rows, const topk::PairCollector&, const Fold&)> among;
    /// Collective. Gives every rank's collector all the pairs, lower row first.
    std::function<void(Range rows, const topk::PairCollector&)> within;
  };

  /// There are `labels` if only equal ones match.
  Deduplication(Job& job, Index rows, const io::Source* labels)
      : job_(job), labels_(labels), rows_(rows), kept_(rows), open_(rows) {}

  /// Collective. `blocks` cover the rows, and are as many probes as fit.
  void run(const std::vector<Range>& blocks, const Finders& finders);

  const RowSet& kept() const { return kept_; }
  const RowSet& open() const { return open_; }
  /// For each row, the first kept one that it matches, or else itself. Returns how many are kept.
  Index write(io::Sink& sink);

 private:
  void resolve(const std::vector<Range>& parts, const Finders& finders);
  /// In order, each open probe that matches an earlier one of the rows, with the first such.
  std::vector<search::FirstMatch> first_matches(Range probes, Range rows, const Finders& finders);
  void drop(Index row, Index match);
  void drop_by_earlier(Range part, Range earlier, const Finders& finders);
  /// Of a part that is to meet the rows from `first` on. Returns whether all its rows are now settled.
  bool settle_by_first_matches(Range part, Index first, const Finders& finders);
  void drop_within(Range rows, const Finders& finders);
  /// Collective, as is the next.
  std::vector<Index> sample_labels(Range rows) const;
  bool has_few_pairs(Range rows) const;
  /// From the first that is kept to the last.
  Range narrowed(Range rows) const;

  Job& job_;
  const io::Source* labels_;
  Index rows_;
  /// They differ only while a part's rows look for their first matches.
  RowSet kept_, open_;
  /// Each row that is not kept, and its match.
  std::vector<search::FirstMatch> dropped_;
  bool has_long_chains_ = false;
  Index shortest_run_ = 0;
};

}  // namespace rankfold::algorithms
