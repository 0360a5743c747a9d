#pragma once

// The steps of k-means, besides the search and the sums.
//
// Method: Lloyd's algorithm, and its spherical form for cosines. Ours: exact labels and integer sums, so that the
// result does not depend on how the rows are shared out.

#include "kernels/search/rows.hpp"
#include "kernels/sums/sums.hpp"
#include "kernels/topk/pairs.hpp"

namespace rankfold::search {

/// Turns the keys of lists into distances, which for a cosine are 1 less it. A step for each place.
struct FinishAssignments {
  topk::Lists lists;
  bool is_cosine;
  /// If some rows may be null.
  const RowKind* kinds;

  RANKFOLD_HD void operator()(Index place) const {
    const double key = lists.scores[place];
    lists.scores[place] = is_cosine ? 1 - key : -key;
    if (kinds && kinds[place / lists.top] != RowKind::finite) lists.set(place, {quiet_nan<double>(), -1});
  }
};

/// Moves each centroid to its rows' mean. One that has no rows, or on a sphere no direction, stays.
struct MoveCentroids {
  sums::Table sums;
  bool is_on_a_sphere;
  void* centroids;
  DType dtype;
  /// Counts those that move.
  Index* has_moved;

  RANKFOLD_HD void operator()(Index label) const {
    if (sums.words[label] == 0) return;
    double squares = is_on_a_sphere ? 0 : 1;
    for (Index dim = 0; is_on_a_sphere && dim < sums.columns; ++dim) {
      const double mean = sums.mean(label, dim);
      squares = add_product(squares, mean, mean);
    }
    if (squares == 0) return;
    const double length = std::sqrt(squares);
    bool differs = false;
    const auto move = [&]<class T>(T* values) {
      for (Index dim = 0; dim < sums.columns; ++dim) {
        const auto value = static_cast<T>(sums.mean(label, dim) / length);
        differs |= value != values[label * sums.columns + dim];
        values[label * sums.columns + dim] = value;
      }
    };
    dtype == DType::float64 ? move(static_cast<double*>(centroids)) : move(static_cast<float*>(centroids));
    if (differs) topk::fetch_add(has_moved, 1);
  }
};

}  // namespace rankfold::search
