// Cutoffs for bands in scratch memory. One sweep of the whole GPU takes the energies and counts the sizes of each long
// band in bins, a second gathers the few that share the median's bin, and then one block for each row does the rest.

#include "core/gpu/cuda_prefetch.cuh"
#include "kernels/denoise/dwt/cuda_bands.hpp"
#include "kernels/denoise/dwt/cuda_chain.cuh"
#include "kernels/denoise/thresholds/cuda_statistics.cuh"

namespace rankfold::denoise {
namespace {

constexpr int bin_bits = 10;
constexpr int bins = 1 << bin_bits;
/// A block of a sweep takes a segment of a band: a leaf for each warp.
constexpr int sweep_threads = 256;
constexpr Index segment_length = sweep_threads / warp_size * leaf_length;
constexpr int values_per_lane = leaf_length / warp_size;
/// Gathering mostly waits, so it needs many blocks at once.
constexpr int gathering_blocks_per_multiprocessor = blocks_that_fit(sweep_threads, 6);
/// A band no longer than this needs no sweeps for its median.
constexpr Index longest_direct_band = 8192;
constexpr Index sizes_per_finishing_thread = 64;

/// The search for a long band's median. It starts as zeros.
template <class Real>
struct alignas(16) RadixHistogram {
  unsigned counts[bins];
  MedianSearch<Real> search;
  unsigned gathered;
  /// The greatest key below the median's bin, if the median is the first in it.
  Key<Real> before;
};

template <class Real>
struct Workspace {
  /// Levels 1 to this have a radix histogram, for use if their noise is estimated.
  int long_levels = 0;
  RadixHistogram<Real>* radix_histograms;
  Spare<Real> spare{};
  /// Where each level's leaf sums start among a row's.
  Index first_leaf[max_levels + 2] = {};
  double* leaf_sums;

  Workspace(const CutoffRule& rule, const Bands<Real>& bands, Scratch& scratch) {
    for (int j = 1; j <= bands.levels; ++j) {
      if (rule.estimated.has(j) && bands.length[j] > longest_direct_band) long_levels = j;
      if (j == long_levels || (rule.rule == Rule::sure && rule.shrunk.has(j))) {
        spare.pitch = bands.offset[j] + bands.length[j];
      }
      first_leaf[j + 1] = first_leaf[j] + (rule.rule == Rule::bayes ? ceil_div(bands.length[j], leaf_length) : 0);
    }
    radix_histograms = scratch.take<RadixHistogram<Real>>(bands.rows * long_levels);
    spare.values = scratch.take<Real>(bands.rows * spare.pitch);
    leaf_sums = scratch.take<double>(bands.rows * first_leaf[bands.levels + 1]);
  }

  RANKFOLD_HD bool has_radix_histogram(const CutoffRule& rule, int j) const {
    return j <= long_levels && rule.estimated.has(j);
  }
  __device__ RadixHistogram<Real>& radix_histogram(Index row, int j) const {
    return radix_histograms[row * long_levels + j - 1];
  }
  __device__ double* leaves(const Bands<Real>& bands, Index row, int j) const {
    return leaf_sums + row * first_leaf[bands.levels + 1] + first_leaf[j];
  }
};

/// Numbers the segments of some of each row's bands.
struct Sweep {
  unsigned first_segment[max_levels + 2] = {};
  unsigned per_row = 0;

  template <class Real, class Includes>
  Sweep(const Bands<Real>& bands, Includes includes) {
    for (int j = 1; j <= bands.levels; ++j) {
      if (includes(j)) per_row += ceil_div(bands.length[j], segment_length);
      first_segment[j + 1] = per_row;
    }
  }
};

/// A warp's leaf of a sweep.
template <class Real>
struct Leaf {
  Index row;
  int level = 1;
  Index number;
  const Real* first_value;
  int left;

  __device__ __forceinline__ Leaf(const Bands<Real>& bands, const Sweep& sweep, unsigned block)
      : row(block / sweep.per_row) {
    const unsigned segment = block % sweep.per_row;
    while (segment >= sweep.first_segment[level + 1]) ++level;
    number = Index{segment - sweep.first_segment[level]} * (sweep_threads / warp_size) + warp_number();
    const Index first = number * leaf_length + lane_number();
    first_value = bands.band(row, level) + first;
    left = static_cast<int>(min(bands.length[level] - first, Index{leaf_length}));
  }

