// Collects the pairs of many probes that have a few survivors each, where a warp for each probe would mostly be idle.

#include "core/gpu/cuda_launch.cuh"
#include "kernels/search/cuda/pair_keys.cuh"

namespace rankfold::search {
namespace {

template <bool l2, class OfProbes, class OfRows>
__global__ void __launch_bounds__(pair_block_threads, sizeof(typename OfRows::Held) > 4 ? 3 : 4)
    short_lines_kernel(const __grid_constant__ ShortLinesTask task, int block_probes) {
  const Filtering& filtering = task.filtering;
  const topk::Survivors& survivors = filtering.survivors;
  const int probe = blockIdx.x * block_probes + threadIdx.x;
  const bool is_real = threadIdx.x < block_probes && probe < filtering.open.count;
  const int count = is_real ? survivors.counts[probe] : 0;
  bool has_failed = count > survivors.capacity;
  int* rows = survivors.rows + probe * survivors.capacity;
  double* keys = filtering.keys + probe * survivors.capacity;
  int admitted = 0;
  const int total = compute_lined_up<l2, OfProbes, OfRows>(
      filtering.frame.measure, task.probes, probe, task.gallery, has_failed ? 0 : count,
      [&](int i) { return static_cast<int>(filtering.order[rows[i]]); },
      [&](int row, double key) {
        if (!filtering.selection.admits(probe, {key, filtering.first_row + row})) return;
        has_failed |= key == overflowed;
        rows[admitted] = row;
        keys[admitted++] = key;
      });
  if (threadIdx.x == 0) atomicAdd(&task.report->survivors, total);
  if (has_failed) {
    task.failed[atomicAdd(&task.report->failures, 1)] = probe;
    admitted = 0;
  }
  int of_warp = 0;
  const int before = sum_before(admitted, of_warp);
  const Index first = from_lane(lane_number() == 0 && of_warp > 0 ? task.pairs.take_slots(of_warp) : 0, 0) + before;
  if (admitted > 0) task.pairs.count(probe, admitted);
  for (int i = 0; i < admitted; ++i)
    task.pairs.put(first + i, probe, filtering.first_row + rows[i], turned(filtering.frame.measure, keys[i]));
}

}  // namespace

void collect_short_lines(const Gpu& gpu, const ShortLinesTask& task) {
  // A block takes fewer probes than it has threads, if that fills the GPU.
  const Index probes = task.filtering.open.count;
  const auto block_probes =
      static_cast<int>(std::clamp<Index>(probes / (8 * gpu.info().multiprocessors), warp_size, pair_block_threads));
  with_readers(task.filtering.frame.measure, task.probes, task.gallery,
               [&]<bool l2, class OfProbes, class OfRows>(std::bool_constant<l2>, OfProbes, OfRows) {
                 launch(gpu, "computing pairs", short_lines_kernel<l2, OfProbes, OfRows>,
                        {ceil_div(probes, block_probes), pair_block_threads}, task, block_probes);
               });
}

}  // namespace rankfold::search
