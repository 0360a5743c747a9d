#pragma once

#include "pipeline/job.hpp"
#include "rankfold/denoise.hpp"

namespace rankfold::algorithms {

/// The input of `denoise`, and its axis of time.
struct Signals {
  std::shared_ptr<const io::Source> source;
  std::size_t axis = 0;
  /// Whether the input says what its axes are.
  bool is_named = false;
};

/// Collective.
Signals open_signals(Job& job, const Input& input, const DenoiseOptions& options);

}  // namespace rankfold::algorithms
