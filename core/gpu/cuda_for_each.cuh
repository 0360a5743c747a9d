#pragma once

// for_each.hpp on a GPU, with a thread for each step.

#include "core/gpu/cuda_launch.cuh"

namespace rankfold {

inline constexpr int long_step_threads = 128;

template <class Step>
__global__ void take_steps_in_rows(Index length, Index count, const __grid_constant__ Step step) {
  const Index i = Index{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < count) step(i / length, i % length);
}

template <class Step>
__global__ void __launch_bounds__(long_step_threads) take_long_steps(Index count, Step step) {
  const Index i = Index{blockIdx.x} * long_step_threads + threadIdx.x;
  if (i < count) step(i);
}

template <class Step>
void for_each(const Gpu& gpu, Index rows, Index length, const Step& step, Index weight = 1) {
  const Index threads = weight > 1 ? 64 : 256;
  launch(gpu, "taking a step", take_steps_in_rows<Step>, {ceil_div(rows * length, threads), threads}, length,
         rows * length, step);
}

template <class Step>
void for_each(const Gpu& gpu, Index count, const Step& step) {
  launch(gpu, "taking a step", take_long_steps<Step>, {ceil_div(count, long_step_threads), long_step_threads}, count,
         step);
}

}  // namespace rankfold
