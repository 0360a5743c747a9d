#pragma once

// Exact order statistics with no sort. Each round counts keys in bins, and narrows every wanted rank to its bin. That
// takes one round for 8-bit values, two for 16 and three for 32. Three mostly do for 64 too: once a wanted value is the
// least or greatest in its bin, the bin's extremes give it away.
//
// Method: radix select. Ours: its histograms are integer folds, so it streams and merges across ranks.

#include <array>
#include <functional>
#include <span>
#include <vector>

#include "core/buffer.hpp"
#include "kernels/quantile/locate.hpp"

namespace rankfold::quantile {

/// The keys of a type's finite values.
Interval finite_keys(DType dtype);
Key key_of(float value);
Key key_of(double value);

///     while (!selection.finished()) { selection.add(tile)...; merge counts() and extremes(); selection.narrow(); }
class Selection {
 public:
  /// The ranks that are wanted, from 0, of a list with `count` values, which is not 0.
  using Ranks = std::function<std::vector<Index>(Index count)>;

  /// Only the keys in each list's interval count. A round has at most `most_bins`, where it can.
  Selection(const Device& device, DType dtype, const std::vector<Interval>& lists, Ranks ranks,
            Index most_bins = table_size);

  /// Lets a round have twice the bins to spare another. Only for counts that no checkpoint holds.
  void spare_rounds() { spares_rounds_ = true; }

  bool finished() const { return per_list_ == 0; }
  /// Counts some more values of every list. A round must see each value once.
  void add(const Lists& lists);
  /// The round's state, as in RadixHistogram.
  Buffer<std::int64_t>& counts() { return counts_; }
  Buffer<std::int64_t>& extremes() { return extremes_; }
  /// Ends a round.
  void narrow();
  /// For a round after the first that may have missed values. If any of those matter, it starts over and this is false.
  bool try_to_narrow();
  bool past_first_round() const { return past_first_round_; }
  /// After the first round: the least and the greatest value of a list that can still matter, or NaN if none can.
  std::array<double, 2> bounds(Index list) const;

  /// How many values of a list count.
  Index count(Index list = 0) const { return lists_[list].count; }
  /// Once finished: the values at the list's ranks, as float64.
  std::vector<double> values(Index list = 0) const;

 private:
  /// A wanted value has `rank` before it among the `among` in `keys`, which are number `part` of the round.
  struct Target {
    Interval keys;
    Index rank = 0;
    Index among = 0;
    Index part = 0;

    bool found() const { return keys.first == keys.last; }
  };

  struct List {
    Interval keys;
    Index count = 0;
    std::vector<Target> targets;
  };

  /// The keys of a list's targets that are not found yet, ascending.
  static std::vector<Interval> open_intervals(const List& list);
  void begin_round(const std::vector<std::vector<Interval>>& intervals);
  void begin_next_round();
  /// Of the targets that are not found yet.
  std::vector<Location> locate(const Device& device, const std::int64_t* counts, const Index* stretch_sums) const;
  /// Given its part's extremes, if there are any.
  void narrow(Target& target, const Location& found, const std::int64_t* extremes) const;

  const Device& device_;
  DType dtype_;
  Ranks ranks_;
  Index most_bins_, most_targets_;
  std::vector<List> lists_;
  bool past_first_round_ = false;
  int per_list_ = 0;
  int bin_bits_ = 0;
  bool extremes_by_bin_ = false, is_sparse_ = false, spares_rounds_ = false;
  Buffer<Interval> intervals_;
  Buffer<std::int64_t> counts_;
  Buffer<std::int64_t> extremes_;
};

/// A selection of what NumPy's default quantiles need, among a type's finite values. Each share is from 0 to 1.
Selection select_quantiles(const Device& device, DType dtype, const std::vector<double>& shares, Index lists = 1,
                           Index most_bins = table_size);
/// Those quantiles, once it has finished. They are NaN if no value was finite.
std::vector<double> quantiles_of(const Selection& selection, std::span<const double> shares, Index list = 0);

}  // namespace rankfold::quantile
