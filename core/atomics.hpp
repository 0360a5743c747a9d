#pragma once

// For host and device.

#include <atomic>

#include "core/index.hpp"

namespace rankfold {

/// Returns what `*counter` was before. Any thread of the device may call it.
RANKFOLD_HD Index fetch_add(Index* counter, Index amount) {
#ifdef __CUDA_ARCH__
  return atomicAdd(reinterpret_cast<unsigned long long*>(counter), amount);
#else
  return std::atomic_ref(*counter).fetch_add(amount, std::memory_order_relaxed);
#endif
}

RANKFOLD_HD void lower_to(Index* least, Index value) {
#ifdef __CUDA_ARCH__
  if (value < *static_cast<volatile Index*>(least)) atomicMin(reinterpret_cast<long long*>(least), value);
#else
  const std::atomic_ref shared(*least);
  for (Index seen = shared.load(std::memory_order_relaxed);
       value < seen && !shared.compare_exchange_weak(seen, value);) {
  }
#endif
}

RANKFOLD_HD void raise_to(Index* greatest, Index value) {
#ifdef __CUDA_ARCH__
  if (value > *static_cast<volatile Index*>(greatest)) atomicMax(reinterpret_cast<long long*>(greatest), value);
#else
  const std::atomic_ref shared(*greatest);
  for (Index seen = shared.load(std::memory_order_relaxed);
       value > seen && !shared.compare_exchange_weak(seen, value);) {
  }
#endif
}

}  // namespace rankfold
