// SURE's cutoffs. One block sorts a short band's sizes by counting, and finds the least risk. A long band gets a
// bitonic sort, and then a block for the search.
//
// In this form of the network every exchange puts the smaller value first, so a band of any length sorts as if it were
// padded with infinities, which never move.

#include <bit>
#include <utility>

#include "core/gpu/cuda_launch.cuh"
#include "kernels/denoise/cuda_shared.cuh"
#include "kernels/denoise/dwt/cuda_bands.hpp"

namespace rankfold::denoise {
namespace {

/// Exchanges nearer than this happen in shared memory.
constexpr int tile_length = 4096;
constexpr int sort_threads = 512;
constexpr int search_threads = 256;
constexpr int longest_counted = 8192;
constexpr int sizes_per_counting_thread = 8;
constexpr int most_counting_warps = 12;
constexpr const char* doing = "choosing cutoffs by SURE";

/// One level's band of each row.
template <class Real>
struct Lists {
  Real* values;
  Index pitch;
  Index length;
};

/// Exchange number `pair` of a step in merging sorted runs. The first step compares mirror images.
template <class Real, class Int>
__device__ __forceinline__ void exchange(Real* values, Int length, Int pair, Int distance, bool first_step) {
  const Int low = 2 * pair - (pair & (distance - 1));
  const Int high = low ^ (first_step ? 2 * distance - 1 : distance);
  if (high >= length) return;
  const Real first = values[low];
  const Real second = values[high];
  if (magnitude_key(second) >= magnitude_key(first)) return;
  values[low] = second;
  values[high] = first;
}

/// Sorts the sizes in each tile of `from` into `to`, or with `only_merge` does the near steps of a longer merge.
template <class Real>
__global__ void sort_tiles(Lists<Real> from, Lists<Real> to, unsigned tiles, int span, bool only_merge) {
  Real* tile = shared_at<Real>(0);
  const Index row = blockIdx.x / tiles;
  const Index begin = Index{blockIdx.x % tiles} * span;
  const auto length = static_cast<int>(min(to.length - begin, Index{span}));
  for (int i = threadIdx.x; i < length; i += blockDim.x) tile[i] = fabs(from.values[row * from.pitch + begin + i]);
  __syncthreads();
  for (int size = only_merge ? span : 2; size <= span; size *= 2) {
    for (int distance = size / 2; distance > 0; distance /= 2) {
      const int pairs = ((length + 2 * distance - 1) & -(2 * distance)) / 2;
      for (int pair = threadIdx.x; pair < pairs; pair += blockDim.x) {
        exchange(tile, length, pair, distance, !only_merge && 2 * distance == size);
      }
      __syncthreads();
    }
  }
  for (int i = threadIdx.x; i < length; i += blockDim.x) to.values[row * to.pitch + begin + i] = tile[i];
}

template <class Real>
__global__ void exchange_far(Lists<Real> lists, unsigned blocks_per_row, Index distance, bool first_step) {
  const Index pair = Index{blockIdx.x % blocks_per_row} * sort_threads + threadIdx.x;
  exchange(lists.values + blockIdx.x / blocks_per_row * lists.pitch, lists.length, pair, distance, first_step);
}

template <class Real>
void sort_sizes(const Gpu& gpu, const Lists<Real>& bands, const Lists<Real>& sorted, Index rows) {
  const auto padded = static_cast<Index>(std::bit_ceil<std::uint64_t>(bands.length));
  const auto span = static_cast<int>(std::min<Index>(padded, tile_length));
  const auto tiles = static_cast<unsigned>(ceil_div(bands.length, span));
  const auto in_tiles = [&](const Lists<Real>& from, bool only_merge) {
    const int threads = std::clamp(span / 2, warp_size, sort_threads);
    launch(gpu, doing, sort_tiles<Real>, {rows * tiles, threads, span * Index{sizeof(Real)}}, from, sorted, tiles, span,
           only_merge);
  };
  in_tiles(bands, false);
  const auto blocks_per_row = static_cast<unsigned>(padded / 2 / sort_threads);
  for (Index size = 2 * span; size <= padded; size *= 2) {
    for (Index distance = size / 2; distance >= span; distance /= 2) {
      launch(gpu, doing, exchange_far<Real>, {rows * blocks_per_row, sort_threads}, sorted, blocks_per_row, distance,
             2 * distance == size);
    }
    in_tiles(sorted, true);
  }
}

template <class Real>
__device__ double sigma_of(const CutoffRule& rule, const Bands<Real>& bands, Index row, int j) {
  return rule.sigma_for(j, bands.sigmas + row * bands.levels, bands.states[row].centring().gain());
}

/// By a block, of whole warps: writes the cutoff with the least of its threads' risks.
template <class Real>
__device__ void write_best(const SureSearch<Real>& search, typename SureSearch<Real>::Choice best, Real* cutoff) {
  __shared__ double risks[warp_size];
  __shared__ Index positions[warp_size];
  best = warp_reduce(best, [](auto one, const auto& other) {
    one.improve(other);
    return one;
  });
  if (lane_number() == 0) {
    risks[warp_number()] = best.risk;
    positions[warp_number()] = best.position;
  }
  __syncthreads();
  if (threadIdx.x != 0) return;
  for (int warp = 1; warp < warp_count(); ++warp) best.improve({risks[warp], positions[warp]});
  *cutoff = search.cutoff(best);
}

/// A block for each row, in which each thread takes one run at a time.
template <class Real>
__global__ void __launch_bounds__(search_threads)
    find_least_risk(const __grid_constant__ CutoffRule rule, const __grid_constant__ Bands<Real> bands,
                    const Spare<Real> sorted, int j) {
  using Search = SureSearch<Real>;
  __shared__ double totals[search_threads];
  const Index row = blockIdx.x;
  const Search search{sorted.band(bands, row, j), bands.length[j], sigma_of(rule, bands, row, j)};

  typename Search::Choice best;
  double total = 0;
  for (Index round = 0; round < search.length; round += blockDim.x * Search::run_length) {
    const Index begin = round + threadIdx.x * Search::run_length;
    totals[threadIdx.x] = search.run_total(begin);
    __syncthreads();
    double earlier_total = 0;
    for (unsigned run = 0; run < blockDim.x; ++run) {
      if (run == threadIdx.x) earlier_total = total;
      total += totals[run];
    }
    __syncthreads();
    search.try_run(begin, earlier_total, best);
  }
  write_best(search, best, bands.cutoffs + row * bands.levels + j - 1);
}

/// Where a short band's arrays are in shared memory, in bytes. The sorted sizes come first, and the sums take the place
/// of the bins and their keys.
struct Counting {
  int bins;
  int ends;
  int keys;
  int totals;
  int bytes;

