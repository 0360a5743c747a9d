#pragma once

// The levels of the stationary transform whose filters reach too far for shared memory: each is a sweep through device
// memory.

#include "kernels/denoise/swt/stationary.hpp"

namespace rankfold::denoise {

/// The approximations of one level, for some rows.
template <class Real>
struct Rings {
  Real* values = nullptr;
  Ring ring{};

  RANKFOLD_HD Real* of(Index row) const { return values + row * ring.length; }
};

/// Adds a group of taps to some outputs. The inputs start at the lowest that any of them weighs.
template <int direction, class Real, int outputs, int count>
__device__ __forceinline__ void add_taps(Real (&sums)[outputs], const Real* taps, const Real (&inputs)[count]) {
  constexpr int group = count - outputs + 1;
#pragma unroll
  for (int i = 0; i < outputs; ++i) {
#pragma unroll
    for (int k = 0; k < group; ++k) sums[i] = fma(taps[k], inputs[i + (direction > 0 ? k : group - 1 - k)], sums[i]);
  }
}

/// The arrays like the rings that `sweep_levels` needs after them.
inline int sweeping_arrays(const Recipe& recipe, int finer_levels) { return 1 + recipe.levels - finer_levels; }

/// Takes the approximations after the finer levels through the others, and back to where they were.
template <class Real>
void sweep_levels(const Gpu& gpu, const Recipe& recipe, int finer_levels, const Signals& signals, Rings<Real> rings);

}  // namespace rankfold::denoise
