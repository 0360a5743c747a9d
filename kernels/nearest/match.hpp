#pragma once

// A query's answer, as it is found and merged.

#include "core/math/floats.hpp"
#include "kernels/nearest/triangle.hpp"

namespace rankfold::nearest {

/// Checkpoints hold these bytes.
template <class T>
struct Match {
  T squared;
  Vector<T> offset;  ///< the query minus its closest point
  /// A point's index. For a triangle, twice its index, plus 1 if the query is known to be behind it.
  Index index;

  static RANKFOLD_HD Match none() { return {infinity<T>, {0, 0, 0}, -1}; }
  RANKFOLD_HD bool found() const { return index >= 0; }

  /// Squares are compared, since two of them can share a root.
  RANKFOLD_HD bool beats(const Match& other) const {
    return squared < other.squared || (squared == other.squared && index < other.index);
  }
};

/// Leaves in `list` the best `size` of itself and of `other(0)` to `other(size - 1)`. Both are sorted and padded, and a
/// match that is in both counts once.
template <class T, class Other>
RANKFOLD_HD void merge_lists(Match<T>* list, int size, const Other& other) {
  int own = 0, others = 0, taken = 0;
  for (; taken < size; ++taken) {
    const Match<T> next = other(others);
    if (!next.found()) break;
    const bool is_new = next.beats(list[own]);
    others += is_new || next.index == list[own].index;
    own += !is_new;
  }
  // The rest is the list's own, and it is filled from the back.
  own += size - taken;
  for (int place = size - 1; others > 0; --place) {
    const Match<T> last = other(others - 1);
    const bool is_new = own == 0 || list[own - 1].beats(last);
    others -= is_new || last.index == list[own - 1].index;
    list[place] = is_new ? last : list[--own];
  }
}

/// The indices that some rows have in their whole cloud. They ascend.
struct Numbering {
  /// None is lower.
  Index first = 0;
  /// Null if they are consecutive.
  const Index* listed = nullptr;

  RANKFOLD_HD Index of(Place row) const { return listed ? listed[row] : first + row; }
};

/// Some of the reference, ready to be searched.
template <class T>
struct Target {
  Tree<T> tree;
  /// Null for points.
  const Frame<T>* frames = nullptr;
  /// Null without signs.
  const Vector<T>* signed_rows = nullptr;
};

/// Where one rank's queries start among all, and its rows of the reference.
struct OwnRows {
  Index first_query;
  Range reference;
};

/// Which of the reference's rows a query may meet.
template <class T>
struct Limits {
  /// Farther ones do not match.
  T greatest_square = largest_finite<T>;
  Numbering reference;
  /// Whether to pass over the one that has the query's own index.
  bool excludes_self = false;
  Numbering queries;
  /// If there are any, that index is counted within each rank's own rows.
  const OwnRows* own_rows = nullptr;
  int ranks = 0;
  tree::Period<T> period{};

  RANKFOLD_HD Index excluded_for(const Point<T>& query) const {
    if (!excludes_self) return -1;
    const Index index = queries.of(query.row);
    if (ranks == 0) return index;
    int rank = 0;
    for (int end = ranks; end - rank > 1;) {
      const int middle = (rank + end) / 2;
      own_rows[middle].first_query <= index ? rank = middle : end = middle;
    }
    const Index own = own_rows[rank].reference.begin + index - own_rows[rank].first_query;
    return own < own_rows[rank].reference.end ? own : -1;
  }

  /// The row that has an excluded index, if the reference's are consecutive.
  RANKFOLD_HD Place row_of(Index excluded) const {
    const Index own = excluded - reference.first;
    return !reference.listed && excluded >= 0 && own >= 0 && own < nowhere ? static_cast<Place>(own) : nowhere;
  }
};

/// Lists as the user sees them. Any may be null.
template <class T>
struct Listing {
  T* distances = nullptr;
  Index* indices = nullptr;
  T* offsets = nullptr;
  int columns = 3;

  RANKFOLD_HD void put(Index place, T distance, Index index, const Match<T>& match) const {
    if (distances) distances[place] = distance;
    if (indices) indices[place] = index;
    for (int axis = 0; offsets && axis < columns; ++axis)
      offsets[place * columns + axis] = match.found() ? with_quiet_nan(match.offset.along(axis)) : quiet_nan<T>();
  }
};

/// What a search looks for, and where its answers go.
template <class T>
struct Matching : Limits<T> {
  /// `top` for each query, nearest first.
  Match<T>* matches = nullptr;
  int top = 1;
  /// Whether `matches` already holds the best of other pieces of the reference.
  bool improves = false;
  /// If it does: a box around this piece, and one within which those have left out no point.
  Box<T> extent = Box<T>::everything();
  Box<T> covered = Box<T>::empty();
  /// If the lists are final, they may go straight to the user. `matches` then gets only each query's nearest.
  bool is_listed = false;
  Listing<T> listing{};

  RANKFOLD_HD void put(Place row, int rank, const Match<T>& match) const {
    const Index place = Index{row} * top + rank;
    if (is_listed) listing.put(place, std::sqrt(match.squared), match.index, match);
    if (!is_listed || rank == 0) matches[is_listed ? row : place] = match;
  }

  RANKFOLD_HD Match<T>* list_of(const Point<T>& query) const { return matches + Index{query.row} * top; }

  /// The match that a new one must beat.
  RANKFOLD_HD Match<T> bar_for(const Point<T>& query) const {
    if (improves && list_of(query)[top - 1].found()) return list_of(query)[top - 1];
    return {this->greatest_square, {}, INT64_MAX};
  }

  /// Whether no point outside `covered` can beat the bar.
  RANKFOLD_HD bool is_settled(const Vector<T>& at, const Match<T>& bar) const {
    if (!covered.surrounds(at)) return false;
    const T clearance = -greater_of((covered.low - at).largest(), (at - covered.high).largest());
    return bar.squared < clearance * clearance;
  }

  RANKFOLD_HD bool can_skip(const Vector<T>& at, const Match<T>& bar) const {
    return improves && (this->period.least_squared(extent, at) > bar.squared || is_settled(at, bar));
  }
};

/// A piece of the reference that has not been searched yet.
template <class T>
struct Prospect {
  Box<T> extent;
  /// As a Match would have it.
  Index least_index;
  /// The ordered key of the greatest bar that it might beat, if any.
  std::int64_t bar_key = -1;

  bool is_wanted() const { return bar_key >= 0; }
  T reach() const { return static_cast<T>(from_ordered_key(bar_key)); }

  RANKFOLD_HD bool might_beat(const Vector<T>& at, const Match<T>& bar, const tree::Period<T>& period) const {
    return Match<T>{period.least_squared(extent, at), {}, least_index}.beats(bar);
  }
};

}  // namespace rankfold::nearest
