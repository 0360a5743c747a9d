#pragma once

// Long rows take about ten kernels, most of them brief. From sm_90 on, each can be launched while the one before it is
// still running, which hides the gaps between them.

#include "core/cuda.hpp"

namespace rankfold::denoise {

/// Every thread of a kernel that is given to `launch_in_chain` must call this before it touches device memory.
__device__ __forceinline__ void follow_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
  cudaTriggerProgrammaticLaunchCompletion();
#endif
}

template <class... Parameters, class... Arguments>
void launch_in_chain(const Gpu& gpu, void (*kernel)(Parameters...), Index blocks, Index threads, Index shared_bytes,
                     const Arguments&... arguments) {
  constexpr const char* doing = "denoising long rows";
  cudaFuncAttributes built{};
  check_cuda(cudaFuncGetAttributes(&built, kernel), doing);
  cudaLaunchAttribute early{.id = cudaLaunchAttributeProgrammaticStreamSerialization};
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{.gridDim = static_cast<unsigned>(blocks),
                                  .blockDim = static_cast<unsigned>(threads),
                                  .dynamicSmemBytes = static_cast<std::size_t>(shared_bytes),
                                  .stream = gpu.stream(),
                                  .attrs = &early,
                                  .numAttrs = built.ptxVersion >= 90 ? 1U : 0U};
  check_cuda(cudaLaunchKernelEx(&config, kernel, arguments...), doing);
}

}  // namespace rankfold::denoise
