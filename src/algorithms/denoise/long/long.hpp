#pragma once

// Denoising signals of any length, split in time across tiles and ranks, to the bytes of whole ones. Passes find each
// signal's extent, then each stage's medians and energies on the way down, and then the result on the way up.

#include "algorithms/denoise/envelope.hpp"
#include "algorithms/denoise/long/cutting.hpp"

namespace rankfold::algorithms {

/// Rule::sure must be stationary, and still takes each signal whole for its cutoffs. `envelope` may be null.
DenoiseTotals denoise_in_time(Job& job, const DenoiseWork& work, const Cutting& cutting, Envelope* envelope);

}  // namespace rankfold::algorithms
