#pragma once

// What the kernels for whole signals work out on the way, here from the merged results of passes.

#include "kernels/denoise/steps/steps.hpp"
#include "kernels/denoise/thresholds/cutoffs.hpp"
#include "kernels/quantile/selection.hpp"

namespace rankfold::algorithms {

template <class Real>
struct LongSignal {
  denoise::Centring<Real> centring;
  denoise::Key<Real> peak = 0;
  bool valid;
  /// By level, from 1.
  double sigmas[denoise::max_levels] = {};
  double energies[denoise::max_levels] = {};

  /// Centring keeps the order of samples, so the peak is at one of the extremes.
  LongSignal(const denoise::Outline& whole, bool bridges)
      : valid(whole.first.place != 0 && (bridges || whole.missing == 0)) {
    for (const bool damped : {false, true}) {
      centring = {static_cast<Real>(whole.first.value), damped};
      peak = std::max(magnitude_key(centring.centre(static_cast<Real>(whole.least))),
                      magnitude_key(centring.centre(static_cast<Real>(whole.greatest))));
      if (centring.fits(peak)) break;
    }
  }

  denoise::RowFacts facts() const { return {centring.first, sigmas[0] / centring.gain(), centring.damped, valid}; }
  double energy_unit() const { return denoise::energy_unit(bits_as<Real>(peak)); }

  /// The sizes that count towards the noise at a level.
  quantile::Interval counted_sizes(int level) const {
    const auto sizes = denoise::KeyRange<Real>::above_rounding(bits_as<Real>(peak), level);
    const quantile::Key first = quantile::key_of(bits_as<Real>(sizes.first));
    return {first,
            first + std::min((quantile::Key{1} << sizes.bits) - 1, quantile::finite_keys(dtype_of<Real>).last - first)};
  }

  void take_median(int level, const std::vector<double>& middle, Index count) {
    if (count == 0) return;
    const auto key = [](double size) { return magnitude_key(static_cast<Real>(size)); };
    sigmas[level - 1] = denoise::Middle<Real>{key(middle[0]), key(middle[1])}.sigma(count);
  }

  double cutoff(const denoise::CutoffRule& rule, int level, Index band_length) const {
    const Real gain = centring.gain();
    return rule.cutoff_for(denoise::BandFacts<Real>{band_length, gain, bits_as<Real>(peak),
                                                    rule.sigma_for(level, sigmas, gain), energies[level - 1]});
  }
};

}  // namespace rankfold::algorithms
