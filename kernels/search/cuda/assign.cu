// Settles each probe's best row. Its most promising survivor goes first, whose key dismisses most of the others. Each
// lane sums one pair, and a warp reads their rows together, through shared memory.

#include <cub/block/block_scan.cuh>

#include "core/gpu/cuda_launch.cuh"
#include "kernels/search/cuda/steps.hpp"
#include "kernels/search/cuda/stored.cuh"

namespace rankfold::search {
namespace {

constexpr int block_warps = 4;
constexpr int block_threads = block_warps * warp_size;

/// A warp's rows of one side, which pass through shared memory 32 dimensions at a time, or 16 if they are held wide.
template <class Reader>
class Chunks {
 public:
  static constexpr int row_lanes = 32 / sizeof(typename Reader::Held), dims = row_lanes * quad;
  /// One more keeps the lanes' reads in different banks.
  using Room = typename Reader::Loaded[warp_size][row_lanes + 1];

  __device__ Chunks(const Stored& rows, int own_row, Room& room) : room_(room) {
#pragma unroll
    for (int i = 0; i < row_lanes; ++i)
      readers_[i] = {rows, from_lane(own_row, lane_of(i)), lane_number() % row_lanes * quad};
  }

  /// It starts the copy.
  __device__ __forceinline__ void fetch(int start) const {
#pragma unroll
    for (int i = 0; i < row_lanes; ++i) readers_[i].copy(start, room_[lane_of(i)][lane_number() % row_lanes]);
  }

  __device__ typename Reader::Loaded operator[](int q) const { return room_[lane_number()][q]; }

 private:
  static __device__ int lane_of(int i) { return i * (warp_size / row_lanes) + lane_number() / row_lanes; }

  Reader readers_[row_lanes];
  Room& room_;
};

/// Of the lanes' pairs. A negative number stands for none.
template <bool l2, class OfProbes, class OfRows>
__device__ __forceinline__ double key_of_pair(Measure measure, const Stored& probes, int own_probe,
                                              const Stored& gallery, int own_row) {
  __shared__ typename Chunks<OfProbes>::Room probe_room[block_warps];
  __shared__ typename Chunks<OfRows>::Room row_room[block_warps];
  const Chunks<OfProbes> of_probes(probes, own_row < 0 ? -1 : own_probe, probe_room[warp_number()]);
  const Chunks<OfRows> of_rows(gallery, own_row, row_room[warp_number()]);
  const auto dims = static_cast<int>(gallery.dims);
  double sum = 0, row_squares = 0, probe_squares = 0;
  for (int start = 0; start < dims; start += of_rows.dims) {
    of_probes.fetch(start);
    of_rows.fetch(start);
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncwarp();
    // Zeros beyond the end change no key.
#pragma unroll 2
    for (int q = 0; q < min((dims - start + quad - 1) / quad, of_rows.row_lanes); ++q) {
      const auto probe = of_probes[q];
      const auto row = of_rows[q];
#pragma unroll
      for (int i = 0; i < quad; ++i) {
        const auto of_row = static_cast<double>(row.at[i]), of_probe = static_cast<double>(probe.at[i]);
        sum = add_term<l2>(sum, of_row, of_probe);
        if (l2) continue;
        row_squares = add_product(row_squares, of_row, of_row);
        probe_squares = add_product(probe_squares, of_probe, of_probe);
      }
    }
    __syncwarp();
  }
  return key_of<l2>(measure, sum, row_squares, probe_squares);
}

template <bool l2, class OfProbes, class OfRows>
__global__ void __launch_bounds__(block_threads, 4) first_kernel(const __grid_constant__ AssignTask task) {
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
  const int computed = __popc(__ballot_sync(whole_warp, computes));
  if (lane_number() == 0 && computed > 0) atomicAdd(&task.report->survivors, computed);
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

// A block lines up the other pairs of its probes.
template <bool l2, class OfProbes, class OfRows>
__global__ void __launch_bounds__(block_threads, 4) others_kernel(const __grid_constant__ AssignTask task) {
  using Scan = cub::BlockScan<int, block_threads>;
  __shared__ Scan::TempStorage scan;
  __shared__ int probes[block_threads], rows[block_threads];
  __shared__ double keys[block_threads];
  const Filtering& filtering = task.filtering;
  const int own = blockIdx.x * block_threads + threadIdx.x, undecided = *task.undecided;
  if (blockIdx.x * block_threads >= undecided) return;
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

template <bool l2, class OfProbes, class OfRows = OfProbes>
void assign_with(const Gpu& gpu, const AssignTask& task) {
  const Grid grid{ceil_div(task.filtering.open.count, block_threads), block_threads};
  launch(gpu, "assigning rows", first_kernel<l2, OfProbes, OfRows>, grid, task);
  launch(gpu, "assigning rows", others_kernel<l2, OfProbes, OfRows>, grid, task);
}

template <bool l2>
void assign_as(const Gpu& gpu, const AssignTask& task) {
  with_reader(task.probes, [&]<class Reader>(Reader) {
    if (task.gallery.dtype == task.probes.dtype) return assign_with<l2, Reader>(gpu, task);
    // Centroids are float32 at least.
    if constexpr (std::is_same_v<Reader, RowReader<Half>>) {
      if (task.gallery.dtype == DType::float32) return assign_with<l2, Reader, RowReader<float>>(gpu, task);
    }
    assign_with<l2, RowReader<void>>(gpu, task);
  });
}

}  // namespace

void assign(const Gpu& gpu, const AssignTask& task) {
  gpu.set_bytes(task.undecided, 0, sizeof(int));
  (is_l2(task.filtering.frame.measure) ? assign_as<true> : assign_as<false>)(gpu, task);
}

}  // namespace rankfold::search
