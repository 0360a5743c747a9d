// Collects the pairs of many probes that have a few survivors each, where a warp for each probe would mostly be idle.
// The survivors are lined up in one list, and each lane takes one.

#include "core/gpu/cuda_launch.cuh"
#include "kernels/search/cuda/pair_keys.cuh"

namespace rankfold::search {
namespace {

constexpr const char* doing = "computing pairs";

struct Pair {
  int probe, row;
};

/// They take the room of the keys.
__device__ Pair* lined_up(const Filtering& filtering) { return reinterpret_cast<Pair*>(filtering.keys); }

/// Returns this lane's first of the consecutive places that `take(count)` gives to the warp.
template <class Take>
__device__ Index take_for_lanes(int own, const Take& take) {
  int total = 0;
  const int before = sum_before(own, total);
  return from_lane(lane_number() == 0 && total > 0 ? static_cast<Index>(take(total)) : 0, 0) + before;
}

__global__ void __launch_bounds__(pair_block_threads) line_up_kernel(const __grid_constant__ ShortLinesTask task) {
  const Filtering& filtering = task.filtering;
  const topk::Survivors& survivors = filtering.survivors;
  const int probe = blockIdx.x * pair_block_threads + threadIdx.x;
  int count = probe < filtering.open.count ? survivors.counts[probe] : 0;
  if (count > survivors.capacity) {
    task.failed[atomicAdd(&task.report->failures, 1)] = probe;
    count = 0;
  }
  Pair* pairs =
      lined_up(filtering) + take_for_lanes(count, [&](int all) { return atomicAdd(&task.report->survivors, all); });
  for (int i = 0; i < count; ++i)
    pairs[i] = {probe, static_cast<int>(filtering.order[survivors.rows[probe * survivors.capacity + i]])};
}

template <bool l2, class OfProbes, class OfRows>
__global__ void __launch_bounds__(pair_block_threads, pair_blocks<OfRows>)
    lined_up_kernel(const __grid_constant__ ShortLinesTask task) {
  const Filtering& filtering = task.filtering;
  const auto count = static_cast<Index>(task.report->survivors);
  for (Index own = blockIdx.x * pair_block_threads + threadIdx.x; own - lane_number() < count;
       own += gridDim.x * pair_block_threads) {
    const auto [probe, row] = own < count ? lined_up(filtering)[own] : Pair{-1, -1};
    const topk::Match match{
        key_of_pair<l2, OfProbes, OfRows>(filtering.frame.measure, task.probes, probe, task.gallery, row),
        filtering.first_row + row};
    const bool is_admitted = row >= 0 && filtering.selection.admits(probe, match);
    const Index slot = take_for_lanes(is_admitted, [&](int all) { return task.pairs.take_slots(all); });
    if (!is_admitted) continue;
    if (match.score == overflowed) atomicMin(&task.report->overflow, probe * task.gallery.count + row);
    task.pairs.count(probe, 1);
    task.pairs.put(slot, probe, match.index, turned(filtering.frame.measure, match.score));
  }
}

}  // namespace

void collect_short_lines(const Gpu& gpu, const ShortLinesTask& task) {
  launch(gpu, doing, line_up_kernel, {ceil_div(task.filtering.open.count, pair_block_threads), pair_block_threads},
         task);
  with_readers(
      task.filtering.frame.measure, task.probes, task.gallery,
      [&]<bool l2, class OfProbes, class OfRows>(std::bool_constant<l2>, OfProbes, OfRows) {
        const auto kernel = lined_up_kernel<l2, OfProbes, OfRows>;
        launch(gpu, doing, kernel, {resident_blocks(gpu, kernel, pair_block_threads), pair_block_threads}, task);
      });
}

}  // namespace rankfold::search