  Counting(int length, int value_bytes) : bins(static_cast<int>(round_up(length, warp_size))) {
    const auto runs = static_cast<int>(ceil_div(length, warp_size));
    ends = static_cast<int>(round_up(length * value_bytes, packet_bytes));
    keys = ends + bins * static_cast<int>(sizeof(unsigned));
    totals = std::max<int>(keys + ends, ends + (length + runs) * sizeof(double));
    bytes = totals + runs * static_cast<int>(sizeof(double));
  }
};

/// By a block: turns counts, whose number is a multiple of the warp's size, into the sums of those before them.
__device__ void sum_counts_before(unsigned* counts, int size) {
  __shared__ unsigned totals[most_counting_warps];
  const int share = (size / warp_size + warp_count() - 1) / warp_count() * warp_size;
  const int begin = warp_number() * share + lane_number();
  const int end = min(size, (warp_number() + 1) * share);
  unsigned own = 0;
  for (int i = begin; i < end; i += warp_size) own += counts[i];
  own = warp_sum(own);
  if (lane_number() == 0) totals[warp_number()] = own;
  __syncthreads();
  auto total = static_cast<int>(warp_sum(lane_number() < warp_number() ? totals[lane_number()] : 0U));
  for (int i = begin; i < end; i += warp_size) counts[i] = sum_before(static_cast<int>(counts[i]), total);
  __syncthreads();
}

/// By a block. Sizes go to bins, evenly by their keys between the least that is not zero and the greatest, so that few
/// share one. Each then counts those before it in its bin. Zeros have the first bin, and need no order.
template <class Real>
__device__ void sort_by_counting(const Real* band, int length, const Counting& room) {
  __shared__ Key<Real> limits[2][most_counting_warps];
  auto* ends = shared_at<unsigned>(room.ends);
  auto* keys = shared_at<Key<Real>>(room.keys);
  const auto for_each = [&](int count, auto body) {
    for (int i = threadIdx.x; i < count; i += blockDim.x) body(i);
  };

  Key<Real> greatest = 0;
  Key<Real> negated_least = 0;
  for_each(length, [&](int i) {
    greatest = max(greatest, magnitude_key(band[i]));
    negated_least = max(negated_least, 0 - magnitude_key(band[i]));
  });
  for_each(room.bins, [&](int bin) { ends[bin] = 0; });
  greatest = warp_max(greatest);
  negated_least = warp_max(negated_least);
  if (lane_number() == 0) {
    limits[0][warp_number()] = greatest;
    limits[1][warp_number()] = negated_least;
  }
  __syncthreads();
  greatest = warp_max(limits[0][lane_number() % warp_count()]);
  const Key<Real> least = 0 - warp_max(limits[1][lane_number() % warp_count()]);
  // Any scale would sort, since rounding keeps the order.
  const float scale = static_cast<float>(room.bins - 3) / (static_cast<float>(greatest - least) + 1);
  const auto bin_of = [&](Key<Real> key) {
    return key == 0 ? 0 : 1 + static_cast<int>(static_cast<float>(key - least) * scale);
  };

  for_each(length, [&](int i) { atomicAdd(ends + bin_of(magnitude_key(band[i])), 1U); });
  __syncthreads();
  sum_counts_before(ends, room.bins);
  for_each(length, [&](int i) { keys[atomicAdd(ends + bin_of(magnitude_key(band[i])), 1U)] = magnitude_key(band[i]); });
  __syncthreads();
  for_each(length, [&](int i) {
    const Key<Real> key = keys[i];
    int place = i;
    if (const int bin = bin_of(key); bin > 0) {
      place = ends[bin - 1];
#pragma unroll 1
      for (int other = place, end = ends[bin]; other < end; ++other) place += keys[other] < key + (other < i);
    }
    shared_at<Key<Real>>(0)[place] = key;
  });
  __syncthreads();
}

/// A block for each row.
template <class Real>
__global__ void __launch_bounds__(most_counting_warps* warp_size)
    sort_and_search(const __grid_constant__ CutoffRule rule, const __grid_constant__ Bands<Real> bands, int j,
                    const Counting room) {
  using Search = SureSearch<Real>;
  constexpr int run_length = Search::run_length;
  const Index row = blockIdx.x;
  const auto length = static_cast<int>(bands.length[j]);
  const Search search{shared_at<Real>(0), length, sigma_of(rule, bands, row, j)};
  sort_by_counting(bands.band(row, j), length, room);

  // A gap after each run gives each its own bank.
  const auto sum_at = [&](int i) -> double& { return shared_at<double>(room.ends)[i + i / run_length]; };
  auto* totals = shared_at<double>(room.totals);
  const int runs = (length + run_length - 1) / run_length;
  for (int i = threadIdx.x; i < length; i += blockDim.x) sum_at(i) = search.square(i);
  __syncthreads();
  for (int run = threadIdx.x; run < runs; run += blockDim.x) {
    double* sums = &sum_at(run * run_length);
    double sum = 0;
#pragma unroll
    for (int i = 0; i < run_length; ++i) {
      if (run * run_length + i < length) sums[i] = sum += sums[i];
    }
    totals[run] = sum;
  }
  __syncthreads();
  if (threadIdx.x == 0) {
    double total = 0;
#pragma unroll 8
    for (int run = 0; run < runs; ++run) total += std::exchange(totals[run], total);
  }
  __syncthreads();
  typename Search::Choice best;
  for (int i = threadIdx.x; i < length; i += blockDim.x)
    best.improve(search.choice(i, totals[i / run_length] + sum_at(i)));
  write_best(search, best, bands.cutoffs + row * bands.levels + j - 1);
}

}  // namespace

template <class Real>
void choose_by_sure(const Gpu& gpu, const CutoffRule& rule, const Bands<Real>& bands, const Spare<Real>& spare) {
  for (int j = 1; j <= bands.levels; ++j) {
    if (!rule.shrunk.has(j)) continue;
    const Index length = bands.length[j];
    const Counting room(static_cast<int>(std::min<Index>(length, longest_counted)), sizeof(Real));
    // A kibibyte is left for the kernel's fixed arrays.
    if (length <= longest_counted && room.bytes + kibibyte <= gpu.info().shared_bytes_per_block) {
      const Index warps = std::min<Index>(ceil_div(length, sizes_per_counting_thread * warp_size), most_counting_warps);
      launch(gpu, doing, sort_and_search<Real>, {bands.rows, warps * warp_size, room.bytes}, rule, bands, j, room);
      continue;
    }
    sort_sizes<Real>(gpu, {bands.band(0, j), bands.pitch, length}, {spare.band(bands, 0, j), spare.pitch, length},
                     bands.rows);
    launch(gpu, doing, find_least_risk<Real>, {bands.rows, search_threads}, rule, bands, spare, j);
  }
}

template void choose_by_sure(const Gpu&, const CutoffRule&, const Bands<float>&, const Spare<float>&);
template void choose_by_sure(const Gpu&, const CutoffRule&, const Bands<double>&, const Spare<double>&);

}  // namespace rankfold::denoise
