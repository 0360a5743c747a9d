#pragma once

// The steps of k-means, besides the search and the sums.
//
// Method: Lloyd's algorithm, and its spherical form for cosines. Ours: exact labels and integer sums, so that the
// result does not depend on how the rows are shared out.

#include "kernels/search/rows.hpp"
#include "kernels/sums/sums.hpp"
#include "kernels/topk/pairs.hpp"

namespace rankfold::search {

/// Rounding leaves a row this far from a centroid in its own direction.
inline constexpr double negligible_cosine_distance = 0x1p-40;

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

/// A row that would add less to the inertia with a candidate centroid, and how much that would be.
struct Gain {
  double cost;
  int row, candidate;
};

/// A step for each row, which lists its gains among the distances in its list. They come in any order.
struct ListGains {
  topk::Lists lists;
  bool is_cosine;
  Index first_row;
  /// With the centroids so far.
  const double* costs;
  Gain* gains;
  Index* count;

  RANKFOLD_HD double cost_at(Index place) const {
    const double distance = lists.scores[place];
    if (is_cosine) return distance > negligible_cosine_distance ? distance : 0;
    return std::min(distance * distance, std::numeric_limits<double>::max());
  }

  RANKFOLD_HD void operator()(Index row) const {
    const Index first = row * lists.top;
    Index own = 0;
    while (own < lists.top && cost_at(first + own) < costs[row]) ++own;
    Gain* next = own > 0 ? gains + fetch_add(count, own) : nullptr;
    for (Index place = first; place < first + own; ++place)
      *next++ = {cost_at(place), static_cast<int>(first_row + row), static_cast<int>(lists.indices[place])};
  }
};

/// A step for each of the first centroids, which takes it to its type and, on a sphere, to length 1.
struct StartCentroids {
  Stored given;
  /// On a sphere, from WeighRows.
  const double* weights;
  void* centroids;
  DType dtype;
  /// It is lowered to each one that is then not finite.
  Index* bad_row;

  RANKFOLD_HD void operator()(Index row) const {
    // Centroids that an earlier run wrote must keep their bits.
    const bool stays = !weights || std::fabs(weights[2 * row] * weights[2 * row + 1] - 1) < 1e-6;
    const double unit = stays ? 1 : weights[2 * row], factor = stays ? 1 : weights[2 * row + 1];
    const auto start = [&]<class T>(T* values) {
      for (Index dim = 0; dim < given.dims; ++dim) {
        const auto value = static_cast<T>(given.at(row, dim) * unit * factor);
        if (!std::isfinite(value)) lower_to(bad_row, row);
        values[row * given.dims + dim] = value;
      }
    };
    dtype == DType::float64 ? start(static_cast<double*>(centroids)) : start(static_cast<float*>(centroids));
  }
};

/// A step for each cluster: the length of its rows' mean.
struct MeasureMeans {
  sums::Table sums;
  double* lengths;

  RANKFOLD_HD void operator()(Index label) const {
    double squares = 0;
    for (Index dim = 0; sums.words[label] > 0 && dim < sums.columns; ++dim) {
      const double mean = sums.mean(label, dim);
      squares = add_product(squares, mean, mean);
    }
    lengths[label] = std::sqrt(squares);
  }
};

/// A step for each value of the centroids. One that has no rows, or on a sphere no direction, stays.
struct MoveCentroids {
  sums::Table sums;
  /// On a sphere.
  const double* lengths;
  void* centroids;
  DType dtype;
  /// It is lowered to 0 if one moves.
  Index* all_stay;

  RANKFOLD_HD void operator()(Index place) const {
    const Index label = place / sums.columns;
    const double length = lengths ? lengths[label] : 1;
    if (sums.words[label] == 0 || length == 0) return;
    const auto move = [&]<class T>(T* values) {
      const auto value = static_cast<T>(sums.mean(label, place % sums.columns) / length);
      if (value != values[place]) lower_to(all_stay, 0);
      values[place] = value;
    };
    dtype == DType::float64 ? move(static_cast<double*>(centroids)) : move(static_cast<float*>(centroids));
  }
};

}  // namespace rankfold::search
