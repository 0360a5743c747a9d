#pragma once

// A prefilter for groups of probes, each about its own centre and on the rows that are marked for it.

#include <numeric>

#include "kernels/search/cuda/rounds.hpp"

namespace rankfold::search {

/// The host's copy of a ProbeGroups.
struct Grouping {
  std::vector<int> anchors, members, starts{0}, group_of;
  /// Each group's rows, if they are known. Otherwise its anchor marks those that any member may want.
  std::vector<Range> ranges;

  Index size() const { return std::ssize(anchors); }
  std::span<const int> members_of(Index group) const {
    return {members.begin() + starts[group], members.begin() + starts[group + 1]};
  }
  void open(Index anchor) {
    anchors.push_back(static_cast<int>(anchor));
    starts.push_back(starts.back());
  }
  void add(Range some) {
    members.resize(members.size() + some.size());
    std::iota(members.end() - some.size(), members.end(), static_cast<int>(some.begin));
    group_of.resize(members.size(), static_cast<int>(size()) - 1);
    starts.back() = static_cast<int>(members.size());
  }
};

/// What a group of so many costs on so many rows, in pairs of the float16 prefilter.
double cost_of_group(const ProbeBlock& block, Index members, double rows);

/// The groups must fit the tile's room, and outlive it. The anchors' codes have this precision.
class LocalFilter {
 public:
  LocalFilter(ProbeBlock& block, const GpuTile& tile, topk::Precision precision, const Grouping& grouping);

  /// An estimate of each group's rows.
  const std::vector<double>& marked_rows() const { return marked_rows_; }
  bool marks_rows() const { return marks_rows_; }
  /// Leaves a group out.
  void skip(Index group) { marked_rows_[group] = -1; }
  /// Returns the members that have failed.
  std::vector<int> run();

 private:
  std::vector<int> attempt(const std::vector<int>& open, SurePairs sure);
  Index usual_members() const;
  double* factors() const;
  topk::Survivors mark(Range places) const;
  std::vector<DirectTurn> plan_turns(DirectShape shape) const;
  void take_rounds(const Rounds& rounds, DirectTask task) const;

  ProbeBlock& block_;
  const Gpu& gpu_;
  const GpuTile& tile_;
  const GroupRoom& room_;
  const Grouping& grouping_;
  ProbeGroups groups_;
  topk::QuantisedCodes members_, anchors_;
  Index round_rows_;
  bool marks_rows_;
  std::vector<double> marked_rows_;
};

}  // namespace rankfold::search
