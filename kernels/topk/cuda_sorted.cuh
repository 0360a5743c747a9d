#pragma once

// What a thread block does with sorted matches, for lists of any length.

#include <cub/block/block_merge_sort.cuh>
#include <cub/block/block_scan.cuh>

#include "core/gpu/cuda_block.cuh"
#include "kernels/topk/cuda_lists.hpp"

namespace rankfold::topk::sorted {

inline constexpr int block_threads = 256;
/// Matches that a thread sorts. An odd number keeps the threads' runs in different banks.
inline constexpr int per_thread = 5;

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

/// A bucket sort, which moves a match twice where a merge sort would in every round. It leaves them as they are,
/// and returns false, if the scores crowd into a few buckets.
template <int threads, class Entry>
__device__ bool sort_in_buckets(Entry* matches, int count) {
  constexpr int buckets = threads * per_thread, most_in_bucket = 40;
  using Scan = cub::BlockScan<int, threads, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ typename Scan::TempStorage scan;
  __shared__ int starts[buckets + 1];
  Entry own[per_thread];
  int places[per_thread];
  const auto for_each_own = [&](const auto& take) {
#pragma unroll
    for (int i = 0; i < per_thread; ++i) {
      if (i * threads + threadIdx.x >= count) break;
      take(own[i], places[i], i * threads + threadIdx.x);
    }
  };
  unsigned low = ~0U, high = 0;
  for_each_own([&](Entry& match, int&, int place) {
    match = matches[place];
    low = min(low, unsigned_key(static_cast<float>(match.score)));
    high = max(high, unsigned_key(static_cast<float>(match.score)));
  });
  for (int i = threadIdx.x; i < buckets; i += threads) starts[i] = 0;
  const float greatest = from_unsigned_key(block_max(high));
  const float density = buckets / (greatest - from_unsigned_key(block_min(low)));
  if (!(density > 0 && density < INFINITY)) return false;
  const auto bucket_of = [&](const Entry& match) {
    return min(static_cast<int>((greatest - static_cast<float>(match.score)) * density), buckets - 1);
  };
  bool is_crowded = false;
  for_each_own([&](const Entry& match, int& place, int) {
    place = atomicAdd(starts + bucket_of(match), 1);
    is_crowded |= place >= most_in_bucket;
  });
  if (__syncthreads_or(is_crowded)) return false;
  auto& own_starts = reinterpret_cast<int(&)[per_thread]>(starts[threadIdx.x * per_thread]);
  Scan(scan).ExclusiveSum(own_starts, own_starts);
  if (threadIdx.x == 0) starts[buckets] = count;
  __syncthreads();
  for_each_own([&](const Entry& match, int place, int) { matches[starts[bucket_of(match)] + place] = match; });
  __syncthreads();
  for_each_own([&](const Entry& match, int& place, int) {
    place = starts[bucket_of(match)];
    for (int other = place, end = starts[bucket_of(match) + 1]; other < end; ++other)
      place += ranks_before(matches[other], match);
  });
  __syncthreads();
  for_each_own([&](const Entry& match, int place, int) { matches[place] = match; });
  __syncthreads();
  return true;
}

/// Of up to `per_thread` matches for each thread, which all can see. There must be room for one more than that.
template <int threads = block_threads, class Entry>
__device__ void sort_matches(Entry* matches, int count) {
  if (count <= warp_size) {
    const Entry own = matches[min(static_cast<int>(threadIdx.x), count - 1)];
    int place = 0;
    for (int other = 0; other < count; ++other) place += ranks_before(matches[other], own);
    __syncthreads();
    if (threadIdx.x < count) matches[place] = own;
  } else if (!sort_in_buckets<threads>(matches, count)) {
    using Sort = cub::BlockMergeSort<Entry, threads, per_thread>;
    static_assert(sizeof(typename Sort::TempStorage) <= (threads * per_thread + 1) * sizeof(Entry));
    const int first = threadIdx.x * per_thread;
    Entry own[per_thread];
#pragma unroll
    for (int i = 0; i < per_thread; ++i) own[i] = first + i < count ? matches[first + i] : Entry{-INFINITY, -1};
    __syncthreads();
    Sort(*reinterpret_cast<typename Sort::TempStorage*>(matches)).Sort(own, [](const Entry& a, const Entry& b) {
      return ranks_before(a, b);
    });
    __syncthreads();
#pragma unroll
    for (int i = 0; i < per_thread; ++i) matches[first + i] = own[i];
  }
  __syncthreads();
}

/// Merges `fresh` with the list's first `length` entries, and writes the result `shift` places further back. Returns
/// how many entries rank before all of `fresh`: those stay where they are.
///
/// Every match moves to its own rank plus its rank in the other sequence. The list's entries only move back, so taking
/// them from the back overwrites none that is still to be read.
template <int threads = block_threads, class Sorted>
__device__ Index merge_matches(Lists list, Index length, const Sorted& fresh, int count, Index shift) {
  const Index top = list.top;
  Index targets[per_thread];
#pragma unroll
  for (int i = 0; i < per_thread; ++i) {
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
  for (int i = 0; i < per_thread; ++i) {
    if (targets[i] < top) list.set(targets[i], fresh[i * threads + threadIdx.x]);
  }
  return unmoved;
}

}  // namespace rankfold::topk::sorted
