#pragma once

// Bridging the gaps of whole signals, after the transform has found that some are not finite.

#include <functional>

#include "algorithms/denoise/work.hpp"
#include "kernels/denoise/steps/steps.hpp"

namespace rankfold::algorithms {

/// It takes its memory when it first meets a gap: what the job has to spare, or a few mebibytes beyond that.
class GapMender {
 public:
  /// Denoises some of the rows from their bridged copy, which may be where their result goes.
  using Transform = std::function<void(const denoise::Stretch& bridged, Range rows)>;

  /// What a tile's scratch memory holds for it. Either may be empty.
  struct Room {
    /// For the copy of a signal that is too long to be made on demand.
    std::byte* reserved = nullptr;
    /// For the first sample of each row as it was bridged, if the work is measured.
    denoise::Stretch centres;
  };

  GapMender(const Job& job, const DenoiseWork& work, const denoise::Steps& steps)
      : job_(job), work_(work), steps_(steps) {}

  Room take_room(Scratch& scratch, Index rows) const;

  /// Works out again each row of `result` that is NaN.
  void mend(const denoise::Stretch& original, DType dtype, const denoise::Stretch& result, const Room& room,
            const Transform& transform);

 private:
  /// Ranges of up to `most` rows that cover those whose result is NaN.
  std::vector<Range> spoilt_rows(const denoise::Stretch& result, Index most);
  Scratch on_demand(Index bytes);

  const Job& job_;
  const DenoiseWork& work_;
  const denoise::Steps& steps_;
  Buffer<std::byte> memory_;
};

}  // namespace rankfold::algorithms
