#pragma once

// A query's answer: as it is found and merged, and as it is reported.

#include "core/floats.hpp"
#include "kernels/nearest/rows.hpp"
#include "kernels/nearest/search.hpp"

namespace rankfold::nearest {

/// The best so far. Checkpoints hold these bytes.
template <class T>
struct Match {
  T squared;
  Vector<T> offset;  ///< the query minus its winner
  Index index;

  static RANKFOLD_HD Match none() { return {infinity<T>, {0, 0, 0}, -1}; }
  RANKFOLD_HD bool found() const { return index >= 0; }

  /// Squares are compared, since two of them can share a root.
  RANKFOLD_HD bool beats(const Match& other) const {
    return squared < other.squared || (squared == other.squared && index < other.index);
  }
};

/// The greatest finite square whose rounded root is within `distance`.
template <class T>
T greatest_square_within(T distance) {
  T squared = lesser_of(distance * distance, largest_finite<T>);
  while (std::sqrt(squared) > distance) squared = std::nextafter(squared, T{0});
  while (squared < largest_finite<T> && std::sqrt(std::nextafter(squared, infinity<T>)) <= distance) {
    squared = std::nextafter(squared, infinity<T>);
  }
  return squared;
}

/// What a search looks for, and where its answers go.
template <class T>
struct Matching {
  Match<T>* matches = nullptr;
  /// Farther points do not match.
  T greatest_square = largest_finite<T>;
  /// The index of the tree's row 0 in the whole reference.
  Index first_index = 0;
  /// Whether `matches` already holds the best of other pieces of the reference.
  bool improves = false;

  RANKFOLD_HD Search<T> start(const Tree<T>& tree, const Point<T>& query) const {
    constexpr Place any_row_wins = UINT32_MAX;
    if (!improves || !matches[query.row].found()) return {tree, query.at, greatest_square, any_row_wins};
    const Match<T>& earlier = matches[query.row];
    return {tree, query.at, earlier.squared, earlier.index < first_index ? 0 : any_row_wins};
  }

  RANKFOLD_HD void finish(const Tree<T>& tree, const Point<T>& query, const Search<T>& search) const {
    if (search.found()) {
      const Point<T> winner = tree.points[search.place()];
      const Vector<T> offset = query.at - winner.at;
      matches[query.row] = {squared_length(offset), offset, first_index + winner.row};
    } else if (!improves) {
      matches[query.row] = Match<T>::none();
    }
  }
};

struct Tally {
  Index unmatched = 0;
  Index invalid = 0;
  Index within = 0;
  double greatest = 0;  ///< of the matched distances

  RANKFOLD_HD void include(const Tally& other) {
    unmatched += other.unmatched;
    invalid += other.invalid;
    within += other.within;
    greatest = greater_of(greatest, other.greatest);
  }
};

/// The outputs for some queries. Only `distances` must be given.
template <class T>
struct Report {
  static constexpr int table_columns = 5;

  Rows<T> queries;
  const Match<T>* matches = nullptr;
  T within = 0;
  T* distances = nullptr;
  Index* indices = nullptr;
  T* offsets = nullptr;  ///< as wide as the queries
  T* table = nullptr;    ///< x, y and z as stored, the distance, and the offset in z

  RANKFOLD_HD Tally write(Index row) const {
    const bool valid = queries.scaled(row).finite();
    const Match<T> match = valid ? matches[row] : Match<T>::none();
    const T nan = quiet_nan<T>();
    const T distance = valid ? std::sqrt(match.squared) : nan;
    const Vector<T> offset = match.found() ? match.offset : Vector<T>{nan, nan, nan};
    distances[row] = distance;
    if (indices) indices[row] = match.index;
    if (offsets) put(offset, queries.columns, offsets + row * queries.columns);
    if (table) {
      T* record = table + row * table_columns;
      put(queries.stored(row), 3, record);
      record[3] = distance;
      record[4] = offset.z;
    }
    return {valid && !match.found(), !valid, match.found() && distance <= within, match.found() ? distance : T{0}};
  }

 private:
  static RANKFOLD_HD void put(const Vector<T>& vector, int columns, T* values) {
    values[0] = with_quiet_nan(vector.x);
    values[1] = with_quiet_nan(vector.y);
    if (columns == 3) values[2] = with_quiet_nan(vector.z);
  }
};

}  // namespace rankfold::nearest
