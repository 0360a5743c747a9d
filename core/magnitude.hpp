#pragma once

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "core/floats.hpp"

namespace rankfold {

/// NaN if any value is. Magnitudes order as their bits do, with NaN above all, and a maximum of integers vectorises.
template <class Real>
Real greatest_magnitude(const Real* values, Index count) {
  using Bits = std::conditional_t<sizeof(Real) == 4, std::int32_t, std::int64_t>;
  Bits peak = 0;
  for (Index i = 0; i < count; ++i) peak = std::max(peak, bits_as<Bits>(std::fabs(values[i])));
  return bits_as<Real>(peak);
}

}  // namespace rankfold
