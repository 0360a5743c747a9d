// Keeps the pruning thresholds between the prefilter's rounds. A warp takes a probe.
//
// A pruning threshold rises on estimates, so that few pairs need be computed. That is a guess, which `confirm` proves
// afterwards from the exact keys; a probe for which it cannot is searched again without one.

#include "core/gpu/cuda_launch.cuh"
#include "core/gpu/cuda_warp.cuh"
#include "kernels/search/cuda/steps.hpp"

namespace rankfold::search {
namespace {

constexpr int block_warps = 4;
constexpr int block_threads = block_warps * warp_size;
constexpr const char* doing = "prefiltering pairs";

// The pruning threshold that the probe's list and the threshold justify.
__device__ float proven_pruning_threshold(const Filtering& filtering, Index probe) {
  const double last = filtering.lists.top > 0 ? filtering.lists.of(probe).last().score : -INFINITY;
  return filtering.frame.pruning_threshold_for(max(last, filtering.selection.min_score), filtering.probe_terms[probe]);
}

__global__ void __launch_bounds__(block_threads) open_kernel(Filtering filtering) {
  const Index which = Index{blockIdx.x} * block_threads + threadIdx.x;
  if (which >= filtering.open.count) return;
  const Index probe = filtering.open[which];
  filtering.survivors.pruning_thresholds[probe] = proven_pruning_threshold(filtering, probe);
  filtering.tightened[probe] = 0;
}

// The value of this rank, from 1 for the greatest, by bisecting the values' keys until just that many reach one.
__device__ float ranked(const float* values, int count, unsigned rank) {
  constexpr unsigned bias = 1U << 31;  // makes the keys unsigned
  const auto for_each_key = [&](const auto& take) {
#pragma unroll 4
    for (int i = lane_number(); i < count; i += warp_size) take(reordered(bits_as<int>(values[i])) ^ bias);
  };
  const auto least_from = [&](unsigned floor) {
    unsigned least = ~0U;
    for_each_key([&](unsigned own) { least = own >= floor ? min(least, own) : least; });
    return warp_min(least);
  };
  unsigned low = least_from(0), high = 0;
  for_each_key([&](unsigned own) { high = max(high, own); });
  high = warp_max(high);
  while (low < high) {
    const unsigned middle = high - (high - low) / 2;
    unsigned reaching = 0;
    for_each_key([&](unsigned own) { reaching += own >= middle; });
    reaching = warp_sum(reaching);
    if (reaching >= rank) low = middle;
    if (reaching <= rank) high = middle - 1;
  }
  return bits_as<float>(reordered(static_cast<int>(least_from(low) ^ bias)));
}

struct Line {
  int* rows;
  float* uppers;
  float* likely;

  __device__ Line(const Filtering& filtering, Index probe)
      : rows(filtering.survivors.rows + probe * filtering.survivors.capacity),
        uppers(filtering.survivors.uppers + probe * filtering.survivors.capacity),
        likely(filtering.likely + probe * filtering.survivors.capacity) {}

