#pragma once

// What all that outlives its job has in common: it stays on the device that built it.

#include "core/error.hpp"
#include "io/source.hpp"

namespace rankfold::algorithms {

inline std::optional<int> ordinal_of(const Device& device) {
  return device.is_gpu() ? std::optional(static_cast<const Gpu&>(device).info().ordinal) : std::nullopt;
}

/// Throws if the job that opened something kept on `gpu` as this source has another.
inline void require_same_gpu(const char* what, std::optional<int> gpu, const io::Source& opened) {
  if (!gpu || opened.memory()->gpu->info().ordinal == *gpu) return;
  throw InputError("the {} is on GPU {}, and this job on GPU {}; build one there", what, *gpu,
                   opened.memory()->gpu->info().ordinal);
}

}  // namespace rankfold::algorithms
