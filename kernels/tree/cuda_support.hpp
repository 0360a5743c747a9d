#pragma once

// What the kernels that build and walk trees share.

#include "core/gpu/cuda_launch.cuh"
#include "core/gpu/cuda_warp.cuh"
#include "core/math/floats.hpp"
#include "kernels/tree/geometry.hpp"

namespace rankfold::tree {

inline constexpr int block_threads = 128;

__device__ inline Place thread_number() { return blockIdx.x * block_threads + threadIdx.x; }

__device__ inline Index wide_thread_number() { return Index{blockIdx.x} * block_threads + threadIdx.x; }

__device__ inline void atomic_add(Index& total, Index amount) {
  if (amount != 0) atomicAdd(reinterpret_cast<unsigned long long*>(&total), amount);
}

/// Runs a kernel on at least `threads` threads.
template <class... Parameters, class... Arguments>
void launch_threads(const Gpu& gpu, const char* doing, void (*kernel)(Parameters...), Index threads,
                    Arguments... arguments) {
  launch(gpu, doing, kernel, {ceil_div(threads, block_threads), block_threads}, arguments...);
}

template <class Value>
Value fetch(const Gpu& gpu, const Value* on_device) {
  Value value;
  gpu.download(&value, on_device, sizeof value);
  return value;
}

}  // namespace rankfold::tree
