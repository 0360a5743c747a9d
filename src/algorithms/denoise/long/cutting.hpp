#pragma once

#include "algorithms/denoise/windows/stage.hpp"
#include "algorithms/denoise/windows/strides.hpp"
#include "algorithms/denoise/work.hpp"
#include "pipeline/files/scratch.hpp"

namespace rankfold::algorithms {

/// Whether this rank has room for windows whose halos reach through every level of the stationary transform.
bool halos_fit(const Job& job, const DenoiseWork& work);

/// How signals that are split in time are cut up, which a resumed job must repeat.
struct Cutting : NonCopyable {
  /// The decimated transform: for a stationary one, that which gives its cutoffs.
  denoise::Recipe recipe;
  /// The signals that go through the passes together.
  Index width;
  Index most_bins;
  std::vector<Stage> stages;
  /// The first stage, with the halos that the result needs.
  Stage output_stage{};
  /// Set if the stationary transform goes in strides, and so needs no halos here.
  std::optional<StrideCutting> strides;
  ScratchPlace place;
  /// Whether the first pass leaves the signals in the ranks' memory.
  bool holds_input = false;

  Cutting(Job& job, const DenoiseWork& work, bool in_strides, ScratchNeeds scratch);
};

}  // namespace rankfold::algorithms
