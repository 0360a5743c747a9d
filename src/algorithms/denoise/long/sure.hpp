#pragma once

// SURE sorts whole bands. So where the stationary transform is split in time, its cutoffs get a pass of their own, in
// which a tile is whole signals.

#include "algorithms/denoise/windows/stage.hpp"
#include "algorithms/denoise/work.hpp"

namespace rankfold::algorithms {

/// The memory for a tile of `signals`.
Index sure_bytes(const Device& device, const DenoiseWork& work, Index signals);

/// Collective. Each signal's cutoffs, level by level.
Buffer<double> sure_cutoffs(Job& job, const DenoiseWork& work, const SignalColumns& signals, bool has_gaps);

}  // namespace rankfold::algorithms
