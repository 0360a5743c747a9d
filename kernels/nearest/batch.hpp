#pragma once

// The steps for batches of clouds, and for what is made of listed pairs.
//
// Method: for a small cloud, brute force.

#include "core/for_each.hpp"
#include "kernels/nearest/lists.hpp"

namespace rankfold::nearest {

/// A step for each query of some clouds, which meets all the points of its own cloud of the reference.
template <class T>
struct MatchInClouds {
  Rows<T> queries, reference;
  /// The rows in a cloud.
  Index query_rows, reference_rows;
  T greatest_square;
  bool excludes_self;
  Match<T>* matches;
  int top;

  RANKFOLD_HD void operator()(Index query) const {
    Match<T>* list = matches + query * top;
    for (int place = 0; place < top; ++place) list[place] = Match<T>::none();
    const Vector<T> at = queries.scaled(query);
    const Index first = query / query_rows * reference_rows;
    const auto excluded = static_cast<int>(excludes_self ? query % query_rows : -1);
    T bar = infinity<T>;
    const auto meet = [&](const auto& offset_from) {
#ifdef __CUDA_ARCH__
#pragma unroll 4
#endif
      for (int row = 0; row < static_cast<int>(reference_rows); ++row) {
        const Vector<T> offset = offset_from(row);
        const T squared = squared_length(offset);
        if (!(squared < bar) || squared > greatest_square || row == excluded) continue;
        int place = top - 1;
        for (; place > 0 && squared < list[place - 1].squared; --place) list[place] = list[place - 1];
        list[place] = {squared, offset, row};
        bar = list[top - 1].squared;
      }
    };
    if (reference.dtype == dtype_of<T> && reference.columns == 3 && reference.z_scale == 1 &&
        !reference.period.wraps()) {
      meet([at, points = reference.vectors(first)](int row) { return at - points[row]; });
    } else {
      meet([&](int row) { return reference.period.offset(at, reference.scaled(first + row)); });
    }
  }
};

/// Of one cloud's distances, which are NaN for padding and infinite where unmatched.
struct CloudSums {
  double count, unmatched, within, sum, sum_of_squares, greatest;
};

/// A step for each cloud. The sums are taken in order, and keep what each addition loses.
template <class T>
struct SumClouds {
  const T* distances;
  Index rows;
  T limit;
  CloudSums* sums;

  RANKFOLD_HD void operator()(Index cloud) const {
    CloudSums own{};
    double lost = 0, lost_squares = 0;
    const auto add = [](double& sum, double& loss, double term) {
      const double next = sum + term, part = next - sum;
      loss += (sum - (next - part)) + (term - part);
      sum = next;
    };
    for (Index row = cloud * rows; row < (cloud + 1) * rows; ++row) {
      const double distance = distances[row];
      own.count += !std::isnan(distance);
      own.unmatched += std::isinf(distance);
      if (!std::isfinite(distance)) continue;
      own.within += distance <= limit;
      own.greatest = greater_of(own.greatest, distance);
      add(own.sum, lost, distance);
      add(own.sum_of_squares, lost_squares, distance * distance);
    }
    own.sum += lost;
    if (std::isfinite(own.sum_of_squares)) own.sum_of_squares += lost_squares;
    sums[cloud] = own;
  }
};

/// A step for each pair of a cloud that meets itself, which lists each both ways round.
struct JoinPairs {
  const Pair* pairs;
  topk::Forest forest;

  RANKFOLD_HD void operator()(Index pair) const {
    if (pairs[pair].query < pairs[pair].point) forest.join(pairs[pair].query, pairs[pair].point);
  }
};

}  // namespace rankfold::nearest
