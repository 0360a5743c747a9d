#pragma once

#include <span>

#include "kernels/denoise/thresholds/cutoffs.hpp"

namespace rankfold::denoise {

using Bin = std::int16_t;

/// What cutoffs.hpp asks of a band, on one CPU thread. `spare` and `spare_bins` are as long as the band.
template <class Real>
struct Statistics {
  static double sigma(std::span<const Real> band, KeyRange<Real> counted, Real* spare, Bin* spare_bins);
  static double energy(std::span<const Real> band, Real unit);
  static Real sure_cutoff(std::span<const Real> band, double sigma, Real* spare);
};

}  // namespace rankfold::denoise
