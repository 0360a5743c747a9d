#pragma once

// How every back end chooses a band's cutoff. The median is exact, and each sum follows a tree that depends on the
// index alone.

#include <cmath>
#include <limits>

#include "core/math/portable_math.hpp"
#include "kernels/denoise/arithmetic.hpp"

namespace rankfold::denoise {

/// The 2^bits keys from `first` on. A median is found by counting keys in bins and narrowing to one bin.
template <class Real>
struct KeyRange {
  Key<Real> first;
  int bits;

  /// The sizes that count towards the noise at `level`: all but those that are zero to rounding.
  RANKFOLD_HD static KeyRange above_rounding(Real peak, int level) {
    constexpr Real negligible = sizeof(Real) == 4 ? 0x1p-20 : 0x1p-36;
    // No filter's taps add up to 4 in magnitude, so each level adds at most two binades.
    const int binades = (sizeof(Real) == 4 ? 20 : 36) + 2 * level + 2;
    int bits = std::numeric_limits<Real>::digits - 1;
    for (int covered = 1; covered < binades; covered *= 2) ++bits;
    // A peak that is not finite is treated as the greatest in range, so that the range never wraps around to zero.
    const Real bounded = Centring<Real>::fits(magnitude_key(peak)) ? peak : Real{Centring<Real>::largest_peak};
    return {magnitude_key(bounded * negligible) + 1, bits};
  }

  RANKFOLD_HD int bits_per_bin(int bin_bits) const { return bits > bin_bits ? bits - bin_bits : 0; }
  RANKFOLD_HD bool holds(Key<Real> key) const { return key - first < Key<Real>{1} << bits; }
  /// Which of 2^bin_bits bins a key is in. One that is out of range is put after all that are in it, in bin 2^bin_bits
  /// at the most, so that counting needs no branch.
  RANKFOLD_HD unsigned bin_of(Key<Real> key, int bin_bits) const {
    const Key<Real> bin = (key - first) >> bits_per_bin(bin_bits);
    return bin < Key<Real>{1} << bin_bits ? bin : 1U << bin_bits;
  }
  RANKFOLD_HD KeyRange bin(unsigned which, int bin_bits) const {
    return {first + (Key<Real>{which} << bits_per_bin(bin_bits)), bits_per_bin(bin_bits)};
  }
};

/// Of `count` sizes in ascending order, the one at count / 2 and the one before it.
template <class Real>
struct Middle {
  Key<Real> before;
  Key<Real> at;

  /// From the least and the greatest of `key - edge` over some keys, in which those below the edge wrap around to the
  /// top.
  RANKFOLD_HD static Middle around(Key<Real> edge, Key<Real> least, Key<Real> greatest) {
    return {greatest + edge < edge ? greatest + edge : 0, least + edge};
  }

  RANKFOLD_HD double sigma(Index count) const {
    constexpr double normal_quartile = 0.6744897501960817;
    if (count == 0) return 0;
    const double upper = bits_as<Real>(at);
    return (count % 2 == 1 ? upper : (bits_as<Real>(before) + upper) / 2) / normal_quartile;
  }
};

// A band's energy is the sum of the squares of its details in `energy_unit`s. Within each leaf, lane l adds every 32nd
// square from the l-th on, in the working type, and the lanes are then folded in halves. The leaves' sums are added in
// the same way, in float64.
inline constexpr int sum_lanes = 32;
inline constexpr int leaf_length = 1024;

/// A power of two near 1 / peak, so that squares neither overflow nor vanish.
template <class Real>
RANKFOLD_HD Real energy_unit(Real peak) {
  constexpr int fraction_bits = std::numeric_limits<Real>::digits - 1;
  constexpr Key<Real> twice_the_bias = 2 * (std::numeric_limits<Real>::max_exponent - 1);
  return bits_as<Real>((twice_the_bias - (magnitude_key(peak) >> fraction_bits)) << fraction_bits);
}

template <class Real>
RANKFOLD_HD Real add_square(Real sum, Real detail, Real unit) {
  return std::fma(detail * unit, detail * unit, sum);
}

template <class T>
RANKFOLD_HD T fold_lanes(T* sums) {
  for (int half = sum_lanes / 2; half > 0; half /= 2) {
    for (int lane = 0; lane < half; ++lane) sums[lane] += sums[lane + half];
  }
  return sums[0];
}

/// By one thread.
template <class Real>
RANKFOLD_HD Real leaf_energy(const Real* leaf, Index length, Real unit) {
  Real sums[sum_lanes] = {};
  const auto add = [&](const Real* details, Index count) {
    for (Index lane = 0; lane < count; ++lane) sums[lane] = add_square(sums[lane], details[lane], unit);
  };
  for (; length >= sum_lanes; leaf += sum_lanes, length -= sum_lanes) add(leaf, sum_lanes);
  add(leaf, length);
  return fold_lanes(sums);
}

/// What a band's cutoff can depend on.
template <class Real>
struct BandFacts {
  Index length;
  Real gain;
  Real peak;
  double sigma;
  double energy;  ///< for Rule::bayes
};

/// A recipe's thresholding, with what follows from it.
struct CutoffRule : Thresholding {
  /// The cutoff over the noise, for the rules that fix it.
  double multiple = 0;
  /// The bands that are shrunk, and those whose noise is estimated.
  LevelSet shrunk;
  LevelSet estimated;

