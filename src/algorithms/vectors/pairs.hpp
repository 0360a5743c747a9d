#pragma once

// A ragged output: all the pairs that a search finds, in ascending order, however many there are.
//
// Passes count each probe's pairs. The counts cut the output into windows that fit in memory, and each is then filled,
// sorted and written. Pairs that fitted while they were being counted are not searched for again. One GPU finds the
// others in order, and needs no sort. Where a window would have too few probes to be worth a pass, each tile's pairs go
// straight to their places in the output instead.

#include <functional>
#include <limits>
#include <vector>

#include "algorithms/groups.hpp"
#include "algorithms/vectors/ids.hpp"

namespace rankfold::algorithms {

/// Where the pairs go: int64 (pairs, 2), and their float64 values. Their names are checked at once, before any work.
struct PairOutputs {
  /// Collective.
  PairOutputs(Job& job, const Output& for_pairs, const Output& for_values);

  bool are_wanted() const { return pairs || values; }

  const Output& pairs;
  const Output& values;
};

class PairListing {
 public:
  struct Search {
    /// Always within one block.
    Range probes;
    Range rows;
    topk::PairCollector collector;
    std::vector<Fold> folds{};
    bool precedes_next_block = false;
    Index most_tile_rows = std::numeric_limits<Index>::max();
    std::function<void()> after_tile{};
  };
  /// Collective. Runs a pass in which the ranks give their collectors every such pair once.
  using Finder = std::function<void(const Search&)>;

  /// Collective. Unless the pairs are `to_be_written`, they are only counted. They are joined in any `groups`.
  PairListing(Job& job, const std::vector<Range>& blocks, Index rows, Finder finder, bool to_be_written,
              Groups* groups = nullptr);

  Index count() const { return count_; }

  /// Collective. Declares the outputs, and fills them.
  void write(const PairOutputs& outputs, const MatchIds& ids);

 private:
  /// A PairTable with its memory.
  struct Table {
    Table() = default;
    Table(const Device& device, Index capacity);

    Buffer<std::byte> memory;
    topk::PairTable view;
  };

  /// Consecutive probes, whose pairs fit in memory unless there is just one. Checkpoints have a step for each.
  struct Window {
    Range probes;
    /// Its entries in `starts_`: one for each probe, or just one if that is all that is needed.
    Range entries;
    Index block_end;
    /// Only then may a rank have kept its part of them.
    bool is_whole_block = false;
    Table kept;
    /// Each probe's, if it has just one entry and its pairs are to be placed.
    Buffer<Index> counts;
  };

  using Sinks = MatchSinks;

  void count_block(Range block, const std::optional<Fold>& groups, topk::Forest forest);
  void cut_into_windows(Range block, const std::vector<Index>& counts);
  void cut_what_must_fit(const Sinks& sinks);
  Index pairs_of(Range entries) const { return starts_[entries.end] - starts_[entries.begin]; }
  /// Returns how many it wrote, from the `first` of the output on.
  Index write_part(Window& window, Range rows, Index first, const Sinks& sinks) const;
  /// Collective. Gives each rank the pairs of its part of the probes, and says where those are among all.
  std::vector<Range> deal_out(Table& table, Range entries) const;
  /// Whether a second search puts each pair in its place.
  bool places_pairs() const { return job_.ranks() == 1 && job_.device().is_gpu(); }
  /// The places of some entries' pairs in the outputs, if the kernels can write those.
  std::optional<topk::PairPlaces> places_in(const Sinks& sinks, Range entries) const;
  void place(Window& window, const Sinks& sinks) const;
  void stream(Range probes, Range entries, const Sinks& sinks) const;

  Job& job_;
  Index rows_;
  Finder finder_;
  Index capacity_ = 0;
  Index room_to_keep_ = 0;
  Index count_ = 0;
  std::vector<Window> windows_;
  /// Of the pairs that are to be written.
  std::vector<Index> starts_{0};
};

}  // namespace rankfold::algorithms
