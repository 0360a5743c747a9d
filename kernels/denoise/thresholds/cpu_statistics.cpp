#include "kernels/denoise/thresholds/cpu_statistics.hpp"

#include <algorithm>
#include <array>

#include "core/cpu/simd.hpp"

namespace rankfold::denoise {
namespace {

// A median is found by bisection: of the keys themselves in a short band, and otherwise of bin numbers. Those are so
// short that a sweep of them costs little, and the bins so narrow that few values share one.
constexpr std::size_t longest_unbinned = 256;
constexpr int bin_bits = 14;
constexpr Bin negligible_bin = 1 << bin_bits;

template <class Real>
using Sizes = std::span<const Real>;
using Bins = std::span<const Bin>;

/// How many keys are below `edge`. They are compared as signed integers, which every instruction set can do.
template <class Real>
Index count_below(Sizes<Real> values, Key<Real> edge) {
  using Signed = std::make_signed_t<Key<Real>>;
  Key<Real> count = 0;
  for (const Real value : values) count += static_cast<Signed>(magnitude_key(value)) < static_cast<Signed>(edge);
  return count;
}

/// The greatest key below `edge`, and the least from it on.
template <class Real>
Middle<Real> around(Sizes<Real> values, Key<Real> edge) {
  Key<Real> least = ~Key<Real>{0};
  Key<Real> greatest = 0;
  for (const Real value : values) {
    least = std::min<Key<Real>>(least, magnitude_key(value) - edge);
    greatest = std::max<Key<Real>>(greatest, magnitude_key(value) - edge);
  }
  return Middle<Real>::around(edge, least, greatest);
}

/// The key that has `rank` of the values before it, which is in `range`, and the one before it, if there is one.
template <class Real>
Middle<Real> bisect(Sizes<Real> values, KeyRange<Real> range, Index rank) {
  Index below = count_below(values, range.first);
  while (below < rank && range.bits > 0) {
    const KeyRange<Real> upper = range.bin(1, 1);
    const Index below_upper = count_below(values, upper.first);
    range = {below_upper <= rank ? upper.first : range.first, upper.bits};
    below = below_upper <= rank ? below_upper : below;
  }
  return below < rank ? Middle<Real>{range.first, range.first} : around(values, range.first);
}

template <class Real>
double sigma_by_keys(Sizes<Real> band, KeyRange<Real> counted) {
  const Index negligible = count_below(band, counted.first);
  const Index count = std::ssize(band) - negligible;
  return count == 0 ? 0 : bisect(band, counted, negligible + count / 2).sigma(count);
}

Index count_below(Bins bins, Bin edge) {
  constexpr std::size_t run = 1 << 15;  // so that the counters are as short as the bins
  Index total = 0;
  for (std::size_t begin = 0; begin < bins.size(); begin += run) {
    std::uint16_t count = 0;
#pragma GCC unroll 4
    for (const Bin bin : bins.subspan(begin, std::min(run, bins.size() - begin))) count += bin < edge;
    total += count;
  }
  return total;
}

/// The bins that hold the value with `rank` and the one before it, and how many values are in lower bins.
struct Bracket {
  Bin first = 0;
  Bin last = 0;
  Index below = 0;

  Bracket(Bins bins, Index rank) {
    for (Bin step = negligible_bin / 2; step > 0; step /= 2) {
      const auto edge = static_cast<Bin>(last + step);
      const Index count = count_below(bins, edge);
      below = count <= rank ? count : below;
      last = count <= rank ? edge : last;
    }
    first = last;
    if (below < rank || rank == 0) return;
    Bin greatest = 0;
    for (const Bin bin : bins) greatest = std::max<Bin>(greatest, bin < last ? bin : 0);
    first = greatest;
    below = count_below(bins, first);
  }

  bool holds(Bin bin) const {
    return static_cast<std::uint16_t>(bin - first) <= static_cast<std::uint16_t>(last - first);
  }
};

/// Copies the magnitudes in the bracket to `kept`, and returns their end.
template <class Real>
Real* keep(Sizes<Real> band, Bins bins, Bracket bracket, Real* kept) {
  constexpr std::size_t run = 32;
  for (std::size_t begin = 0; begin < bins.size(); begin += run) {
    if (begin + run <= bins.size()) {
      std::uint16_t found = 0;
#pragma omp simd reduction(| : found)
      for (std::size_t i = 0; i < run; ++i) found |= bracket.holds(bins[begin + i]);
      if (found == 0) continue;
    }
    for (std::size_t i = begin; i < std::min(begin + run, bins.size()); ++i) {
      *kept = std::fabs(band[i]);
      kept += bracket.holds(bins[i]);
    }
  }
  return kept;
}

template <class Real>
double sigma_by_bins(Sizes<Real> band, KeyRange<Real> counted, Real* spare, Bin* spare_bins) {
  std::ranges::transform(band, spare_bins, [counted](Real detail) {
    return static_cast<Bin>(counted.bin_of(magnitude_key(detail), bin_bits));
  });
  const Bins bins(spare_bins, band.size());
  const Index count = count_below(bins, negligible_bin);
  if (count == 0) return 0;
  const Bracket bracket(bins, count / 2);
  Real* middle = spare + (count / 2 - bracket.below);
  std::nth_element(spare, middle, keep(band, bins, bracket, spare));
  return Middle<Real>{.before = magnitude_key(*std::max_element(spare, middle)), .at = magnitude_key(*middle)}.sigma(
      count);
}

}  // namespace

template <class Real>
double Statistics<Real>::sigma(std::span<const Real> band, KeyRange<Real> counted, Real* spare, Bin* spare_bins) {
  double result = 0;
  vectorised([&](auto) {
    result = band.size() <= longest_unbinned ? sigma_by_keys(band, counted)
                                             : sigma_by_bins(band, counted, spare, spare_bins);
  });
  return result;
}

template <class Real>
double Statistics<Real>::energy(std::span<const Real> band, Real unit) {
  double result = 0;
  vectorised([&](auto) {
    if (band.size() <= leaf_length) {
      result = leaf_energy(band.data(), std::ssize(band), unit);
      return;
    }
    std::array<double, sum_lanes> sums{};
    for (std::size_t begin = 0; begin < band.size(); begin += leaf_length) {
      const std::size_t length = std::min<std::size_t>(leaf_length, band.size() - begin);
      sums[begin / leaf_length % sum_lanes] += leaf_energy(&band[begin], length, unit);
    }
    result = fold_lanes(sums.data());
  });
  return result;
}

template <class Real>
Real Statistics<Real>::sure_cutoff(std::span<const Real> band, double sigma, Real* spare) {
  std::transform(band.begin(), band.end(), spare, [](Real detail) { return std::fabs(detail); });
  std::sort(spare, spare + band.size());
  const SureSearch<Real> search{spare, std::ssize(band), sigma};
  typename SureSearch<Real>::Choice best;
  vectorised([&](auto) {
    double total = 0;
    for (Index begin = 0; begin < search.length; begin += search.run_length) {
      search.try_run(begin, total, best);
      total += search.run_total(begin);
    }
  });
  return search.cutoff(best);
}

template struct Statistics<float>;
template struct Statistics<double>;

}  // namespace rankfold::denoise
