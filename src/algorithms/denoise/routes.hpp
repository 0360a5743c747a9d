#pragma once

// The ways through a set of signals: each whole, or split in time.

#include "algorithms/denoise/envelope.hpp"
#include "algorithms/denoise/long/cutting.hpp"
#include "algorithms/denoise/work.hpp"

namespace rankfold::algorithms {

// Denoising whole signals, as many as a tile holds. Tiles are read as they are stored, and transposed on the device.

/// The memory for a tile of `columns` signals of one slab.
Index whole_signal_bytes(const Job& job, const DenoiseWork& work, Index columns);

/// A tile is some slabs. With a width of one, those are rows.
DenoiseTotals denoise_slabs(Job& job, const DenoiseWork& work);
/// A tile is some columns of a slab: at least `least_columns`, if they fit.
DenoiseTotals denoise_columns(Job& job, const DenoiseWork& work, Index least_columns);

/// A signal's result depends on that signal alone, so it is worked out again, and the output need not be read back.
void add_whole_signal(Job& job, const DenoiseWork& work, Envelope& envelope);

// Denoising signals of any length, split in time across tiles and ranks, to the bytes of whole ones. Passes find each
// signal's extent, then each stage's medians and energies on the way down, and then the result on the way up.

/// Rule::sure must be stationary, and still takes each signal whole for its cutoffs. `envelope` may be null.
DenoiseTotals denoise_in_time(Job& job, const DenoiseWork& work, const Cutting& cutting, Envelope* envelope);

}  // namespace rankfold::algorithms
