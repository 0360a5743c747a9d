#pragma once

// Medians and energies of bands, by a warp or a block.

#include "kernels/denoise/cuda_shared.cuh"
#include "kernels/denoise/thresholds/cutoffs.hpp"

namespace rankfold::denoise {

static_assert(sum_lanes == warp_size);

/// By a warp.
__device__ __forceinline__ double sum_of_leaves(const double* leaf_sums, Index leaves) {
  double sum = 0;
#pragma unroll 16
  for (Index leaf = lane_number(); leaf < leaves; leaf += warp_size) sum += leaf_sums[leaf];
  return warp_sum(sum);
}

/// By a warp, for a band of no more leaves than it has lanes.
template <class Real>
__device__ __forceinline__ double band_energy(const Real* band, int length, Real unit) {
  double own_leaf = 0;
  for (int begin = 0; begin < length; begin += leaf_length) {
    Real sum = 0;
    const int end = min(length, begin + leaf_length);
#pragma unroll 4
    for (int i = begin + lane_number(); i < end; i += warp_size) sum = add_square(sum, band[i], unit);
    sum = warp_sum(sum);
    if (length <= leaf_length) return sum;
    if (lane_number() == begin / leaf_length) own_leaf = sum;
  }
  return warp_sum(own_leaf);
}

/// The state of a search for a median: it has `rank` smaller sizes among those in `range`.
template <class Real>
struct MedianSearch {
  KeyRange<Real> range;
  /// How many sizes there are in all; 0 until they have been counted.
  unsigned count = 0;
  unsigned rank = 0;

  /// By a warp: narrows the range to the median's bin, given the counts of the keys in its 2^BinBits bins.
  template <int BinBits>
  __device__ __forceinline__ void narrow(const unsigned* counts) {
    constexpr int bins_per_lane = (1 << BinBits) / warp_size;
    unsigned own = 0;
#pragma unroll
    for (int i = 0; i < bins_per_lane; i += 4) {
      const uint4 four = *reinterpret_cast<const uint4*>(counts + lane_number() * bins_per_lane + i);
      own += four.x + four.y + four.z + four.w;
    }
    if (count == 0) {
      count = warp_sum(own);
      rank = count / 2;
      if (count == 0) return;
    }
    const int first_bin = step_into_lane(own) * bins_per_lane;
    const int bin = first_bin + step_into_lane(lane_number() < bins_per_lane ? counts[first_bin + lane_number()] : 0);
    range = range.bin(bin, BinBits);
  }

 private:
  /// Finds the lane among whose `own` sizes the median is, and makes the rank count from there.
  __device__ __forceinline__ int step_into_lane(unsigned own) {
    const unsigned through = sum_through(own);
    const int lane = __popc(__ballot_sync(whole_warp, through <= rank));
    rank -= from_lane(through - own, lane);
    return lane;
  }
};

/// A warp, or a whole block, that finds medians together.
template <class Real>
struct MedianTeam {
  static constexpr int bin_bits = 8;

  struct alignas(16) Memory {
    unsigned counts[(1 << bin_bits) + 1];
    Key<Real> greatest;
    /// Complemented, so that it too is a maximum.
    Key<Real> least;
  };

  Memory& memory;
  int member;
  int size;

  /// The noise in some values. A search that is under way says in `before` the greatest key that it has left behind.
  template <class Count>
  __device__ __forceinline__ double sigma(const Real* values, Count length, MedianSearch<Real> search,
                                          Key<Real> before = 0) const {
    // Once the median is the first in its bin, it and the size before it are the nearest on each side of the bin's
    // edge.
    do {
      count_keys(values, length, search.range);
      search.template narrow<bin_bits>(memory.counts);
      sync();
    } while (search.rank > 0 && search.range.bits > 0);
    const Key<Real> edge = search.range.first;
    const Middle<Real> middle = search.rank > 0 ? Middle<Real>{edge, edge} : around(values, length, edge);
    return Middle<Real>{max(middle.before, before), middle.at}.sigma(search.count);
  }

 private:
  __device__ __forceinline__ void sync() const { size == warp_size ? __syncwarp() : __syncthreads(); }

  /// A warp loads a whole batch of keys before it uses any.
  template <class Count, class Use>
  __device__ __forceinline__ void for_each_key(const Real* values, Count length, Use use) const {
    constexpr int batch = 8;
    const Count batched = length & -(batch * warp_size);
#pragma unroll 1
    for (Count first = (member - lane_number()) * batch + lane_number(); first < batched; first += batch * size) {
      Key<Real> keys[batch];
#pragma unroll
      for (int i = 0; i < batch; ++i) keys[i] = magnitude_key((values + first)[i * warp_size]);
#pragma unroll
      for (const Key<Real> key : keys) use(key);
    }
#pragma unroll 1
    for (Count i = batched + member; i < length; i += size) use(magnitude_key(values[i]));
  }

  template <class Count>
  __device__ __forceinline__ void count_keys(const Real* values, Count length, KeyRange<Real> range) const {
#pragma unroll 1
    for (int i = 4 * member; i < 1 << bin_bits; i += 4 * size) *reinterpret_cast<uint4*>(memory.counts + i) = {};
    sync();
    if (member == 0) memory.greatest = memory.least = 0;
    for_each_key(values, length, [&](Key<Real> key) { atomicAdd(&memory.counts[range.bin_of(key, bin_bits)], 1U); });
    sync();
  }

  template <class Count>
  __device__ __forceinline__ Middle<Real> around(const Real* values, Count length, Key<Real> edge) const {
    Key<Real> least = ~Key<Real>{0};
    Key<Real> greatest = 0;
    for_each_key(values, length, [&](Key<Real> key) {
      least = min(least, key - edge);
      greatest = max(greatest, key - edge);
    });
    least = ~warp_max(~least);
    greatest = warp_max(greatest);
    if (size == warp_size) return Middle<Real>::around(edge, least, greatest);
    if (lane_number() == 0) {
      atomicMax(&memory.least, ~least);
      atomicMax(&memory.greatest, greatest);
    }
    sync();
    return Middle<Real>::around(edge, ~memory.least, memory.greatest);
  }
};

}  // namespace rankfold::denoise
