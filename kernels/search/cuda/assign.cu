// Settles each probe's best row. Few pairs are left, most often one. A block lines up those of its probes, each lane
// sums one, and a warp reads their rows together, through shared memory.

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

  __device__ Chunks(const Stored& rows, const int* numbers, Room& room) : rows_(rows), numbers_(numbers), room_(room) {}

  /// It starts the copy.
  __device__ __forceinline__ void fetch(int start) const {
#pragma unroll
    for (int first = 0; first < warp_size; first += warp_size / row_lanes) {
      const int lane = first + lane_number() / row_lanes, q = lane_number() % row_lanes;
      Reader(rows_, numbers_[lane], q * quad).copy(start, room_[lane][q]);
    }
  }

  __device__ typename Reader::Loaded operator[](int q) const { return room_[lane_number()][q]; }

 private:
  const Stored& rows_;
  const int* numbers_;
  Room& room_;
};

/// Of the lanes' pairs, which are listed in shared memory. A negative number stands for none.
template <bool l2, class OfProbes, class OfRows>
__device__ __forceinline__ double key_of_pair(Measure measure, const Stored& probes, const int* probe_numbers,
                                              const Stored& gallery, const int* row_numbers) {
  __shared__ typename Chunks<OfProbes>::Room probe_room[block_warps];
  __shared__ typename Chunks<OfRows>::Room row_room[block_warps];
  const Chunks<OfProbes> of_probes(probes, probe_numbers, probe_room[warp_number()]);
  const Chunks<OfRows> of_rows(gallery, row_numbers, row_room[warp_number()]);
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

/// Moves the survivors that reach the last pruning threshold to the front of their line, and counts them.
__device__ int keep_candidates(const topk::Survivors& survivors, Index line) {
  const float pruning_threshold = survivors.pruning_thresholds[line];
  int* rows = survivors.rows + line * survivors.capacity;
  const float* uppers = survivors.uppers + line * survivors.capacity;
  const int count = survivors.counts[line];
  int kept = 0;
  for (int i = 0; i < count; ++i) {
    if (uppers[i] < pruning_threshold) continue;
    if (kept < i) rows[kept] = rows[i];
    ++kept;
  }
  return kept;
}

template <bool l2, class OfProbes, class OfRows>
__global__ void __launch_bounds__(block_threads)
    assign_kernel(const __grid_constant__ Filtering filtering, Index first_probe, const __grid_constant__ Stored probes,
                  const __grid_constant__ Stored gallery, bool wants_keys, int* failed, Report* report) {
  using Scan = cub::BlockScan<int, block_threads>;
  __shared__ Scan::TempStorage scan;
  __shared__ int probe_numbers[block_threads], row_numbers[block_threads];
  __shared__ double keys[block_threads];
  const topk::Survivors& survivors = filtering.survivors;
  const Index line = Index{blockIdx.x} * block_threads + threadIdx.x;
  const bool is_real = line < filtering.open.count;
  bool has_failed = is_real && survivors.counts[line] > survivors.capacity;
  int count = is_real && !has_failed ? keep_candidates(survivors, line) : 0;
  topk::Match best = is_real ? filtering.lists[line] : topk::empty_place();
  if (!wants_keys && count == 1) {
    best = {0, filtering.first_row + survivors.rows[line * survivors.capacity]};
    count = 0;
  }
  int before, total;
  Scan(scan).ExclusiveSum(count, before, total);
  for (int first = 0; first < total; first += block_threads) {
    const int begin = max(before - first, 0), end = min(before + count - first, block_threads);
    if (first + threadIdx.x >= total) probe_numbers[threadIdx.x] = row_numbers[threadIdx.x] = -1;
    for (int i = begin; i < end; ++i) {
      probe_numbers[i] = static_cast<int>(first_probe + line);
      row_numbers[i] = survivors.rows[line * survivors.capacity + first + i - before];
    }
    __syncthreads();
    if (const int own = warp_number() * warp_size; first + own < total)
      keys[threadIdx.x] = key_of_pair<l2, OfProbes, OfRows>(filtering.frame.measure, probes, probe_numbers + own,
                                                            gallery, row_numbers + own);
    __syncthreads();
    for (int i = begin; i < end; ++i) {
      const topk::Match match{keys[i], filtering.first_row + row_numbers[i]};
      has_failed |= match.score == overflowed;
      if (filtering.selection.admits(line, match, best)) best = match;
    }
    __syncthreads();
  }
  if (threadIdx.x == 0) atomicAdd(&report->survivors, total);
  if (has_failed) failed[atomicAdd(&report->failures, 1)] = static_cast<int>(first_probe + line);
  if (is_real && !has_failed) filtering.lists.set(line, best);
}

template <bool l2>
auto assign_kernel_for(const Stored& probes, const Stored& gallery) {
  return with_reader(probes, [&]<class OfProbes>(OfProbes) {
    return with_reader(gallery, [&]<class OfRows>(OfRows) {
      using Any = RowReader<void>;
      constexpr bool are_usual = !std::is_same_v<OfProbes, Any> && !std::is_same_v<OfRows, Any>;
      return assign_kernel<l2, std::conditional_t<are_usual, OfProbes, Any>,
                           std::conditional_t<are_usual, OfRows, Any>>;
    });
  });
}

}  // namespace

void assign(const Gpu& gpu, const Filtering& filtering, Index first, const Stored& probes, const Stored& gallery,
            bool wants_keys, int* failed, Report* report) {
  const auto kernel =
      (is_l2(filtering.frame.measure) ? assign_kernel_for<true> : assign_kernel_for<false>)(probes, gallery);
  launch(gpu, "assigning rows", kernel, {ceil_div(filtering.open.count, block_threads), block_threads}, filtering,
         first, probes, gallery, wants_keys, failed, report);
}

}  // namespace rankfold::search
