#pragma once

// Long rows take about ten kernels, most of them brief. From sm_90 on, each can be launched while the one before it is
// still running, which hides the gaps between them.

#include "core/gpu/cuda_launch.cuh"

namespace rankfold::denoise {

template <class... Parameters, class... Arguments>
void launch_in_chain(const Gpu& gpu, void (*kernel)(Parameters...), Index blocks, Index threads, Index shared_bytes,
                     const Arguments&... arguments) {
  const Grid grid{.blocks = blocks, .block_threads = threads, .shared_bytes = shared_bytes, .starts_early = true};
  launch(gpu, "denoising long rows", kernel, grid, arguments...);
}

}  // namespace rankfold::denoise
