#pragma once

// A ragged output: all the pairs that a search finds, in ascending order, however many there are.
//
// Passes count each probe's pairs. The counts cut the output into windows that fit in memory, and each is then filled,
// sorted and written. Pairs that fitted while they were being counted are not searched for again.

#include <functional>
#include <vector>

#include "kernels/topk/pairs.hpp"
#include "pipeline/job.hpp"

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
  /// Collective. Runs a pass with these folds, in which the ranks give their collectors every pair of those probes and
  /// rows once. The probes are always within one block.
  using Finder = std::function<void(Range probes, Range rows, const topk::PairCollector&, std::vector<Fold>)>;

  /// Collective. Unless the pairs are `to_be_written`, they are only counted. With `groups`, which has an element for
  /// each of the rows, it makes that a forest in which the pairs are joined.
  PairListing(Job& job, const std::vector<Range>& blocks, Index rows, Finder finder, bool to_be_written,
              Buffer<Index>* groups = nullptr);

  Index count() const { return count_; }

  /// Collective. Declares the outputs, and fills them.
  void write(const PairOutputs& outputs);

 private:
  /// A PairTable with its memory.
  struct Table {
    Table() = default;
    Table(const Device& device, Index capacity);

    Buffer<std::byte> memory;
    topk::PairTable view;
  };

  /// Consecutive probes, whose pairs fit in memory unless there is just one.
  struct Window {
    Range probes;
    Index pairs = 0;
    /// Only then may a rank have kept its part of them.
    bool is_whole_block = false;
    Table kept;
  };

  void count_block(Range block, Buffer<Index>* groups);
  /// Returns how many it wrote, from the `first` of the output on.
  Index write_part(Window& window, Range rows, Index first, io::Sink* pairs, io::Sink* values) const;

  Job& job_;
  Index rows_;
  Finder finder_;
  Index capacity_ = 0;
  Index room_to_keep_ = 0;
  Index count_ = 0;
  std::vector<Window> windows_;
};

}  // namespace rankfold::algorithms
