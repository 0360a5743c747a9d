#pragma once

// Every pair in float64, with a gallery row in each vector lane, so that its sum is taken in order. It serves where
// rows are too short to repay codes, and where ties defeat any bound.

#include "kernels/search/cpu/panel.hpp"

namespace rankfold::search {

/// Takes a probe's matches, which it may leave in any order, and returns the match that another must beat.
using Deliver = std::function<topk::Match(Index probe, std::vector<topk::Match>& matches)>;

/// One thread's, with the room that it reuses.
class DensePairs {
 public:
  DensePairs(const Plan& plan, const Vectors& probes, const Vectors& gallery)
      : plan_(plan), probes_(probes), panel_(gallery, plan.dims) {}

  /// It checks that the probes and rows are finite.
  void compute(std::span<const Index> probes, Range rows, const Deliver& deliver);

 private:
  template <Isa isa, bool l2>
  class Sweep;

  /// A probe, and what a row must do to match it. Rows come in order, so once the bar's own row is past, ties lose.
  struct Contest {
    void raise_bar(Measure measure, topk::Match raised, Index next_row);
    bool is_decided() const { return least_score == INFINITY && probe.squares < tame_squares; }

    Index number = 0;
    /// Whether no sum is so small that its score underflows.
    bool is_coarse = false;
    WideRow probe;
    topk::Match bar{};
    double least_score = -INFINITY;
    std::vector<topk::Match> matches;
  };

  const Plan& plan_;
  const Vectors& probes_;
  Panel panel_;
  std::vector<Contest> contests_;
};

}  // namespace rankfold::search
