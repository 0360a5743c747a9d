#pragma once

// Reductions that give every thread of a block the result. The whole block must make each call.

#include "core/gpu/cuda_warp.cuh"

namespace rankfold {

/// 0 must change no result.
template <class T, class OfWarp>
__device__ T block_reduce(T own, const OfWarp& of_warp) {
  __shared__ T of_warps[warp_size];
  own = of_warp(own);
  if (blockDim.x == warp_size) return own;
  __syncthreads();
  if (lane_number() == 0) of_warps[warp_number()] = own;
  __syncthreads();
  return of_warp(lane_number() < warp_count() ? of_warps[lane_number()] : 0);
}

__device__ inline unsigned block_sum(unsigned own) {
  return block_reduce(own, [](unsigned value) { return warp_sum(value); });
}
/// Its order of additions depends on the block's size.
__device__ inline double block_total(double own) {
  return block_reduce(own, [](double value) { return warp_sum(value); });
}
__device__ inline unsigned block_max(unsigned own) {
  return block_reduce(own, [](unsigned value) { return warp_max(value); });
}
__device__ inline unsigned block_min(unsigned own) { return ~block_max(~own); }

/// Orders as the number does.
__device__ inline unsigned unsigned_key(float number) { return reordered(bits_as<int>(number)) ^ 1U << 31; }
__device__ inline float from_unsigned_key(unsigned key) {
  return bits_as<float>(reordered(static_cast<int>(key ^ 1U << 31)));
}

}  // namespace rankfold