  static CutoffRule of(const Recipe& recipe) {
    CutoffRule result{recipe.thresholding};
    const double log_samples = portable::log(static_cast<double>(recipe.samples));
    if (result.rule == Rule::universal) result.multiple = std::sqrt(2 * log_samples);
    if (result.rule == Rule::minimax && recipe.samples > 32) {
      result.multiple = 0.3936 + 0.1829 * (log_samples / portable::ln2);
    }
    if (result.rule != Rule::none) result.shrunk = kept_details(recipe);
    if (result.shrunk.bits != 0 && result.rule != Rule::fixed && result.noise != Noise::given) {
      result.estimated = result.noise == Noise::level ? result.shrunk : LevelSet::up_to(1);
    }
    return result;
  }

  /// The noise for a band, where `estimates[j - 1]` is that of level j, if it is estimated.
  RANKFOLD_HD double sigma_for(int level, const double* estimates, double gain) const {
    return estimated.bits == 0 ? sigma * gain : estimates[noise == Noise::level ? level - 1 : 0];
  }

  /// For every rule but SURE, which needs the sorted band.
  template <class Real>
  RANKFOLD_HD Real cutoff_for(const BandFacts<Real>& band) const {
    if (rule == Rule::fixed) return static_cast<Real>(cutoff * band.gain);
    if (band.sigma == 0) return 0;
    if (rule != Rule::bayes) return static_cast<Real>(band.sigma * multiple);
    const double noise_size = band.sigma * energy_unit(band.peak);
    const double signal_to_noise = band.energy / (static_cast<double>(band.length) * noise_size * noise_size) - 1;
    return signal_to_noise > 0 ? static_cast<Real>(band.sigma / std::sqrt(signal_to_noise))
                               : std::numeric_limits<Real>::infinity();
  }
};

/// The detail bands that the forward transform must produce.
inline LevelSet needed_details(const Recipe& recipe) {
  return {kept_details(recipe).bits | CutoffRule::of(recipe).estimated.bits};
}

/// Stein's unbiased estimate of the risk, for each of a band's ascending sizes as the cutoff. It needs the sum of the
/// squares up to each: that is the sum within its run, plus the earlier runs' totals added in order.
template <class Real>
struct SureSearch {
  static constexpr Index run_length = 32;

  struct Choice {
    double risk = std::numeric_limits<double>::infinity();
    Index position = 0;

    RANKFOLD_HD void improve(const Choice& other) {
      if (other.risk < risk || (other.risk == risk && other.position < position)) *this = other;
    }
  };

  const Real* sizes;
  Index length;
  double sigma;

  RANKFOLD_HD double square(Index i) const { return (sizes[i] / sigma) * (sizes[i] / sigma); }
  RANKFOLD_HD Index run_end(Index begin) const { return begin + run_length < length ? begin + run_length : length; }

  RANKFOLD_HD double run_total(Index begin) const {
    double sum = 0;
    for (Index i = begin; i < run_end(begin); ++i) sum += square(i);
    return sum;
  }

  /// Given the sum of the squares through this one.
  RANKFOLD_HD Choice choice(Index i, double through) const {
    const double clipped = std::fma(static_cast<double>(length - 1 - i), square(i), through);
    return {static_cast<double>(length - 2 * (i + 1)) + clipped, i};
  }

  RANKFOLD_HD void try_run(Index begin, double earlier_total, Choice& best) const {
    double sum = 0;
    for (Index i = begin; i < run_end(begin); ++i) {
      sum += square(i);
      best.improve(choice(i, earlier_total + sum));
    }
  }

  RANKFOLD_HD Real cutoff(const Choice& best) const { return sigma == 0 ? Real{0} : sizes[best.position]; }
};

}  // namespace rankfold::denoise
