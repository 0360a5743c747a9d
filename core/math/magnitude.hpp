#pragma once

#include <algorithm>
#include <type_traits>

#include "core/math/floats.hpp"

namespace rankfold {

/// The bits of a value's magnitude. They order as magnitudes do, with NaN above infinity.
template <class Real>
using MagnitudeKey = std::conditional_t<sizeof(Real) == 4, unsigned, unsigned long long>;

template <class Real>
RANKFOLD_HD MagnitudeKey<Real> magnitude_key(Real value) {
  return bits_as<MagnitudeKey<Real>>(value) & (~MagnitudeKey<Real>{0} >> 1);
}

/// NaN if any value is.
template <class Real>
Real greatest_magnitude(const Real* values, Index count) {
  using Signed = std::make_signed_t<MagnitudeKey<Real>>;  // whose maximum every instruction set vectorises
  Signed peak = 0;
  for (Index i = 0; i < count; ++i) peak = std::max(peak, static_cast<Signed>(magnitude_key(values[i])));
  return bits_as<Real>(peak);
}

}  // namespace rankfold
