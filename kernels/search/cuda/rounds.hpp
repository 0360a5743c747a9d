#pragma once

// A tile is prefiltered in growing rounds, between which the pruning thresholds rise.

#include "kernels/search/cuda/block.hpp"

namespace rankfold::search {

/// A prefilter is judged on this share of a tile.
inline constexpr Index trial_divisor = 16;

/// Whether many probes meet so few rows for a threshold that one round takes them all, and nothing is tightened.
bool has_short_lines(const Plan& plan, const GpuTile& tile);

class Rounds {
 public:
  /// The second is local too, on rows that were marked in the global frame.
  enum class Kind { global, under_anchors, local };

  Rounds(ProbeBlock& block, const GpuTile& tile, ProbeSet open, topk::RowBounds probe_bounds, Kind kind = Kind::global);

  /// The places of the round after this one, of up to `most` rows. The first follows an empty one.
  Range after(Range places, Index most) const;
  /// `bounds` as in a Round.
  void tighten(Range places, topk::RowBounds bounds, topk::Precision precision, Report* report = nullptr) const;
  Index rank_after(Range places) const;
  /// Computes the survivors into the tile's target, and lists the probes that have failed. It adds to the counts.
  Report finish() const;

  const Filtering filtering;

 private:
  bool are_short() const { return !filtering.is_local && has_short_lines(block_.plan, tile_); }
  void take_survivors() const;

  ProbeBlock& block_;
  const GpuTile& tile_;
};

}  // namespace rankfold::search
