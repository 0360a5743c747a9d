#pragma once

// The ranks replicate the smaller side, and shard the larger.
//
// Mostly a block of probes stays in every rank's memory, the ranks stream their shares of the gallery past it, and
// what they found for it is merged. If the gallery is the smaller, each holds all of it and takes its own probes.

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
    /// The values of each side, and then what else it has for each row.
    std::vector<PassInput> gallery_inputs, probe_inputs;
    Index probes = 0;
    /// The places in a list, if there are lists.
    Index top = 0;
    std::function<topk::Footprint(Index probes, Index tile_rows)> footprint;
    /// More probes in a pass would leave too few gallery rows in a tile, and save nothing worth having on reading.
    Index most_block_probes = 32768;
    /// Whether passes will take different parts of the gallery, so that a rank's share of them moves.
    bool shares_move = false;
    bool may_split_probes = true;
    /// If a checkpoint has given it already.
    std::optional<Index> block;
  };

  /// Collective. Plans the blocks. If there are several, a gallery that fits is read only once.
  BlockDriver(Job& job, Setup setup);

  bool splits_probes() const { return blocks_.empty() && setup_.probes > 0; }
  /// None if it splits the probes.
  const std::vector<Range>& blocks() const { return blocks_; }
  /// Lets the last block go. Call it before anything is made for this one.
  void require_room_for(Range block);
  /// Collective. Shows `take` a block of probes, which may be in several tiles unless it must be `whole`. It then
  /// stays until the next.
  void load(Range block, bool whole, const std::function<void(const Tile&)>& take);
  /// Collective. The next block's probes then travel behind this one's kernels. It must be the next to be loaded.
  void prefetch_after(Range block);
  /// A pass whose row 0 is the first of `rows`, and whose inputs are the gallery's. It lacks only `compute`.
  Pass pass(const std::string& activity, Range block, Range rows) const;

  /// Takes a tile of the gallery. Without lists, `all` is for a score with each of the probes.
  using Offer = std::function<void(const Tile& gallery, topk::Lists lists, double* all)>;
  /// Takes up a block of probes, whose tiles `load` shows to the function that it is given.
  using Loader = std::function<void(bool whole, const std::function<void(const Tile&)>& take)>;
  using Meeting = std::function<Offer(Range block, const Loader& load)>;

  struct ListOutputs {
    /// Without lists, just one.
    std::vector<io::Sink*> scores;
    io::Sink* indices;
    /// What to do to the merged lists before they are written.
    std::function<void(topk::Lists)> finish;
    /// Then they hold nothing that a failure could spoil, and the lists may be kept in them.
    bool are_new = false;
  };

  /// Collective. Meets every probe with every row, and writes their lists, or else all the scores.
  ListTally run(const std::string& activity, const Meeting& meet, const ListOutputs& outputs);

 private:
  const io::Source& gallery() const { return *setup_.gallery_inputs.front().source; }
  Index bytes_held(Index probes) const;
  Index probes_that_fit() const;
  bool should_split_probes() const;
  void hold_gallery_if_it_fits();
  void replicate_gallery();
  Index preferred_tile_rows(Index probes) const;
  std::optional<topk::Lists> lists_in(const ListOutputs& outputs, Range block) const;
  void stream_gallery(const std::string& activity, Range block, const Offer& offer, const ListOutputs& outputs,
                      Buffer<Index>& tally);
  void stream_probes(const std::string& activity, const Meeting& meet, const ListOutputs& outputs,
                     Buffer<Index>& tally) const;

  Job& job_;
  Setup setup_;
  std::vector<Range> blocks_;
  std::vector<std::shared_ptr<const io::Source>> held_;
  std::vector<Resident> loaded_;
};

}  // namespace rankfold::algorithms
