#pragma once

#include "algorithms/denoise/envelope.hpp"
#include "algorithms/denoise/options.hpp"
#include "pipeline/job.hpp"
#include "rankfold/denoise.hpp"

namespace rankfold::algorithms {

/// Asks for one signal before and after, to draw: by default, all of the first that is denoised.
struct EnvelopeRequest {
  std::optional<Index> signal;
  std::optional<Range> samples;
};

struct Denoised : DenoiseResult {
  /// None if there was nothing to transform.
  std::optional<denoise::Recipe> recipe;
  std::optional<Envelope> envelope;
  /// For the envelope's title.
  std::string input_name, units;
  bool in_columns = false;
};

Denoised denoise(Job& job, const Input& input, const DenoiseOptions& options,
                 const std::optional<EnvelopeRequest>& request = {});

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
