#include "kernels/denoise/cpu_statistics.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "core/simd.hpp"

namespace rankfold::denoise {
namespace {

/// A median is found by halving the range of keys while few enough remain for that to beat counting them in bins.
constexpr Index longest_bisected = 256;
constexpr int bin_bits = 10;

template <class Real>
using Sizes = std::span<const Real>;

/// How many keys are below `edge`. They are compared as signed integers, which every instruction set can do.
template <class Real>
Index count_below(Sizes<Real> values, Key<Real> edge) {
  using Signed = std::make_signed_t<Key<Real>>;
  Key<Real> count = 0;
  for (const Real value : values) count += static_cast<Signed>(key_of(value)) < static_cast<Signed>(edge);
  return count;
}

/// The greatest key below `edge`, and the least from it on.
template <class Real>
Middle<Real> around(Sizes<Real> values, Key<Real> edge) {
  Key<Real> least = ~Key<Real>{0};
  Key<Real> greatest = 0;
  for (const Real value : values) {
    least = std::min<Key<Real>>(least, key_of(value) - edge);
    greatest = std::max<Key<Real>>(greatest, key_of(value) - edge);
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

/// Narrows `range` to the bin of the key with `rank`, and moves that bin's values to `kept`, which may be `values`.
template <class Real>
Sizes<Real> keep_bin(Sizes<Real> values, KeyRange<Real>& range, Index& rank, Real* kept) {
  std::array<unsigned, (1 << bin_bits) + 1> counts{};
  for (const Real value : values) ++counts[range.bin_of(key_of(value), bin_bits)];
  unsigned bin = 0;
  for (; rank >= counts[bin]; ++bin) rank -= counts[bin];
  range = range.bin(bin, bin_bits);
  std::size_t size = 0;
  for (const Real value : values) {
    kept[size] = value;
    size += range.holds(key_of(value));
  }
  return {kept, size};
}

template <class T>
T fold_lanes(std::array<T, sum_lanes>& sums) {
  for (int half = sum_lanes / 2; half > 0; half /= 2) {
    for (int lane = 0; lane < half; ++lane) sums[lane] += sums[lane + half];
  }
  return sums[0];
}

template <class Real>
Real leaf_energy(Sizes<Real> leaf, Real unit) {
  std::array<Real, sum_lanes> sums{};
  const auto add = [&](const Real* details, std::size_t count) {
    for (std::size_t lane = 0; lane < count; ++lane) sums[lane] = add_square(sums[lane], details[lane], unit);
  };
  for (; leaf.size() >= sum_lanes; leaf = leaf.subspan(sum_lanes)) add(leaf.data(), sum_lanes);
  add(leaf.data(), leaf.size());
  return fold_lanes(sums);
}

}  // namespace

template <class Real>
double Statistics<Real>::sigma(std::span<const Real> band, KeyRange<Real> counted, Real* spare) {
  double result = 0;
  vectorised([&](auto) {
    const Index negligible = count_below(band, counted.first);
    const Index count = std::ssize(band) - negligible;
    if (count == 0) return;
    Sizes<Real> left = band;
    KeyRange<Real> range = counted;
    Index rank = count / 2;
    while (std::ssize(left) > longest_bisected && range.bits > 0) left = keep_bin(left, range, rank, spare);
    const bool whole = left.data() == band.data();
    Middle<Real> middle = bisect(left, range, whole ? negligible + rank : rank);
    if (!whole && rank == 0) middle.before = around(band, range.first).before;
    result = middle.sigma(count);
  });
  return result;
}

template <class Real>
double Statistics<Real>::energy(std::span<const Real> band, Real unit) {
  double result = 0;
  vectorised([&](auto) {
    if (band.size() <= leaf_length) {
      result = leaf_energy(band, unit);
      return;
    }
    std::array<double, sum_lanes> sums{};
    for (std::size_t begin = 0; begin < band.size(); begin += leaf_length) {
      const std::size_t length = std::min<std::size_t>(leaf_length, band.size() - begin);
      sums[begin / leaf_length % sum_lanes] += leaf_energy(band.subspan(begin, length), unit);
    }
    result = fold_lanes(sums);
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
