// Settles each probe's best row. Its most promising survivor goes first, whose key dismisses most of the others.

#include <cub/block/block_scan.cuh>

#include "core/gpu/cuda_launch.cuh"
#include "kernels/search/cuda/pair_keys.cuh"

namespace rankfold::search {
namespace {

constexpr int block_threads = pair_block_threads;

template <bool l2, class OfProbes, class OfRows>
__global__ void __launch_bounds__(block_threads, pair_blocks<OfRows>)
    first_kernel(const __grid_constant__ AssignTask task) {
  const Filtering& filtering = task.filtering;
  const topk::Survivors& survivors = filtering.survivors;
  const Index line = Index{blockIdx.x} * block_threads + threadIdx.x, start = line * survivors.capacity;
  const bool is_real = line < filtering.open.count;
  const int count = is_real ? survivors.counts[line] : 0;
  bool has_failed = count > survivors.capacity;
  float pruning_threshold = is_real ? survivors.pruning_thresholds[line] : 0, first = NAN, second = NAN;
  int slot = -1;
  for (int i = 0; !has_failed && i < count; ++i) {
    const float upper = survivors.uppers[start + i];
    const bool leads = !(upper <= first);
    second = fmaxf(second, leads ? first : upper);
    first = leads ? upper : first;
    slot = leads ? i : slot;
  }
  const int row = slot < 0 ? -1 : survivors.rows[start + slot];
  const bool computes = row >= 0 && (task.wants_keys || second >= pruning_threshold);
  topk::Match match{0, filtering.first_row + row};
  if (__any_sync(whole_warp, computes)) {
    const double key = key_of_pair<l2, OfProbes, OfRows>(
        filtering.frame.measure, task.probes, static_cast<int>(task.first + line), task.gallery, computes ? row : -1);
    if (computes) match.score = key;
  }
  const int computed = __syncthreads_count(computes);
  if (threadIdx.x == 0 && computed > 0) atomicAdd(&task.report->survivors, computed);
  has_failed |= match.score == overflowed;
  if (has_failed) task.failed[atomicAdd(&task.report->failures, 1)] = static_cast<int>(task.first + line);
  if (has_failed || row < 0) return;
  if (!(second >= pruning_threshold &&
        second >= filtering.frame.pruning_threshold_for(match.score, filtering.probe_terms[line]))) {
    if (filtering.selection.admits(line, match, filtering.lists[line])) filtering.lists.set(line, match);
    return;
  }
  // The list waits for the other survivors, since one of them may yet fail.
  survivors.pruning_thresholds[line] =
      fmaxf(pruning_threshold, filtering.frame.pruning_threshold_for(match.score, filtering.probe_terms[line]));
  survivors.rows[start + slot] = survivors.rows[start];
  survivors.uppers[start + slot] = survivors.uppers[start];
  survivors.rows[start] = row;
  filtering.keys[line] = match.score;
  task.undecided[1 + atomicAdd(task.undecided, 1)] = static_cast<int>(line);
}

/// Moves the survivors that reach the pruning threshold to just after the first of their line, and counts them.
__device__ int keep_candidates(const topk::Survivors& survivors, Index line) {
  const float pruning_threshold = survivors.pruning_thresholds[line];
  int* rows = survivors.rows + line * survivors.capacity;
  const float* uppers = survivors.uppers + line * survivors.capacity;
  const int count = survivors.counts[line];
  int kept = 0;
  for (int i = 1; i < count; ++i) {
    if (uppers[i] >= pruning_threshold && ++kept < i) rows[kept] = rows[i];
  }
  return kept;
}

// A block lines up the other pairs of its probes. It takes fewer of those if that keeps `busy_blocks` at work.
template <bool l2, class OfProbes, class OfRows>
__global__ void __launch_bounds__(block_threads, pair_blocks<OfRows>)
    others_kernel(const __grid_constant__ AssignTask task, int busy_blocks) {
  using Scan = cub::BlockScan<int, block_threads>;
  __shared__ Scan::TempStorage scan;
  __shared__ int probes[block_threads], rows[block_threads];
  __shared__ double keys[block_threads];
  const Filtering& filtering = task.filtering;
  const int undecided = *task.undecided, share = min(ceil_div(undecided, busy_blocks), Index{block_threads});
  if (blockIdx.x * share >= undecided) return;
  const int own = threadIdx.x < share ? blockIdx.x * share + threadIdx.x : undecided;
  const Index line = task.undecided[1 + min(own, undecided - 1)];
  const int* own_rows = filtering.survivors.rows + line * filtering.survivors.capacity;
  const int count = own < undecided ? keep_candidates(filtering.survivors, line) : 0;
  topk::Match best{filtering.keys[line], filtering.first_row + own_rows[0]};
  int before, total;
  Scan(scan).ExclusiveSum(count, before, total);
  for (int first = 0; first < total; first += block_threads) {
    const int begin = max(before - first, 0), end = min(before + count - first, block_threads);
    for (int i = begin; i < end; ++i) {
      probes[i] = static_cast<int>(task.first + line);
      rows[i] = own_rows[1 + first + i - before];
    }
    __syncthreads();
    if (first + warp_number() * warp_size < total) {
      keys[threadIdx.x] =
          key_of_pair<l2, OfProbes, OfRows>(filtering.frame.measure, task.probes, probes[threadIdx.x], task.gallery,
                                            first + threadIdx.x < total ? rows[threadIdx.x] : -1);
    }
    __syncthreads();
    for (int i = begin; i < end; ++i) {
      if (const topk::Match match{keys[i], filtering.first_row + rows[i]}; ranks_before(match, best)) best = match;
    }
    __syncthreads();
  }
  if (threadIdx.x == 0) atomicAdd(&task.report->survivors, total);
  if (own >= undecided) return;
  if (best.score == overflowed) {
    task.failed[atomicAdd(&task.report->failures, 1)] = static_cast<int>(task.first + line);
  } else if (filtering.selection.admits(line, best, filtering.lists[line])) {
    filtering.lists.set(line, best);
  }
}

}  // namespace

void assign(const Gpu& gpu, const AssignTask& task) {
  gpu.set_bytes(task.undecided, 0, sizeof(int));
  const Grid grid{ceil_div(task.filtering.open.count, block_threads), block_threads};
  const int busy_blocks = 4 * gpu.info().multiprocessors;
  with_readers(task.filtering.frame.measure, task.probes, task.gallery,
               [&]<bool l2, class OfProbes, class OfRows>(std::bool_constant<l2>, OfProbes, OfRows) {
                 launch(gpu, "assigning rows", first_kernel<l2, OfProbes, OfRows>, grid, task);
                 launch(gpu, "assigning rows", others_kernel<l2, OfProbes, OfRows>,
                        {std::max<Index>(grid.blocks, busy_blocks), block_threads}, task, busy_blocks);
               });
}

}  // namespace rankfold::search
