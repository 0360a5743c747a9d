#pragma once

// Final matches, as the user sees them.

#include "core/math/floats.hpp"
#include "kernels/nearest/match.hpp"

namespace rankfold::nearest {

/// Of each query's nearest. Checkpoints hold these bytes.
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

/// The outputs for some queries. Only `sizes` and `offsets in z` must be given.
template <class T>
struct Report {
  static constexpr int table_columns = 5;

  Rows<T> queries;
  const Match<T>* matches = nullptr;
  int top = 1;
  bool of_triangles = false;
  /// Each triangle's face, unless the faces are the triangles.
  const Index* faces = nullptr;
  T within = 0;
  /// Whether each query is inside a solid, if that was asked.
  const bool* inside = nullptr;
  /// Farther matches give only their signs.
  T greatest_square = largest_finite<T>;

  Listing<T> listing{};
  /// Whether the search has written the valid queries' lists, and left only the nearest of each in `matches`.
  bool is_listed = false;

  // For each query's nearest.
  T* sizes = nullptr;     ///< the distance without its sign
  T* dz_count = nullptr;  ///< the offset in z
  T* table = nullptr;     ///< x, y and z as stored, the distance, and the offset in z

  RANKFOLD_HD Index places() const { return queries.count * (is_listed ? 1 : top); }

  RANKFOLD_HD Tally write(Index place) const {
    const Index row = top == 1 || is_listed ? place : place / top;
    const bool valid = queries.scaled(row).finite();
    const Match<T> best = valid ? matches[place] : Match<T>::none();
    const Match<T> match = best.squared <= greatest_square ? best : Match<T>::none();
    const bool negative = of_triangles && valid && (best.index % 2 == 1 || (inside && inside[row]));
    const bool on_triangle = of_triangles && match.found();
    const T nan = quiet_nan<T>();
    const T size = valid ? std::sqrt(match.squared) : nan;
    const T distance = negative && size > 0 ? -size : size;
    const Vector<T> offset = match.found() ? match.offset : Vector<T>{nan, nan, nan};
    const Index index = !on_triangle ? match.index : faces ? faces[match.index / 2] : match.index / 2;
    if (!is_listed) listing.put(place, distance, index, match);
    for (int rank = 0; is_listed && !valid && rank < top; ++rank) listing.put(row * top + rank, distance, index, match);
    if (!is_listed && place != row * top) return {};

    sizes[row] = size;
    dz_count[row] = offset.z;
    if (table) {
      T* record = table + row * table_columns;
      for (int axis = 0; axis < 3; ++axis) record[axis] = with_quiet_nan(queries.stored(row).along(axis));
      record[3] = distance;
      record[4] = offset.z;
    }
    return {valid && !match.found(), !valid, match.found() && size <= within, match.found() ? size : T{0}};
  }
};

}  // namespace rankfold::nearest
