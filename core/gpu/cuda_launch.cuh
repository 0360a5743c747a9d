#pragma once

// How every kernel is launched. Any number of host threads may call these at once.

#include <algorithm>
#include <type_traits>

#include "core/gpu/cuda.hpp"

namespace rankfold {

struct Grid {
  Index blocks = 0;
  Index block_threads = 0;
  /// Dynamic shared memory for each block, up to the GPU's `shared_bytes_per_block` less the kernel's static.
  Index shared_bytes = 0;
  /// The second dimension, which `blockIdx.y` counts.
  Index block_rows = 1;
  /// Lets a kernel that was built for sm_90 or later start while the one before it is still running, which hides the
  /// gap between them. It must call `follow_previous_kernel`.
  bool starts_early = false;
};

namespace untyped {

void launch(const Gpu& gpu, const char* doing, const void* kernel, const Grid& grid, const void** arguments);
int resident_blocks(const Gpu& gpu, const void* kernel, int block_threads, Index shared_bytes);

}  // namespace untyped

/// Queues `kernel` on the GPU's stream, unless the grid is empty. A failure is a RunError that names `doing`.
template <class... Parameters>
void launch(const Gpu& gpu, const char* doing, void (*kernel)(Parameters...), const Grid& grid,
            const std::type_identity_t<Parameters>&... arguments) {
  const void* addresses[] = {&arguments..., nullptr};
  untyped::launch(gpu, doing, reinterpret_cast<const void*>(kernel), grid, addresses);
}

/// How many of the kernel's blocks the whole GPU holds at once: the grid of a kernel that loops over its work.
template <class... Parameters>
int resident_blocks(const Gpu& gpu, void (*kernel)(Parameters...), int block_threads, Index shared_bytes = 0) {
  return untyped::resident_blocks(gpu, reinterpret_cast<const void*>(kernel), block_threads, shared_bytes);
}

#ifdef __CUDACC__
/// For `__launch_bounds__`: `wanted` blocks, or as many as a multiprocessor of the architecture being compiled holds.
constexpr int blocks_that_fit(int block_threads, int wanted) {
#if __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000 || __CUDA_ARCH__ == 1030
  constexpr int resident_threads = 2048, most_blocks = 32;
#elif __CUDA_ARCH__ > 800
  constexpr int resident_threads = 1536, most_blocks = 16;
#else
  constexpr int resident_threads = 1024, most_blocks = 16;
#endif
  return std::min({wanted, resident_threads / block_threads, most_blocks});
}

/// Every thread of a kernel that `starts_early` must call this before it touches device memory.
__device__ __forceinline__ void follow_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
  cudaTriggerProgrammaticLaunchCompletion();
#endif
}
#endif

}  // namespace rankfold
