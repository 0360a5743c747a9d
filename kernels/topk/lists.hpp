#pragma once

// Each probe's best matches. A greater score is better, so distances are kept negated.
//
// Method: top-K selection behind a pruning threshold. Ours: ties go to the lower index, so lists merge in any order.

#include <limits>
#include <span>

#include "core/device.hpp"
#include "core/dtype.hpp"

namespace rankfold::topk {

/// A gallery row and its score.
struct Match {
  double score;
  Index index;
};

/// Ranks after every real match.
RANKFOLD_HD Match empty_place() { return {-std::numeric_limits<double>::infinity(), -1}; }

RANKFOLD_HD bool ranks_before(Match a, Match b) {
  return a.score > b.score || (a.score == b.score && a.index < b.index);
}

/// Integers of any type in device memory, one for each row from `first_row` on.
struct Labels {
  const void* values = nullptr;
  DType dtype = DType::int64;
  Index first_row = 0;

  RANKFOLD_HD Index operator[](Index row) const {
    return visit(dtype, [&]<class T>(T) {
      if constexpr (std::is_integral_v<T>) return static_cast<Index>(static_cast<const T*>(values)[row - first_row]);
      return Index{0};
    });
  }
};

/// Which matches count. `probe` is a number within the block.
struct Selection {
  double min_score = -std::numeric_limits<double>::infinity();
  bool exclude_self = false;
  /// The gallery row that is probe 0's own.
  Index first_probe = 0;
  /// Passes over the rows before a probe's own, so that a set that meets itself has each pair once.
  bool exclude_earlier = false;
  /// If there are any, pairs with equal labels are passed over, or with `same_label` all others.
  Labels probe_labels;
  Labels row_labels;
  bool same_label = false;
  /// If the probes and rows have been packed, the numbers that they had before.
  const Index* probe_numbers = nullptr;
  const Index* row_numbers = nullptr;

  RANKFOLD_HD bool passes_over_any() const { return exclude_self || exclude_earlier || row_labels.values; }
  RANKFOLD_HD bool passes_over(Index probe, Index row) const {
    const Index own = probe_numbers ? probe_numbers[probe] : first_probe + probe;
    if (row_numbers) row = row_numbers[row];
    return (exclude_self && row == own) || (exclude_earlier && row < own) ||
           (row_labels.values && (row_labels[row] == probe_labels[own]) != same_label);
  }

  /// `last` is the last place in the probe's list.
  RANKFOLD_HD bool admits(Index probe, Match match, Match last = empty_place()) const {
    return ranks_before(match, last) && match.score >= min_score && !passes_over(probe, match.index);
  }
};

/// A view of each probe's best matches, best first: two tables of `probes` x `top`.
struct Lists {
  double* scores;
  Index* indices;
  Index probes;
  Index top;

  /// Both tables in one block of this many bytes, the scores first. Checkpoints hold such blocks.
  static Index bytes(Index probes, Index top) { return probes * top * Index{sizeof(double) + sizeof(Index)}; }
  static Lists in(std::byte* block, Index probes, Index top) {
    return {reinterpret_cast<double*>(block), reinterpret_cast<Index*>(block) + probes * top, probes, top};
  }

  RANKFOLD_HD Lists of(Index probe) const { return {scores + probe * top, indices + probe * top, 1, top}; }
  RANKFOLD_HD Match operator[](Index place) const { return {scores[place], indices[place]}; }
  RANKFOLD_HD Match last() const { return (*this)[top - 1]; }
  RANKFOLD_HD void set(Index place, Match match) const {
    scores[place] = match.score;
    indices[place] = match.index;
  }
};

/// Merges `count` sorted matches into one probe's list, in place and from the back.
template <class Sorted>
RANKFOLD_HD void merge_into(Lists list, const Sorted& fresh, Index count) {
  Index kept = list.top;
  for (Index place = kept + count - 1; count > 0; --place) {
    const bool own_is_last = kept > 0 && ranks_before(fresh[count - 1], list[kept - 1]);
    const Match last = own_is_last ? list[--kept] : fresh[--count];
    if (place < list.top) list.set(place, last);
  }
}

/// Makes every place empty.
void clear(const Cpu& cpu, Lists lists);
void clear(const Gpu& gpu, Lists lists);

/// Merges lists of different gallery rows. `from` is only read, and the order of merges does not matter.
void merge(const Cpu& cpu, Lists into, Lists from);
void merge(const Gpu& gpu, Lists into, Lists from);

/// On the host. Merges matches, which it reorders, into one probe's list.
void keep_best(Lists list, std::span<Match> matches);

}  // namespace rankfold::topk
