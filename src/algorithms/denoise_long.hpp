#pragma once

// Denoising signals of any length, split in time across tiles and ranks, to the bytes of whole ones. Passes find each
// signal's extent, then each stage's medians and energies on the way down, and then the result on the way up.

#include "algorithms/denoise_sketch.hpp"
#include "algorithms/denoise_work.hpp"
#include "pipeline/scratch.hpp"

namespace rankfold::algorithms {

/// Not for Rule::sure, which sorts whole bands. `scratch` says where its space may be. `sketch` may be null.
DenoiseTotals denoise_in_time(Job& job, const DenoiseWork& work, ScratchNeeds scratch, Sketch* sketch);

}  // namespace rankfold::algorithms
