#pragma once

// For code that calls CUDA itself.

#include <cuda_runtime_api.h>

#include "core/device.hpp"

namespace rankfold {

/// Turns a CUDA failure into a RunError that says what was being done.
void check_cuda(cudaError_t result, const char* doing);

/// Call after each kernel launch.
inline void check_launch(const char* kernel) { check_cuda(cudaGetLastError(), kernel); }

/// Lets `kernel` be launched with `shared_bytes` of dynamic shared memory.
void allow_shared_bytes(const void* kernel, Index shared_bytes);

template <class... Parameters>
void allow_shared_bytes(void (*kernel)(Parameters...), Index shared_bytes) {
  allow_shared_bytes(reinterpret_cast<const void*>(kernel), shared_bytes);
}

/// Allows the shared memory, and returns how many of the kernel's blocks the whole GPU holds at once: the grid of a
/// kernel that loops over its work.
int resident_blocks(const Gpu& gpu, const void* kernel, int block_threads, Index shared_bytes);

template <class... Parameters>
int resident_blocks(const Gpu& gpu, void (*kernel)(Parameters...), int block_threads, Index shared_bytes = 0) {
  return resident_blocks(gpu, reinterpret_cast<const void*>(kernel), block_threads, shared_bytes);
}

}  // namespace rankfold
