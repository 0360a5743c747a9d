// Keeps the pruning thresholds between the prefilter's rounds. A block takes a probe: one warp, unless they are few.
//
// A pruning threshold rises on estimates, so that few pairs need be computed. That is a guess, which `confirm` proves
// afterwards from the exact keys; a probe for which it cannot is searched again without one.

#include "core/gpu/cuda_block.cuh"
#include "core/gpu/cuda_launch.cuh"
#include "kernels/search/cuda/stored.cuh"

namespace rankfold::search {
namespace {

constexpr int block_threads = 128, most_probe_threads = 512;
constexpr int most_sharpened_rank = 128;
constexpr const char* doing = "prefiltering pairs";

// The key that a pair must have, by the probe's list and the threshold.
__device__ double least_key(const Filtering& filtering, Index probe) {
  const double last = filtering.lists.top > 0 ? filtering.lists.of(probe).last().score : -INFINITY;
  return max(last, filtering.selection.min_score);
}

__device__ void set_pruning_threshold(const Filtering& filtering, Index probe, float pruning_threshold) {
  filtering.survivors.pruning_thresholds[probe] = pruning_threshold;
  if (filtering.global.thresholds && !filtering.is_local) filtering.global.thresholds[probe] = pruning_threshold;
}

__global__ void __launch_bounds__(block_threads)
    open_kernel(Filtering filtering, Index closed_from, Index padded_probes) {
  const Index which = Index{blockIdx.x} * block_threads + threadIdx.x;
  if (which >= closed_from && which < padded_probes) {
    filtering.survivors.pruning_thresholds[which] = NAN;
    filtering.survivors.counts[which] = 0;
  }
  if (which >= filtering.open.count) return;
  const Index probe = filtering.open[which];
  set_pruning_threshold(
      filtering, probe,
      filtering.frame.pruning_threshold_for(least_key(filtering, probe), filtering.probe_terms[probe]));
  filtering.survivors.counts[probe] = 0;
  if (filtering.tightened) filtering.tightened[probe] = 0;
}

// The value of this rank, from 1 for the greatest. It bisects between two of the values, so that ties end it early.
__device__ float ranked(const float* values, int count, unsigned rank) {
  const auto for_each_value = [&](const auto& take) {
#pragma unroll 4
    for (int i = threadIdx.x; i < count; i += blockDim.x) take(values[i]);
  };
  float least = INFINITY, greatest = -INFINITY;
  for_each_value([&](float value) { least = fminf(least, value), greatest = fmaxf(greatest, value); });
  // Each thread's greatest is one that reaches the least of those.
  unsigned low = block_min(unsigned_key(rank <= blockDim.x && count >= blockDim.x ? greatest : least));
  for (unsigned high = block_max(unsigned_key(greatest)); from_unsigned_key(low) < from_unsigned_key(high);) {
    const unsigned middle_key = high - (high - low) / 2;
    const float middle = from_unsigned_key(middle_key);
    unsigned reaching = 0;
    float above = INFINITY, below = -INFINITY;
    for_each_value([&](float value) {
      reaching += value >= middle;
      value >= middle ? above = fminf(above, value) : below = fmaxf(below, value);
    });
    reaching = block_sum(reaching);
    if (reaching >= rank) low = max(block_min(unsigned_key(above)), middle_key);  // zero has two keys
    if (reaching == rank) break;
    if (reaching < rank) high = block_max(unsigned_key(below));
  }
  return from_unsigned_key(low);
}

struct Line {
  int* rows;
  float* uppers;
  float* likely;

  __device__ Line(const Filtering& filtering, Index probe)
      : rows(filtering.survivors.rows + probe * filtering.survivors.capacity),
        uppers(filtering.survivors.uppers + probe * filtering.survivors.capacity),
        likely(filtering.likely + probe * filtering.survivors.capacity) {}

