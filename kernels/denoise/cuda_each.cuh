#pragma once

// For steps that are simple enough to be written once, as a function of a row and a place in it.

#include "core/cuda_launch.cuh"

namespace rankfold::denoise {

template <class Step>
__global__ void take_steps(Index length, Index count, const __grid_constant__ Step step) {
  const Index i = Index{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < count) step(i / length, i % length);
}

/// Calls `step(row, place)` for each. A step handles about `weight` samples.
template <class Step>
void for_each(const Gpu& gpu, Index rows, Index length, const Step& step, Index weight = 1) {
  const Index threads = weight > 1 ? 64 : 256;
  launch(gpu, "denoising", take_steps<Step>, {ceil_div(rows * length, threads), threads}, length, rows * length, step);
}

}  // namespace rankfold::denoise
