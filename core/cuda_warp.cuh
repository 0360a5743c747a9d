#pragma once

// Where a thread stands in its block's warps.

namespace rankfold {

inline constexpr int warp_size = 32;
inline constexpr unsigned whole_warp = 0xffffffff;

__device__ __forceinline__ int lane_number() { return static_cast<int>(threadIdx.x % warp_size); }
__device__ __forceinline__ int warp_number() { return static_cast<int>(threadIdx.x / warp_size); }
__device__ __forceinline__ int warp_count() { return static_cast<int>(blockDim.x / warp_size); }

}  // namespace rankfold