  /// This lane's `i`-th value. Past the band's end they are zeros, which count for nothing.
  __device__ __forceinline__ Real operator[](int i) const {
    return i * warp_size < left ? first_value[i * warp_size] : 0;
  }

  /// Starts the whole leaf on its way to the cache: each lane asks for the line of its own number.
  __device__ __forceinline__ void prefetch() const {
    if (lane_number() * warp_size >= left) return;
    prefetch_line(first_value + lane_number() * warp_size);
  }
};

template <class Real>
__global__ void __launch_bounds__(sweep_threads)
    survey_bands(const __grid_constant__ CutoffRule rule, const __grid_constant__ Bands<Real> bands,
                 const __grid_constant__ Workspace<Real> work, const __grid_constant__ Sweep sweep) {
  follow_previous_kernel();
  // Backwards, to start with what is still in the cache.
  const Leaf<Real> leaf(bands, sweep, gridDim.x - 1 - blockIdx.x);
  Real values[values_per_lane];
#pragma unroll
  for (int i = 0; i < values_per_lane; ++i) values[i] = leaf[i];
  const Real peak = bands.states[leaf.row].peak();
  if (rule.rule == Rule::bayes && leaf.number * leaf_length < bands.length[leaf.level]) {
    Real sum = 0;
#pragma unroll
    for (const Real value : values) sum = add_square(sum, value, energy_unit(peak));
    sum = warp_sum(sum);
    if (lane_number() == 0) work.leaves(bands, leaf.row, leaf.level)[leaf.number] = sum;
  }
  if (!work.has_radix_histogram(rule, leaf.level)) return;

  __shared__ unsigned counts[bins + 1];
  for (int bin = threadIdx.x; bin < bins; bin += sweep_threads) counts[bin] = 0;
  __syncthreads();
  const auto range = KeyRange<Real>::above_rounding(peak, leaf.level);
#pragma unroll
  for (const Real value : values) atomicAdd(&counts[range.bin_of(magnitude_key(value), bin_bits)], 1U);
  __syncthreads();
  for (int bin = threadIdx.x; bin < bins; bin += sweep_threads) {
    if (counts[bin] != 0) atomicAdd(&work.radix_histogram(leaf.row, leaf.level).counts[bin], counts[bin]);
  }
}

template <class Real>
__global__ void __launch_bounds__(sweep_threads, gathering_blocks_per_multiprocessor)
    gather_candidates(const __grid_constant__ Bands<Real> bands, const __grid_constant__ Workspace<Real> work,
                      const __grid_constant__ Sweep sweep) {
  follow_previous_kernel();
  const Leaf<Real> leaf(bands, sweep, blockIdx.x);
  leaf.prefetch();
  RadixHistogram<Real>& radix_histogram = work.radix_histogram(leaf.row, leaf.level);
  __shared__ struct {
    KeyRange<Real> range;
    unsigned rank;
    unsigned found;
    unsigned start;
  } block;
  if (warp_number() == 0) {
    MedianSearch<Real> search{KeyRange<Real>::above_rounding(bands.states[leaf.row].peak(), leaf.level)};
    search.template narrow<bin_bits>(radix_histogram.counts);
    if (lane_number() == 0) block = {search.range, search.rank};
    if (lane_number() == 0 && leaf.number == 0) radix_histogram.search = search;
  }
  __syncthreads();

  const KeyRange<Real> range = block.range;
  if (block.rank == 0) {
    Key<Real> before = 0;
#pragma unroll 8
    for (int i = 0; i < values_per_lane; ++i)
      before = max(before, magnitude_key(leaf[i]) < range.first ? magnitude_key(leaf[i]) : 0);
    before = warp_max(before);
    if (lane_number() == 0) atomicMax(&radix_histogram.before, before);
  }
  unsigned found = 0;
#pragma unroll 16
  for (int i = 0; i < values_per_lane; ++i) found |= range.holds(magnitude_key(leaf[i])) ? 1U << i : 0;
  const unsigned earlier = atomicAdd(&block.found, __popc(found));
  __syncthreads();
  if (threadIdx.x == 0) block.start = atomicAdd(&radix_histogram.gathered, block.found);
  __syncthreads();
  Real* place = work.spare.band(bands, leaf.row, leaf.level) + block.start + earlier;
  for (; found != 0; found &= found - 1) *place++ = leaf[__ffs(found) - 1];
}

template <class Real>
__global__ void __launch_bounds__(max_block_threads)
    finish_cutoffs(const __grid_constant__ CutoffRule rule, const __grid_constant__ Bands<Real> bands,
                   const __grid_constant__ Workspace<Real> work) {
  follow_previous_kernel();
  __shared__ typename MedianTeam<Real>::Memory memory;
  const MedianTeam<Real> team{memory, static_cast<int>(threadIdx.x), static_cast<int>(blockDim.x)};
  const Index row = blockIdx.x;
  const RowState<Real> state = bands.states[row];
  double* sigmas = bands.sigmas + row * bands.levels;
  for (int j = 1; rule.estimated.bits >> j != 0; ++j) {
    if (!rule.estimated.has(j)) continue;
    double sigma = 0;
    if (work.has_radix_histogram(rule, j)) {
      const RadixHistogram<Real>& radix_histogram = work.radix_histogram(row, j);
      sigma = team.sigma(work.spare.band(bands, row, j), Index{radix_histogram.gathered}, radix_histogram.search,
                         radix_histogram.before);
    } else {
      sigma = team.sigma(bands.band(row, j), bands.length[j], {KeyRange<Real>::above_rounding(state.peak(), j)});
    }
    if (threadIdx.x == 0) sigmas[j - 1] = sigma;
  }
  if (rule.rule == Rule::sure) return;
  __syncthreads();

  for (int j = 1 + warp_number(); j <= bands.levels; j += warp_count()) {
    if (!rule.shrunk.has(j)) continue;
    const double energy = sum_of_leaves(work.leaves(bands, row, j), work.first_leaf[j + 1] - work.first_leaf[j]);
    const Real gain = state.centring().gain();
    const BandFacts<Real> band{bands.length[j], gain, state.peak(), rule.sigma_for(j, sigmas, gain), energy};
    if (lane_number() == 0) bands.cutoffs[row * bands.levels + j - 1] = rule.cutoff_for(band);
  }
}

}  // namespace

template <class Real>
Index LongCutoffs<Real>::scratch_bytes(const CutoffRule& rule, const Bands<Real>& bands) {
  Scratch scratch;
  const Workspace<Real> work(rule, bands, scratch);
  return scratch.used();
}

template <class Real>
void LongCutoffs<Real>::clear(const Gpu& gpu, const CutoffRule& rule, const Bands<Real>& bands, Scratch scratch) {
  const Workspace<Real> work(rule, bands, scratch);
  if (work.long_levels > 0)
    gpu.set_bytes(work.radix_histograms, 0, bands.rows * work.long_levels * sizeof(RadixHistogram<Real>));
}

template <class Real>
void LongCutoffs<Real>::choose(const Gpu& gpu, const CutoffRule& rule, const Bands<Real>& bands, Scratch scratch) {
  if (rule.shrunk.bits == 0) return;
  const Workspace<Real> work(rule, bands, scratch);
  const auto counted = [&](int j) { return work.has_radix_histogram(rule, j); };
  const Sweep survey(bands, [&](int j) { return counted(j) || (rule.rule == Rule::bayes && rule.shrunk.has(j)); });
  const Sweep gather(bands, counted);

  launch_in_chain(gpu, survey_bands<Real>, bands.rows * survey.per_row, sweep_threads, 0, rule, bands, work, survey);
  launch_in_chain(gpu, gather_candidates<Real>, bands.rows * gather.per_row, sweep_threads, 0, bands, work, gather);
  const Index threads = round_up(ceil_div(bands.length[1], sizes_per_finishing_thread), warp_size);
  launch_in_chain(gpu, finish_cutoffs<Real>, bands.rows, std::min<Index>(threads, max_block_threads), 0, rule, bands,
                  work);
  if (rule.rule == Rule::sure) choose_by_sure(gpu, rule, bands, work.spare);
}

template struct LongCutoffs<float>;
template struct LongCutoffs<double>;

}  // namespace rankfold::denoise
