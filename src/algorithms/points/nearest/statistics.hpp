#pragma once

#include <array>

#include "kernels/exact/accumulator.hpp"
#include "kernels/nearest/nearest.hpp"
#include "pipeline/job.hpp"

namespace rankfold::algorithms {

/// Counts of distances in equal bins from zero. The width is a power of two, so that narrower bins add up to wider ones
/// exactly, and the plot needs no second pass to learn its range.
struct DistanceBins {
  /// Narrower than any distance but zero, since a distance is a square root.
  static constexpr Index least_exponent = -600;

  Index width_exponent = least_exponent;
  std::array<Index, nearest::bin_count> counts{};

  /// The narrowest bins that reach past `greatest`.
  static DistanceBins reaching(double greatest);
  void include(const DistanceBins& other);
};

/// What the first checkpoints held of one direction's distances. It merges exactly, and these bytes must stay.
struct DistanceSums {
  Index count = 0;
  nearest::Tally tally;
  exact::Accumulator sum{}, sum_of_squares{};
  DistanceBins bins;

  void include(const DistanceSums& other);

  Index valid() const { return count - tally.invalid; }
  Index matched() const { return valid() - tally.unmatched; }
  // Each is NaN if there is nothing to take it over.
  double mean() const { return exact::mean(sum, matched()); }
  double mean_square() const { return exact::mean(sum_of_squares, matched()); }
  double rms() const { return exact::root_mean(sum_of_squares, matched()); }
  double max() const { return matched() > 0 ? tally.greatest : quiet_nan<double>(); }
};

/// All that `nearest` knows of one direction's distances.
struct DistanceStatistics : DistanceSums {
  /// The offsets in z, and the queries that they are over.
  exact::Accumulator sum_of_dz{};
  Index dz_count = 0;
  /// For each limit after the first.
  std::vector<Index> also_within;

  /// Writes the report, and sums up its distances. Bins are counted only if `binned`.
  template <class T>
  static DistanceStatistics of(const Device& device, const nearest::Report<T>& report, const std::vector<T>& limits,
                               bool binned, Scratch work);
  static Index work_bytes(Index limits);

  void include(const DistanceStatistics& other);

  double mean_dz() const { return exact::mean(sum_of_dz, matched()); }
  double share_within(std::size_t limit) const {
    return static_cast<double>(limit == 0 ? tally.within : also_within[limit - 1]) / static_cast<double>(valid());
  }
};

/// Statistics where a pass can save and merge them: in the device's memory. If it does neither, they stay on the host,
/// since the copies would be a tenth of a short job.
class StatisticsFold {
 public:
  StatisticsFold(const Job& job, Index limits);

  std::vector<Fold> folds();
  void include(const DistanceStatistics& more);
  DistanceStatistics value() const;

 private:
  void add(DistanceSums* sums, const DistanceSums& more) const;
  void add(Index* rest, const DistanceStatistics& more) const;
  DistanceStatistics read(const DistanceSums* sums, const Index* rest) const;

  const Device& device_;
  Buffer<DistanceSums> sums_;
  /// The limbs of the sum of offsets in z, their count, and the further counts.
  Buffer<Index> rest_;
  DistanceStatistics on_host_;
};

}  // namespace rankfold::algorithms
