#pragma once

// Steps on chunks, and across the lanes of a warp, that several score kernels share.

#include "core/cuda_warp.cuh"
#include "kernels/score/layout.hpp"

namespace rankfold::score {

__device__ __forceinline__ int4 load_chunk(const std::int8_t* values, Index chunk) {
  return __ldg(reinterpret_cast<const int4*>(values) + chunk);
}

/// `sum` plus the dot product of two chunks.
__device__ __forceinline__ int dot_chunks(int4 a, int4 b, int sum) {
  return __dp4a(a.w, b.w, __dp4a(a.z, b.z, __dp4a(a.y, b.y, __dp4a(a.x, b.x, sum))));
}

/// `total` plus the values of this lane and the earlier ones in its group of lanes. Adds all of them to `total`.
template <int lanes, class T>
__device__ __forceinline__ T sum_through(T value, T& total) {
#pragma unroll
  for (int distance = 1; distance < lanes; distance *= 2) {
    const T earlier = __shfl_up_sync(whole_warp, value, distance, lanes);
    if (threadIdx.x % lanes >= distance) value += earlier;
  }
  value += total;
  total = __shfl_sync(whole_warp, value, lanes - 1, lanes);
  return value;
}

/// The same without this lane's own value.
template <int lanes>
__device__ __forceinline__ int sum_before(int value, int& total) {
  return sum_through<lanes>(value, total) - value;
}

/// The sum of the warp's values, in every lane.
__device__ __forceinline__ double warp_sum(double value) {
  double total = 0;
  sum_through<warp_size>(value, total);
  return total;
}

}  // namespace rankfold::score
