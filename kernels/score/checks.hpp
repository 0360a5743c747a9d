#pragma once

// How both back ends read supplied weights, and report bad rows.

#include "core/error.hpp"
#include "kernels/score/score.hpp"

namespace rankfold::score {

/// `row` counts within the items.
[[noreturn]] inline void reject_values(const Items& items, Index row) {
  throw InputError("{}: row {} holds NaN or infinity, which cannot be quantised; remove the row or replace the value",
                   items.name, items.rows.begin + row);
}

[[noreturn]] inline void reject_weights(const Items& items, Index row) {
  throw InputError("{}: row {} holds a weight that is out of range; each must be 0, or between {} and {} in magnitude",
                   items.weights.name, items.rows.begin + row, least_weight, greatest_weight);
}

/// The weights that a member has in storage.
RANKFOLD_HD int stored_weights(const Weights& weights, const Layout& layout) {
  return weights.one_per_member ? 1 : layout.stored_segments;
}

/// `member` counts on through the rows.
RANKFOLD_HD double supplied_weight(const Weights& weights, const Layout& layout, Index member, int segment) {
  const Index at = weights.one_per_member ? member : member * layout.stored_segments + segment;
  if (weights.dtype == DType::float16) return static_cast<double>(static_cast<const Half*>(weights.values)[at]);
  if (weights.dtype == DType::float32) return static_cast<const float*>(weights.values)[at];
  return static_cast<const double*>(weights.values)[at];
}

}  // namespace rankfold::score
