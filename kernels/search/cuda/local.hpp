#pragma once

// A prefilter for groups of probes, each about its own centre and on the rows that are marked for it.

#include <numeric>

#include "kernels/search/cuda/rounds.hpp"

namespace rankfold::search {

/// The host's copy of a ProbeGroups.
struct Grouping {
  std::vector<int> anchors, members, starts{0}, group_of;
  /// Each group's rows, if they are known; or an estimate of their number, if their leading dimensions are to mark
  /// them. Otherwise the codes of its anchor mark those that any member may want.
  std::vector<Range> ranges;
  std::vector<double> near_rows;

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

/// The groups must fit the tile's room, and outlive it. The anchors' codes have this precision.
class LocalFilter {
 public:
  LocalFilter(ProbeBlock& block, const GpuTile& tile, topk::Precision precision, const Grouping& grouping);

  /// An estimate of each group's rows.
  const std::vector<double>& marked_rows() const { return marked_rows_; }
  /// Leaves a group out.
  void skip(Index group) { marked_rows_[group] = -1; }
  /// Returns the members that have failed.
  std::vector<int> run();

 private:
  std::vector<int> attempt(const std::vector<int>& open, SurePairs sure);
  Index usual_members() const;
  bool makes_codes() const { return grouping_.near_rows.empty(); }
  bool anchors_mark() const { return makes_codes() && grouping_.ranges.empty(); }
  double* factors() const;
  topk::Survivors room_for_marks(Range places) const;
  topk::Survivors mark_with_codes(Range places) const;
  void mark(DirectTask& task) const;
  std::vector<DirectTurn> plan_turns(DirectShape shape) const;
  /// Returns false if it stops early, because all the probes have failed.
  bool take_rounds(const Rounds& rounds, DirectTask task) const;

  ProbeBlock& block_;
  const Gpu& gpu_;
  const GpuTile& tile_;
  const GroupRoom& room_;
  const Grouping& grouping_;
  ProbeGroups groups_;
  topk::QuantisedCodes members_, anchors_;
  Index round_rows_;
  std::vector<double> marked_rows_;
};

}  // namespace rankfold::search