  // Returns how many of the survivors are left, in any order.
  __device__ int drop_below(float pruning_threshold, int count) const {
    __shared__ int kept;
    if (threadIdx.x == 0) kept = 0;
    for (int start = 0; start < count; start += blockDim.x) {
      const int i = min(start + static_cast<int>(threadIdx.x), count - 1);
      const int row = rows[i];
      const float upper = uppers[i], estimate = likely[i];
      __syncthreads();
      if (start + threadIdx.x >= count || !(upper >= pruning_threshold)) continue;
      const int place = atomicAdd(&kept, 1);
      rows[place] = row;
      uppers[place] = upper;
      likely[place] = estimate;
    }
    __syncthreads();
    return kept;
  }
};

__device__ void take_in(const Filtering& filtering, const Round& round, Index probe, Line line, int count) {
  // The bound allows for all roundings going one way. Independent ones add up to about 1 / sqrt(dims) of that, but
  // those of float16 follow the values, and so may lie in a few dimensions.
  const bool are_spread = round.precision == topk::Precision::int8;
  const float doubt = 1 + (are_spread ? min(1.0F, 6 * rsqrtf(static_cast<float>(filtering.frame.dims))) : 1);
  for (int i = filtering.tightened[probe] + threadIdx.x; i < count; i += blockDim.x) {
    const Index row = filtering.order[round.first + line.rows[i]];
    const float upper = line.uppers[i];
    const bool counts = !filtering.selection.passes_over(probe, filtering.first_row + row);
    const auto estimate = [&](topk::RowBound bound) {
      return upper - doubt * filtering.probe_bounds.slacks[probe] * bound.slack -
             0x1p-18F * (fabsf(bound.offset) + fabsf(upper));
    };
    const float likely = round.bounds.slacks ? estimate(round.bounds[line.rows[i]]) : line.likely[i];
    line.rows[i] = static_cast<int>(row);
    line.uppers[i] = counts ? upper : NAN;
    line.likely[i] = counts && isfinite(likely) ? likely : -INFINITY;
  }
  __syncthreads();
}

// By a warp. It adds in another order than a key's, which is near enough for a guess.
__device__ double rough_key(Measure measure, const Round& round, int probe, int row) {
  double sum = 0, row_squares = 0, probe_squares = 0;
  const auto dims = static_cast<int>(round.gallery.dims);
  const RowReader<void> rows(round.gallery, row, lane_number() * quad),
      probes(round.probes, probe, lane_number() * quad);
  for (int dim = 0; dim < dims; dim += quad * warp_size) {
    Quad<double> of_row, of_probe;
    rows.prefetch(dim + 2 * quad * warp_size);
    rows.with_type(round.gallery, [&](auto type) { of_row = rows.read(type, dim); });
    probes.with_type(round.probes, [&](auto type) { of_probe = probes.read(type, dim); });
    for (int i = 0; i < quad; ++i) {
      const double a = of_row.at[i], b = of_probe.at[i];
      sum = is_l2(measure) ? add_term<true>(sum, a, b) : add_term<false>(sum, a, b);
      row_squares += a * a;
      probe_squares += b * b;
    }
  }
  sum = warp_sum(sum);
  return is_l2(measure) ? key_of<true>(measure, sum, 0, 0)
                        : key_of<false>(measure, sum, warp_sum(row_squares), warp_sum(probe_squares));
}

// Where rows crowd, most survivors owe that to the doubt in the likely values. The keys of the best few remove it.
__device__ float sharpened(const Filtering& filtering, const Round& round, Index probe, Line line, int count) {
  __shared__ int best[most_sharpened_rank], found;
  const float least_upper = ranked(line.uppers, count, round.rank);
  if (threadIdx.x == 0) found = 0;
  __syncthreads();
  for (int i = threadIdx.x; i < count; i += blockDim.x) {
    const int place = line.uppers[i] >= least_upper ? atomicAdd(&found, 1) : most_sharpened_rank;
    if (place < round.rank) best[place] = line.rows[i];
  }
  __syncthreads();
  float least = INFINITY;
  for (int i = warp_number(); i < round.rank; i += warp_count()) {
    const double key = rough_key(filtering.frame.measure, round, static_cast<int>(probe), best[i]);
    least = min(least,
                isfinite(key) ? filtering.frame.pruning_threshold_for(key, filtering.probe_terms[probe]) : -INFINITY);
  }
  return from_unsigned_key(block_min(unsigned_key(least)));
}

template <bool sharpens>
__global__ void __launch_bounds__(most_probe_threads) tighten_kernel(Filtering filtering, Round round, Report* report) {
  const Index probe = filtering.open[blockIdx.x];
  const Line line(filtering, probe);
  float pruning_threshold = filtering.survivors.pruning_thresholds[probe];
  if (isnan(pruning_threshold)) {
    if (threadIdx.x > 0) return;
    filtering.survivors.counts[probe] = 0;
    if (report) atomicAdd(&report->failures, 1);
    return;
  }
  int count = filtering.survivors.counts[probe];
  take_in(filtering, round, probe, line, count);
  if (round.rank > 0 && count >= round.rank)
    pruning_threshold = max(pruning_threshold, ranked(line.likely, count, round.rank));
  count = line.drop_below(pruning_threshold, count);
  if (sharpens && count > 8 * round.rank + warp_size) {
    const float sharp = sharpened(filtering, round, probe, line, count);
    // A little of the doubt stays, for the order of the sums.
    pruning_threshold = max(pruning_threshold, __fmaf_rd(sharp - pruning_threshold, 0.97F, pruning_threshold));
    count = line.drop_below(pruning_threshold, count);
  }
  if (threadIdx.x > 0) return;
  set_pruning_threshold(filtering, probe, pruning_threshold);
  filtering.survivors.counts[probe] = filtering.tightened[probe] = count;
  if (report) atomicAdd(&report->survivors, count);
}

// A pair below the pruning threshold is worse than any whose key justifies that pruning threshold. So a full list's
// worth of those proves it.
__global__ void __launch_bounds__(most_probe_threads) confirm_kernel(Filtering filtering, int* failed, Report* report) {
  const Index probe = filtering.open[blockIdx.x];
  const float pruning_threshold = filtering.survivors.pruning_thresholds[probe];
  const int count = filtering.survivors.counts[probe];
  double* keys = filtering.keys + probe * filtering.survivors.capacity;
  const auto is_proof = [&](double key) {
    return filtering.frame.pruning_threshold_for(key, filtering.probe_terms[probe]) >= pruning_threshold &&
           (!filtering.is_local || !filtering.global.thresholds ||
            filtering.frame.pruning_threshold_for(key, filtering.global.terms[probe]) >=
                filtering.global.thresholds[probe]);
  };
  unsigned proofs = 0;
  for (int i = threadIdx.x; i < count; i += blockDim.x) proofs += is_proof(keys[i]);
  const bool is_proved = filtering.lists.top > 0 && block_sum(proofs) >= filtering.lists.top;
  // The others cannot enter the list then, and need not be sorted.
  for (int i = threadIdx.x; is_proved && i < count; i += blockDim.x) {
    if (!is_proof(keys[i])) keys[i] = -INFINITY;
  }
  __syncthreads();
  if (threadIdx.x > 0) return;
  if (count > 0) atomicAdd(&report->survivors, count);
  if (is_proved || is_proof(least_key(filtering, probe))) return;
  // The guess was too high.
  if (!isnan(pruning_threshold) && !filtering.is_local) filtering.global.thresholds[probe] = -INFINITY;
  filtering.survivors.counts[probe] = 0;
  failed[atomicAdd(&report->failures, 1)] = static_cast<int>(probe);
}

Grid block_for_each(ProbeSet probes) {
  constexpr Index enough_threads = 1 << 16;
  return {probes.count,
          std::clamp<Index>(round_up(enough_threads / probes.count, warp_size), warp_size, most_probe_threads)};
}

}  // namespace

void open_pruning_thresholds(const Gpu& gpu, const Filtering& filtering, Index padded_probes) {
  const auto open = [&](const Filtering& some, Index closed_from) {
    launch(gpu, doing, open_kernel, {ceil_div(padded_probes, block_threads), block_threads}, some, closed_from,
           padded_probes);
  };
  if (filtering.open.list) {
    Filtering none = filtering;
    none.open = {0};
    open(none, 0);
  }
  open(filtering, filtering.open.list ? padded_probes : filtering.open.count);
}

void tighten(const Gpu& gpu, const Filtering& filtering, const Round& round, Report* report) {
  const Grid grid = block_for_each(filtering.open);
  // Many probes are better off with local centres.
  const bool sharpens = round.precision == topk::Precision::float16 && round.rank > 0 &&
                        round.rank <= most_sharpened_rank && grid.block_threads >= 4 * warp_size;
  launch(gpu, doing, sharpens ? tighten_kernel<true> : tighten_kernel<false>, grid, filtering, round, report);
}

void confirm(const Gpu& gpu, const Filtering& filtering, int* failed, Report* report) {
  launch(gpu, doing, confirm_kernel, block_for_each(filtering.open), filtering, failed, report);
}

}  // namespace rankfold::search
