// Settles each probe's best row. Few pairs are left, most often one, so a thread takes a probe.

#include "core/gpu/cuda_launch.cuh"
#include "kernels/search/cuda/steps.hpp"

namespace rankfold::search {
namespace {

constexpr int block_threads = 128;

// With `plain`, both sides are float32, and their length is a multiple of 4.
template <bool l2, bool plain>
__device__ double key_of_pair(Measure measure, const Stored& probes, Index probe, const Stored& gallery, Index row) {
  double sum = 0, row_squares = 0, probe_squares = 0;
  const auto add = [&](double of_row, double of_probe) {
    sum = add_term<l2>(sum, of_row, of_probe);
    if (l2) return;
    row_squares = add_product(row_squares, of_row, of_row);
    probe_squares = add_product(probe_squares, of_probe, of_probe);
  };
  if constexpr (plain) {
    const int fours = static_cast<int>(gallery.dims / 4);
    const float4* left = static_cast<const float4*>(gallery.values) + row * fours;
    const float4* right = static_cast<const float4*>(probes.values) + probe * fours;
#pragma unroll 4
    for (int i = 0; i < fours; ++i) {
      const float4 a = __ldg(left + i), b = __ldg(right + i);
      add(a.x, b.x);
      add(a.y, b.y);
      add(a.z, b.z);
      add(a.w, b.w);
    }
  } else {
    for (Index dim = 0; dim < gallery.dims; ++dim) add(gallery.at(row, dim), probes.at(probe, dim));
  }
  return key_of<l2>(measure, sum, row_squares, probe_squares);
}

template <bool l2, bool plain>
__global__ void __launch_bounds__(block_threads)
    assign_kernel(Filtering filtering, Stored probes, Stored gallery, int* failed, Report* report) {
  const Index probe = Index{blockIdx.x} * block_threads + threadIdx.x;
  if (probe >= probes.count) return;
  const topk::Survivors& survivors = filtering.survivors;
  const float pruning_threshold = survivors.pruning_thresholds[probe];
  const Index first = probe * survivors.capacity;
  int left = survivors.counts[probe];
  bool has_failed = left > survivors.capacity;
  topk::Match best = filtering.lists[probe];
  while (!has_failed) {
    // The lanes find their next pairs first, so that they compute them together.
    while (left > 0 && survivors.uppers[first + left - 1] < pruning_threshold) --left;
    if (left == 0) break;
    const int row = survivors.rows[first + --left];
    const topk::Match match{key_of_pair<l2, plain>(filtering.frame.measure, probes, probe, gallery, row),
                            filtering.first_row + row};
    has_failed = match.score == overflowed;
    if (filtering.selection.admits(probe, match, best)) best = match;
  }
  if (has_failed) failed[atomicAdd(&report->failures, 1)] = static_cast<int>(probe);
  if (!has_failed) filtering.lists.set(probe, best);
}

}  // namespace

void assign(const Gpu& gpu, const Filtering& filtering, const Stored& probes, const Stored& gallery, int* failed,
            Report* report) {
  const bool plain = probes.dtype == DType::float32 && gallery.dtype == DType::float32 && gallery.dims % 4 == 0;
  const auto kernel = is_l2(filtering.frame.measure) ? (plain ? assign_kernel<true, true> : assign_kernel<true, false>)
                      : plain                        ? assign_kernel<false, true>
                                                     : assign_kernel<false, false>;
  launch(gpu, "assigning rows", kernel, {ceil_div(probes.count, block_threads), block_threads}, filtering, probes,
         gallery, failed, report);
}

}  // namespace rankfold::search
