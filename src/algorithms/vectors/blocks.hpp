#pragma once

// Block, stream, merge: a block of probes stays in memory, the ranks stream their shares of a gallery past it, and
// what they found for it is merged.

#include <functional>
#include <vector>

#include "kernels/topk/footprint.hpp"
#include "kernels/topk/lists.hpp"
#include "pipeline/job.hpp"

namespace rankfold::algorithms {

/// What became of the probes' lists.
struct ListTally {
  /// The probes that filled every place.
  Index full = 0;
  /// The best match of each of the first few, as it was written.
  std::vector<topk::Match> first_matches;
};

class BlockDriver {
 public:
  struct Setup {
    std::shared_ptr<const io::Source> gallery;
    Index probes = 0;
    /// The places in a list, if there are lists.
    Index top = 0;
    std::function<topk::Footprint(Index probes, Index tile_rows)> footprint;
    /// More probes in a pass would leave too few gallery rows in a tile, and save nothing worth having on reading.
    Index most_block_probes = 32768;
    /// Whether passes will take different parts of the gallery, so that a rank's share of them moves.
    bool shares_move = false;
  };

  /// Collective. Plans the blocks. If there are several, a gallery that fits is read only once.
  BlockDriver(Job& job, Setup setup);

  const std::vector<Range>& blocks() const { return blocks_; }
  /// The gallery, from the device's memory if it stays there.
  const io::Source& gallery() const { return *setup_.gallery; }

  /// Call it before the block's probes are loaded.
  void require_room(Range block) const;
  /// A pass whose row 0 is the first of `rows`, and whose first input is the gallery. It lacks only `compute`.
  Pass pass(const std::string& activity, Range block, Range rows) const;

  struct ListOutputs {
    io::Sink* scores;
    io::Sink* indices;
    /// What to do to the merged lists before they are written.
    std::function<void(topk::Lists)> finish;
  };

  /// Collective. Runs the pass with `offer` for its tiles, and writes the block's merged lists.
  void keep_top(Range block, Pass pass, const std::function<void(const Tile&, topk::Lists)>& offer,
                const ListOutputs& outputs, ListTally& tally) const;

 private:
  Index bytes_held(Index probes) const;
  Index probes_that_fit() const;
  void hold_gallery_if_it_fits();

  Job& job_;
  Setup setup_;
  std::vector<Range> blocks_;
};

}  // namespace rankfold::algorithms
