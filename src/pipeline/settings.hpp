#pragma once

#include <optional>
#include <string>

#include "core/device.hpp"
#include "pipeline/checkpoint/identity.hpp"
#include "rankfold/resources.hpp"

namespace rankfold {

struct Checkpointing {
  std::string folder;
  double every_seconds = 0;
  /// What the job is, but for the contents of its inputs.
  Identity identity;
};

/// How one job is run.
struct Settings {
  Resources resources;
  /// The caller's stream, if the job is to work on it.
  std::optional<CUstream_st*> stream;
  std::optional<Checkpointing> checkpoint;
  /// The job and its options in words, if each rank was told them separately. They must agree.
  std::string description;
};

}  // namespace rankfold
