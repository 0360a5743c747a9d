#pragma once

// The exact sum and sum of squares of an array, with its extent.
//
// Method: power sums in Kulisch accumulators, from which the moments are rounded once.

#include "kernels/exact/accumulator.hpp"
#include "kernels/quantile/extent.hpp"

namespace rankfold::stats {

/// The limbs of two accumulators, for the finite values and for their squares. The first also counts the NaN values,
/// and in its positive_infinity_limb the infinities of both signs.
inline constexpr int limb_count = 2 * exact::limb_count;

/// Adds the values, which are aligned to tile_alignment, to `limbs` and carries them, and widens `keys` as
/// quantile::widen does. The limbs start as zeros, and merge by their sum.
void accumulate(const Cpu& cpu, const void* values, DType dtype, Index size, std::int64_t* limbs, std::int64_t* keys);
void accumulate(const Gpu& gpu, const void* values, DType dtype, Index size, std::int64_t* limbs, std::int64_t* keys);

}  // namespace rankfold::stats
