#pragma once

// What the routes through a tile take, in nanoseconds. The figures are fitted to an H100, and only speed depends on
// them.

#include "kernels/search/cuda/block.hpp"

namespace rankfold::search {

class Costs {
 public:
  Costs(const ProbeBlock& block, const GpuTile& tile);

  /// Whether `compute_few` is the faster for so many probes.
  bool are_few(Index probes) const;
  double of_every_pair(Index probes) const;
  /// For all the block's probes, if it fails none.
  double of_prefilter(bool is_direct) const;
  double of_assigning() const;
  /// In the float16 prefilter.
  double of_bounding(Index probes) const;
  /// About a local centre, on so many rows.
  double of_group(Index members, double rows) const;
  /// By the codes of their anchors, after a prefilter of this precision.
  double of_marking(Index groups, topk::Precision precision) const;
  /// By the rows' leading dimensions.
  double of_marking_near_rows(Index groups) const;
  /// What a probe's crowd adds to a float16 prefilter with one centre. Infinite if it may overflow the probe's line.
  double of_crowd(Crowd crowd) const;
  /// With a searcher of their own.
  double of_retry(Index probes) const;
  bool copies_are_worth_seeking(Index probes) const;

 private:
  double of_sums(Index probes) const;
  /// Of one probe.
  double of_survivors() const;

  const ProbeBlock& block_;
  const GpuTile& tile_;
  double rows_, dims_, top_;
  /// Of a stored value, beside a float32.
  double width_;
  bool multiplies_matrices_;
};

}  // namespace rankfold::search
