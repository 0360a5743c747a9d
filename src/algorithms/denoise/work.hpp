#pragma once

// What the two ways of denoising share: that of whole signals, and that of signals that are split in time.

#include <array>
#include <set>

#include "kernels/denoise/denoise.hpp"
#include "kernels/exact/accumulator.hpp"
#include "pipeline/job.hpp"

namespace rankfold::algorithms {

/// The input is `slabs` tables, each with `width` signals down its columns. Signals count through one table after
/// another.
struct DenoiseWork {
  const io::Source* source = nullptr;
  Index slabs = 0;
  Index width = 1;
  denoise::Recipe recipe;
  /// The signals that are only copied.
  std::set<Index> kept;
  bool bridges = false;
  /// Whether bridging was asked for. Signals that are split in time then prepare for it even if they have no gap.
  bool expects_gaps = false;
  /// Whether the share that was removed is wanted.
  bool measures = false;
  bool estimates_sigmas = false;
  io::Sink* output = nullptr;
  io::Sink* sigmas = nullptr;

  Index samples() const { return recipe.samples; }
  bool sorts_bands() const { return recipe.thresholding.rule == denoise::Rule::sure; }
  DType working() const { return denoise::working_type(source->dtype()); }
  /// The elements of some samples of some columns of a slab.
  Rectangle part(Index slab, Range columns, Range part) const {
    return {(slab * samples() + part.begin) * width + columns.begin, part.size(), columns.size(), width};
  }
};

struct DenoiseTotals {
  Index invalid = 0;
  /// The squared deviations of the signals from their means, and those of what was removed.
  std::array<exact::Accumulator, 2> deviations{};
};

}  // namespace rankfold::algorithms
