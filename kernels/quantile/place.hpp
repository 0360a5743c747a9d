#pragma once

#include <cmath>

#include "core/index.hpp"

namespace rankfold::quantile {

/// Where a quantile lies among `count` ascending values: `beyond` of the way from one to the next.
struct Place {
  Index below;
  Index above;
  double beyond;

  RANKFOLD_HD Place(double share, Index count) {
    const double position = static_cast<double>(count - 1) * share;
    below = static_cast<Index>(position) < count ? static_cast<Index>(position) : count - 1;
    beyond = position - std::floor(position);
    above = beyond == 0 || below == count - 1 ? below : below + 1;
  }

  /// From the nearer end, as NumPy does. Zero is +0.
  RANKFOLD_HD double between(double low, double high) const {
    const double scale = std::isinf(high - low) ? 2 : 1, from = low / scale, to = high / scale;
    return scale * (beyond < 0.5 ? from + (to - from) * beyond : to - (to - from) * (1 - beyond)) + 0.0;
  }
};

}  // namespace rankfold::quantile
