#pragma once

#include <span>

#include "kernels/denoise/cutoffs.hpp"

namespace rankfold::denoise {

/// What cutoffs.hpp asks of a band, on one CPU thread. `spare` has room for the band.
template <class Real>
struct Statistics {
  static double sigma(std::span<const Real> band, KeyRange<Real> counted, Real* spare);
  static double energy(std::span<const Real> band, Real unit);
  static Real sure_cutoff(std::span<const Real> band, double sigma, Real* spare);
};

}  // namespace rankfold::denoise
