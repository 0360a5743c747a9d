#pragma once

// For code that calls CUDA itself.

#include <cuda_runtime_api.h>

#include "core/device.hpp"

namespace rankfold {

/// Turns a CUDA failure into a RunError that says what was being done.
void check_cuda(cudaError_t result, const char* doing);
/// For an allocation's result: false if the GPU was full, and a RunError for any other failure.
bool found_room(cudaError_t result);

}  // namespace rankfold
