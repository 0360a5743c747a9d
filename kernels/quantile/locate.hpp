#pragma once

// Steps that find the bins of wanted ranks where the counts lie, so that only the answers travel.

#include "core/for_each.hpp"
#include "kernels/quantile/radix_histogram.hpp"

namespace rankfold::quantile {

inline constexpr int stretch_bins = 1 << least_bin_bits;

/// A step for each stretch of bins.
struct SumStretches {
  const std::int64_t* counts;
  Index* sums;

  RANKFOLD_HD void operator()(Index stretch) const {
    Index sum = 0;
    for (int bin = 0; bin < stretch_bins; ++bin) sum += counts[stretch * stretch_bins + bin];
    sums[stretch] = sum;
  }
};

/// A rank among the `total` values in an interval's bins. It becomes one `among` those in its `bin`.
struct Location {
  Index interval, rank;
  Index bin = 0, among = 0, total = 0;
};

/// A step for each location.
struct Locate {
  const std::int64_t* counts;
  const Index* sums;
  int stretches;
  Location* locations;

  RANKFOLD_HD void operator()(Index which) const {
    Location own = locations[which];
    const auto find_in = [&](const auto* sizes, int count) {
      int found = 0;
      Index through = 0, before = 0;
      for (int i = 0; i < count; ++i) {
        through += sizes[i];
        if (through <= own.rank && i + 1 < count) found = i + 1, before = through;
      }
      own.rank -= before;
      own.total = std::max(own.total, through);
      return found;
    };
    const Index first = own.interval * stretches;
    own.bin = Index{find_in(sums + first, stretches)} * stretch_bins;
    own.bin += find_in(counts + first * stretch_bins + own.bin, stretch_bins);
    own.among = counts[first * stretch_bins + own.bin];
    locations[which] = own;
  }
};

}  // namespace rankfold::quantile
