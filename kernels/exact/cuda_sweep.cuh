#pragma once

// A kernel that reads each value of an array once, in any order, as fast as device memory gives them.

#include "core/gpu/cuda_launch.cuh"
#include "kernels/exact/cuda_operand.hpp"

namespace rankfold::exact {

inline constexpr int sweep_threads = 1024;
/// Packets that a thread has in flight.
inline constexpr int loads_in_flight = 2;
inline constexpr Index sweep_step_bytes = sweep_threads * loads_in_flight * packet_bytes;

/// Shares `size` values out over the grid, and calls `on_pack` for whole packets and `on_value` for the rest.
template <class T, class OnPack, class OnValue>
__device__ void sweep(const T* values, Index size, OnPack on_pack, OnValue on_value) {
  const auto* words = reinterpret_cast<const uint4*>(values);
  const Index packs = size / Packet<T>::size;
  const Index stride = Index{gridDim.x} * sweep_threads;
  Index i = Index{blockIdx.x} * sweep_threads + threadIdx.x;
  if (const Index rest = packs * Packet<T>::size + i; rest < size) on_value(values[rest]);
  for (; i + (loads_in_flight - 1) * stride < packs; i += loads_in_flight * stride) {
    uint4 loaded[loads_in_flight];
#pragma unroll
    for (int k = 0; k < loads_in_flight; ++k) loaded[k] = __ldcs(words + i + k * stride);
#pragma unroll
    for (int k = 0; k < loads_in_flight; ++k) on_pack(loaded[k]);
  }
#pragma unroll 1
  for (; i < packs; i += stride) on_pack(__ldcs(words + i));
}

template <class T, class OnValue>
__device__ void sweep(const T* values, Index size, OnValue on_value) {
  const auto on_pack = [&](uint4 words) {
    const auto pack = bits_as<Packet<T>>(words);
#pragma unroll
    for (int k = 0; k < Packet<T>::size; ++k) on_value(pack.values[k]);
  };
  sweep(values, size, on_pack, on_value);
}

/// No block gets 2^32 values: the GPU would need over 4 GiB of memory for each multiprocessor to hold them.
template <class... Parameters, class... Values>
void launch_sweep(const Gpu& gpu, const char* doing, void (*kernel)(Parameters...), Index input_bytes,
                  Index shared_bytes, Values... values) {
  const Index wanted = ceil_div(input_bytes, sweep_step_bytes);
  const Index blocks = std::min<Index>(wanted, resident_blocks(gpu, kernel, sweep_threads, shared_bytes));
  launch(gpu, doing, kernel, {blocks, sweep_threads, shared_bytes}, values...);
}

}  // namespace rankfold::exact
