#pragma once

// What a thread block does with sorted matches, for lists of any length.

#include "kernels/topk/cuda_lists.hpp"

namespace rankfold::topk::sorted {

inline constexpr int block_threads = 256;
inline constexpr int per_thread = 4;
/// What a block reads between two of its barriers.
inline constexpr int round_scores = block_threads * per_thread;
/// Matches that a block holds in shared memory.
inline constexpr int buffer_capacity = 2 * round_scores;

/// How many of the sorted matches rank before `match`.
template <class Sorted>
__device__ Index count_before(const Sorted& sorted, Index count, Match match) {
  Index low = 0;
  while (low < count) {
    const Index middle = (low + count) / 2;
    if (ranks_before(sorted[middle], match)) {
      low = middle + 1;
    } else {
      count = middle;
    }
  }
  return low;
}

/// A bitonic sort, padded to a power of two with empty places.
template <int threads = block_threads>
__device__ void sort_matches(Match* matches, int count) {
  const int size = 1 << (32 - __clz(count - 1));
  for (int i = count + threadIdx.x; i < size; i += threads) matches[i] = empty_place();
  __syncthreads();
  for (int run = 2; run <= size; run *= 2) {
    for (int distance = run / 2; distance > 0; distance /= 2) {
      for (int pair = threadIdx.x; pair < size / 2; pair += threads) {
        const int low = 2 * pair - (pair & (distance - 1));
        const Match first = matches[low];
        const Match second = matches[low + distance];
        if (ranks_before(second, first) == ((low & run) == 0)) {
          matches[low] = second;
          matches[low + distance] = first;
        }
      }
      __syncthreads();
    }
  }
}

/// Merges `fresh` with the list's first `length` entries, and writes the result `shift` places further back. Returns
/// how many entries rank before all of `fresh`: those stay where they are.
///
/// Every match moves to its own rank plus its rank in the other sequence. The list's entries only move back, so taking
/// them from the back overwrites none that is still to be read.
template <int threads = block_threads>
__device__ Index merge_matches(Lists list, Index length, const Match* fresh, int count, Index shift) {
  const Index top = list.top;
  Index targets[2 * per_thread];
#pragma unroll
  for (int i = 0; i < 2 * per_thread; ++i) {
    const int own = i * threads + threadIdx.x;
    targets[i] = own < count ? shift + own + count_before(list, length, fresh[own]) : top;
  }
  const Index unmoved = count_before(list, length, fresh[0]);
  for (Index end = length; end > unmoved; end -= threads * per_thread) {
    Match moving[per_thread];
#pragma unroll
    for (int i = 0; i < per_thread; ++i) {
      const Index place = end - 1 - i * threads - threadIdx.x;
      moving[i] = place >= unmoved ? list[place] : empty_place();
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < per_thread; ++i) {
      if (moving[i].index < 0) continue;
      const Index target = shift + end - 1 - i * threads - threadIdx.x + count_before(fresh, count, moving[i]);
      if (target < top) list.set(target, moving[i]);
    }
  }
#pragma unroll
  for (int i = 0; i < 2 * per_thread; ++i) {
    if (targets[i] < top) list.set(targets[i], fresh[i * threads + threadIdx.x]);
  }
  return unmoved;
}

}  // namespace rankfold::topk::sorted
