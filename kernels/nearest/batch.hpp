#pragma once

// The steps for batches of clouds, and for what is made of listed pairs.
//
// Method: for a small cloud, brute force.

#include "core/for_each.hpp"
#include "kernels/nearest/pairs.hpp"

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

/// The same for one match each, of points in open space.
template <class T>
void match_once(const Gpu& gpu, const MatchInClouds<T>& job, Index clouds);

/// Of one cloud's distances, which are NaN for padding and infinite where unmatched.
struct CloudSums {
  double count, unmatched, within, sum, sum_of_squares, greatest;
};

/// Sums that keep what each addition loses.
struct PartialSums {
  /// A cloud's distances are dealt out to so many, which are then added in order.
  static constexpr Index parts = 64;

  CloudSums sums{};
  double lost = 0, lost_squares = 0;

  RANKFOLD_HD void include(const PartialSums& other) {
    sums.count += other.sums.count;
    sums.unmatched += other.sums.unmatched;
    sums.within += other.sums.within;
    sums.greatest = greater_of(sums.greatest, other.sums.greatest);
    add(sums.sum, lost += other.lost, other.sums.sum);
    add(sums.sum_of_squares, lost_squares += other.lost_squares, other.sums.sum_of_squares);
  }

 private:
  static RANKFOLD_HD void add(double& sum, double& loss, double term) {
    const double next = sum + term, part = next - sum;
    loss += (sum - (next - part)) + (term - part);
    sum = next;
  }
};

/// A step for each part of each cloud.
template <class T>
struct SumParts {
  const T* distances;
  Index rows;
  T limit;
  PartialSums* parts;

  RANKFOLD_HD void operator()(Index part) const {
    const T* own = distances + part / PartialSums::parts * rows;
    PartialSums total;
#ifdef __CUDA_ARCH__
#pragma unroll 8
#endif
    for (Index row = part % PartialSums::parts; row < rows; row += PartialSums::parts) {
      const double distance = own[row], finite = std::isfinite(distance) ? distance : 0;
      total.include({{std::isnan(distance) ? 0.0 : 1.0, std::isinf(distance) ? 1.0 : 0.0,
                      std::isfinite(distance) && distance <= limit ? 1.0 : 0.0, finite, finite * finite, finite}});
    }
    parts[part] = total;
  }
};

/// A step for each cloud.
struct SumClouds {
  const PartialSums* parts;
  CloudSums* sums;

  RANKFOLD_HD void operator()(Index cloud) const {
    PartialSums total;
#ifdef __CUDA_ARCH__
#pragma unroll 8
#endif
    for (Index part = 0; part < PartialSums::parts; ++part) total.include(parts[cloud * PartialSums::parts + part]);
    total.sums.sum += total.lost;
    if (std::isfinite(total.sums.sum_of_squares)) total.sums.sum_of_squares += total.lost_squares;
    sums[cloud] = total.sums;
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
