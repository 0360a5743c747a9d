#pragma once

#include "algorithms/denoise/envelope.hpp"
#include "algorithms/denoise/options.hpp"
#include "pipeline/job.hpp"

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
  std::string input_name;
  bool in_columns = false;
};

Denoised denoise(Job& job, const Input& input, const DenoiseOptions& options,
                 const std::optional<EnvelopeRequest>& request = {});

}  // namespace rankfold::algorithms