  // Returns how many of the survivors are left.
  __device__ int drop_below(float pruning_threshold, int count) const {
    int kept = 0;
    for (int start = 0; start < count; start += warp_size) {
      const int i = min(start + lane_number(), count - 1);
      const int row = rows[i];
      const float upper = uppers[i], estimate = likely[i];
      const bool stays = start + lane_number() < count && upper >= pruning_threshold;
      const unsigned staying = __ballot_sync(whole_warp, stays);
      __syncwarp();
      if (stays) {
        const int place = kept + __popc(staying & ((1U << lane_number()) - 1));
        rows[place] = row;
        uppers[place] = upper;
        likely[place] = estimate;
      }
      kept += __popc(staying);
    }
    return kept;
  }
};

__device__ void take_in(const Filtering& filtering, const Round& round, Index probe, Line line, int count) {
  // The bound allows for all roundings going one way. Independent ones add up to about 1 / sqrt(dims) of that, but
  // those of float16 follow the values, and so may lie in a few dimensions.
  const bool are_spread = round.precision == topk::Precision::int8;
  const float doubt = 1 + (are_spread ? min(1.0F, 6 * rsqrtf(static_cast<float>(filtering.frame.dims))) : 1);
  const float probe_doubt = doubt * filtering.probe_bounds.slacks[probe];
  for (int i = filtering.tightened[probe] + lane_number(); i < count; i += warp_size) {
    const topk::RowBound bound = round.bounds[line.rows[i]];
    const Index row = filtering.order[round.first + line.rows[i]];
    const float upper = line.uppers[i];
    const bool counts = !filtering.selection.passes_over(probe, filtering.first_row + row);
    const float likely = upper - probe_doubt * bound.slack - 0x1p-18F * (fabsf(bound.offset) + fabsf(upper));
    line.rows[i] = static_cast<int>(row);
    line.uppers[i] = counts ? upper : NAN;
    line.likely[i] = counts && isfinite(likely) ? likely : -INFINITY;
  }
  __syncwarp();
}

__global__ void __launch_bounds__(block_threads) tighten_kernel(Filtering filtering, Round round, Report* report) {
  const Index which = Index{blockIdx.x} * block_warps + warp_number();
  if (which >= filtering.open.count) return;
  const Index probe = filtering.open[which];
  const Line line(filtering, probe);
  float pruning_threshold = filtering.survivors.pruning_thresholds[probe];
  int count = isnan(pruning_threshold) ? 0 : filtering.survivors.counts[probe];
  take_in(filtering, round, probe, line, count);
  if (round.rank > 0 && count >= round.rank)
    pruning_threshold = max(pruning_threshold, ranked(line.likely, count, round.rank));
  count = line.drop_below(pruning_threshold, count);
  if (lane_number() > 0) return;
  filtering.survivors.pruning_thresholds[probe] = pruning_threshold;
  filtering.survivors.counts[probe] = filtering.tightened[probe] = count;
  if (report)
    atomicAdd(isnan(pruning_threshold) ? &report->failures : &report->survivors, isnan(pruning_threshold) ? 1 : count);
}

// A pair below the pruning threshold is worse than any whose key justifies that pruning threshold. So a full list's
// worth of those proves it.
__global__ void __launch_bounds__(block_threads) confirm_kernel(Filtering filtering, int* failed, Report* report) {
  const Index which = Index{blockIdx.x} * block_warps + warp_number();
  if (which >= filtering.open.count) return;
  const Index probe = filtering.open[which];
  const float pruning_threshold = filtering.survivors.pruning_thresholds[probe];
  const int count = filtering.survivors.counts[probe];
  double* keys = filtering.keys + probe * filtering.survivors.capacity;
  const auto is_proof = [&](int i) {
    return filtering.frame.pruning_threshold_for(keys[i], filtering.probe_terms[probe]) >= pruning_threshold;
  };
  unsigned proofs = 0;
  for (int i = lane_number(); i < count; i += warp_size) {
    proofs += is_proof(i);
  }
  proofs = warp_sum(proofs);
  // The others cannot enter the list then, and need not be sorted.
  for (int i = lane_number(); filtering.lists.top > 0 && proofs >= filtering.lists.top && i < count; i += warp_size) {
    if (!is_proof(i)) keys[i] = -INFINITY;
  }
  __syncwarp();
  if (lane_number() > 0) return;
  atomicAdd(&report->survivors, count);
  if (!isnan(pruning_threshold) &&
      (pruning_threshold <= proven_pruning_threshold(filtering, probe) || proofs >= filtering.lists.top))
    return;
  filtering.survivors.counts[probe] = 0;
  failed[atomicAdd(&report->failures, 1)] = static_cast<int>(probe);
}

Grid warp_for_each(ProbeSet probes) { return {ceil_div(probes.count, block_warps), block_threads}; }

}  // namespace

void open_pruning_thresholds(const Gpu& gpu, const Filtering& filtering, Index padded_probes) {
  constexpr int bytes_of_nan = 0xff;
  gpu.set_bytes(filtering.survivors.pruning_thresholds, bytes_of_nan, padded_probes * Index{sizeof(float)});
  gpu.set_bytes(filtering.survivors.counts, 0, padded_probes * Index{sizeof(int)});
  launch(gpu, doing, open_kernel, {ceil_div(filtering.open.count, block_threads), block_threads}, filtering);
}

void tighten(const Gpu& gpu, const Filtering& filtering, const Round& round, Report* report) {
  launch(gpu, doing, tighten_kernel, warp_for_each(filtering.open), filtering, round, report);
}

void confirm(const Gpu& gpu, const Filtering& filtering, int* failed, Report* report) {
  launch(gpu, doing, confirm_kernel, warp_for_each(filtering.open), filtering, failed, report);
}

}  // namespace rankfold::search
