#pragma once

namespace rankfold {

/// Asks for the line at this address in the L2 cache, and does not wait for it.
__device__ __forceinline__ void prefetch_line(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

}  // namespace rankfold
