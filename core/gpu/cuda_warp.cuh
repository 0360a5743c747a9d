#pragma once

// Where a thread stands in its block's warps, and what a warp's lanes do together. The whole warp must make each call.
//
// CUB's warp reductions leave the result in one lane, and add in another order than the CPU's kernels do.

#include <type_traits>

#include "core/math/floats.hpp"

namespace rankfold {

inline constexpr int warp_size = 32;
inline constexpr unsigned whole_warp = 0xffffffff;

__device__ __forceinline__ int lane_number() { return static_cast<int>(threadIdx.x % warp_size); }
__device__ __forceinline__ int warp_number() { return static_cast<int>(threadIdx.x / warp_size); }
__device__ __forceinline__ int warp_count() { return static_cast<int>(blockDim.x / warp_size); }

/// Applies one of CUDA's shuffles to a number, or to each word of a struct.
template <class T, class Shuffle>
__device__ __forceinline__ T shuffled(T value, Shuffle shuffle) {
  if constexpr (std::is_arithmetic_v<T>) {
    return shuffle(value);
  } else {
    struct Words {
      unsigned at[sizeof(T) / sizeof(unsigned)];
    };
    auto words = bits_as<Words>(value);
    for (unsigned& word : words.at) word = shuffle(word);
    return bits_as<T>(words);
  }
}

/// The value of another lane in this one's group of `lanes`, a power of two. `lane` wraps around within the group.
template <class T>
__device__ __forceinline__ T from_lane(T value, int lane, int lanes = warp_size) {
  return shuffled(value, [=](auto part) { return __shfl_sync(whole_warp, part, lane, lanes); });
}

/// The value of the lane whose number differs from this one's in the given bits.
template <class T>
__device__ __forceinline__ T from_partner(T value, int differing_bits) {
  return shuffled(value, [=](auto part) { return __shfl_xor_sync(whole_warp, part, differing_bits); });
}

/// Gives every lane the combination of all the values in its group of `lanes`: first of lanes 16 apart, then 8, and so
/// on. The bytes of floating-point results depend on that order.
template <int lanes = warp_size, class T, class Combine>
__device__ __forceinline__ T warp_reduce(T value, Combine combine) {
#pragma unroll
  for (int distance = lanes / 2; distance > 0; distance /= 2) value = combine(value, from_partner(value, distance));
  return value;
}

template <int lanes = warp_size, class T>
__device__ __forceinline__ T warp_sum(T value) {
  return warp_reduce<lanes>(value, [](T a, T b) { return a + b; });
}

template <class T>
__device__ __forceinline__ T warp_min(T value) {
  return warp_reduce(value, [](T a, T b) { return min(a, b); });
}

template <int lanes = warp_size, class T>
__device__ __forceinline__ T warp_max(T value) {
  return warp_reduce<lanes>(value, [](T a, T b) { return max(a, b); });
}

/// For a value that takes in another by its `include`.
template <class T>
__device__ __forceinline__ T warp_include(T value) {
  return warp_reduce(value, [](T a, const T& b) {
    a.include(b);
    return a;
  });
}

// From sm_80 on, one instruction reduces 32-bit integers.
#if __CUDA_ARCH__ >= 800
__device__ __forceinline__ unsigned warp_sum(unsigned value) { return __reduce_add_sync(whole_warp, value); }
__device__ __forceinline__ unsigned warp_max(unsigned value) { return __reduce_max_sync(whole_warp, value); }

__device__ __forceinline__ unsigned long long warp_max(unsigned long long value) {
  const unsigned high = warp_max(static_cast<unsigned>(value >> 32));
  const unsigned low = warp_max(value >> 32 == high ? static_cast<unsigned>(value) : 0U);
  return static_cast<unsigned long long>(high) << 32 | low;
}
#endif

/// The sum over this lane and the earlier ones in its group of `lanes`.
template <int lanes = warp_size, class T>
__device__ __forceinline__ T sum_through(T value) {
#pragma unroll
  for (int distance = 1; distance < lanes; distance *= 2) {
    const T earlier = __shfl_up_sync(whole_warp, value, distance, lanes);
    if (threadIdx.x % lanes >= distance) value += earlier;
  }
  return value;
}

/// The same on top of `total`, to which it then adds the whole group's values.
template <int lanes = warp_size, class T>
__device__ __forceinline__ T sum_through(T value, T& total) {
  value = sum_through<lanes>(value) + total;
  total = from_lane(value, lanes - 1, lanes);
  return value;
}

/// The same without this lane's own value.
template <int lanes = warp_size>
__device__ __forceinline__ int sum_before(int value, int& total) {
  return sum_through<lanes>(value, total) - value;
}

}  // namespace rankfold
