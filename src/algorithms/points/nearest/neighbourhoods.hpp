#pragma once

// The outputs of `nearest` that are made from all the pairs within a distance.

#include "algorithms/histogram.hpp"
#include "algorithms/points/nearest/passes.hpp"

namespace rankfold::algorithms {

class Neighbourhoods {
 public:
  static void check(const NearestOptions& options, bool has_reference);

  /// Collective, and before any output is declared.
  Neighbourhoods(Job& job, const NearestOptions& options);
  /// Collective. `queries` are null if they are samples.
  void declare(const io::Source* queries, Index count);
  /// Collective.
  void find(const Direction& direction, const NearestRules& rules, NearestResult& result);
  /// Once they are declared.
  bool are_wanted() const { return options_.pairs || counts_ || groups_ || pair_counts_; }

 private:
  Edges edges() const;

  Job& job_;
  const NearestOptions& options_;
  EdgeRule rule_;
  Index bins_ = 0;
  io::Sink* counts_ = nullptr;
  io::Sink* groups_ = nullptr;
  io::Sink* pair_counts_ = nullptr;
};

}  // namespace rankfold::algorithms
