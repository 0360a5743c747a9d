#pragma once

// The steps for batches of clouds, and for what is made of listed pairs.
//
// Method: for a small cloud, brute force. Ours: a GPU builds one tree of larger ones, with a subtree for each.

#include "core/for_each.hpp"
#include "core/math/floats.hpp"
#include "kernels/nearest/pairs.hpp"
#include "kernels/nearest/report.hpp"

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

/// The same through one tree of all the clouds, for matches that have been cleared.
template <class T>
void match_in_subtrees(const Gpu& gpu, const MatchInClouds<T>& job, Index clouds, Scratch work);
template <class T>
Index subtrees_bytes(const Gpu& gpu, Index clouds, Index query_rows, Index reference_rows, int top);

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

/// A step for each place in the lists, where no tally is wanted.
template <class T>
struct WriteReport {
  Report<T> report;

  RANKFOLD_HD void operator()(Index place) const { report.write(place); }
};

/// The sums of each cloud's distances.
template <class T>
struct CloudSumming {
  const T* distances;
  Index rows;
  T limit;
  CloudSums* sums;

  RANKFOLD_HD PartialSums part_of(Index cloud, Index part) const {
    PartialSums total;
#ifdef __CUDA_ARCH__
#pragma unroll 8
#endif
    for (Index row = part; row < rows; row += PartialSums::parts) {
      const double distance = distances[cloud * rows + row], finite = std::isfinite(distance) ? distance : 0;
      total.include({{std::isnan(distance) ? 0.0 : 1.0, std::isinf(distance) ? 1.0 : 0.0,
                      std::isfinite(distance) && distance <= limit ? 1.0 : 0.0, finite, finite * finite, finite}});
    }
    return total;
  }

  RANKFOLD_HD void add_up(Index cloud, const PartialSums* parts) const {
    PartialSums total;
    for (Index part = 0; part < PartialSums::parts; ++part) total.include(parts[part]);
    total.sums.sum += total.lost;
    if (std::isfinite(total.sums.sum_of_squares)) total.sums.sum_of_squares += total.lost_squares;
    sums[cloud] = total.sums;
  }
};

template <class T>
void sum_clouds(const Cpu& cpu, const CloudSumming<T>& job, Index clouds) {
  for_each(cpu, clouds, [&](Index cloud) {
    PartialSums parts[PartialSums::parts];
    for (Index part = 0; part < PartialSums::parts; ++part) parts[part] = job.part_of(cloud, part);
    job.add_up(cloud, parts);
  });
}

template <class T>
void sum_clouds(const Gpu& gpu, const CloudSumming<T>& job, Index clouds);

/// A step for each pair of clouds, which writes the figures that the summary would have for it alone.
struct WriteFigures {
  /// The first six need no way back.
  static constexpr int one_way = 6, both_ways = 12;

  const CloudSums* there;
  const CloudSums* back;
  bool has_limit;
  double* table;

  RANKFOLD_HD void operator()(Index cloud) const {
    double* next = table + cloud * (back ? both_ways : one_way);
    const auto put = [&](double figure) { *next++ = with_quiet_nan(figure); };
    const CloudSums a = there[cloud];
    const double precision = share(a);
    put(a.count);
    put(a.unmatched);
    put(a.sum / matched(a));
    put(std::sqrt(a.sum_of_squares / matched(a)));
    put(greatest(a));
    put(precision);
    if (!back) return;
    const CloudSums b = back[cloud];
    const double recall = share(b);
    put(recall);
    put(precision + recall == 0 ? 0 : 2 * precision * recall / (precision + recall));
    const auto put_uncapped = [&](double figure) { put(a.unmatched + b.unmatched > 0 ? infinity<double> : figure); };
    put_uncapped(std::fmax(greatest(a), greatest(b)));
    put_uncapped(a.sum / matched(a) + b.sum / matched(b));
    put_uncapped(a.sum_of_squares / matched(a) + b.sum_of_squares / matched(b));
    put_uncapped(a.sum_of_squares + b.sum_of_squares);
  }

 private:
  static RANKFOLD_HD double matched(const CloudSums& sums) { return sums.count - sums.unmatched; }
  static RANKFOLD_HD double greatest(const CloudSums& sums) {
    return matched(sums) > 0 ? sums.greatest : quiet_nan<double>();
  }
  RANKFOLD_HD double share(const CloudSums& sums) const {
    return has_limit ? sums.within / sums.count : quiet_nan<double>();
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
