// What becomes of keys, besides entering lists. A warp takes a line or, if they are few, a share of one.

#include <cub/device/device_segmented_radix_sort.cuh>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>

#include "core/gpu/cuda_for_each.cuh"
#include "core/gpu/cuda_warp.cuh"
#include "kernels/search/cuda/steps.hpp"
#include "kernels/topk/cuda_offers.cuh"

namespace rankfold::search {
namespace {

using topk::Offer, topk::OfferLine, topk::Offers, topk::Selection;

constexpr int block_warps = 8, block_threads = block_warps * warp_size;
constexpr int lane_offers = 6, warp_offers = lane_offers * warp_size;

struct LinesTask {
  Measure measure;
  Selection selection;
  Offers offers;
  Index lines;
  int shares;
  bool are_squares = false;

  __device__ double value_of(Offer offer) const {
    // The root of 0 would take a slow path.
    return are_squares && offer.score != 0 ? sqrt(-offer.score) : turned(measure, offer.score);
  }

  /// Warps beyond the last share repeat its line, and have nothing to read.
  __device__ unsigned own_line() const { return min(own_number() / shares, static_cast<unsigned>(lines - 1)); }
  __device__ unsigned own_share() const { return own_number() - own_line() * shares; }
  static __device__ unsigned own_number() { return blockIdx.x * block_warps + warp_number(); }

  Grid grid() const { return {ceil_div(lines * shares, block_warps), block_threads}; }
};

/// Calls `take(offers, bits)` with what the lanes read of the warp's share, in order, wherever any ranks before the
/// bar.
template <class Take>
__device__ __forceinline__ void read_share(const LinesTask& task, const OfferLine& line, Offer bar, const Take& take) {
  const unsigned share = task.own_share();
  const unsigned length = ((line.count + task.shares - 1) / task.shares + warp_offers - 1) / warp_offers * warp_offers;
  const unsigned end = share < task.shares ? min((share + 1) * length, line.count) : 0;
  for (unsigned first = share * length; first < end; first += warp_offers) {
    if (first + warp_offers < end) line.prefetch(first + warp_offers + lane_number() * lane_offers);
    Offer own[lane_offers];
    const unsigned bits = line.read<warp_size>(first + lane_number(), bar, own);
    if (__any_sync(whole_warp, bits)) take(own, bits);
  }
}

/// Calls `put(slot, offer)` for the offers whose bits are set, in order from `next` on, and returns the slot after
/// them.
template <class Put>
__device__ __forceinline__ Index deal_slots(const Offer (&own)[lane_offers], unsigned bits, Index next,
                                            const Put& put) {
#pragma unroll
  for (int i = 0; i < lane_offers; ++i) {
    const unsigned lanes = __ballot_sync(whole_warp, bits >> i & 1);
    if (bits >> i & 1) put(next + __popc(lanes & ((1U << lane_number()) - 1)), own[i]);
    next += __popc(lanes);
  }
  return next;
}

__device__ unsigned count_share(const LinesTask& task, const OfferLine& line) {
  unsigned count = 0;
  read_share(task, line, line.bar_for(), [&](const auto&, unsigned bits) { count += __popc(bits); });
  return warp_sum(count);
}

/// Returns the first of so many slots for this warp. All share one counter, at which single warps would queue.
__device__ Index take_slots_together(const topk::PairCollector& pairs, unsigned count) {
  __shared__ Index firsts[block_warps];
  if (lane_number() == 0) firsts[warp_number()] = count;
  __syncthreads();
  if (threadIdx.x == 0) {
    Index total = 0;
    for (const Index own : firsts) total += own;
    Index next = total > 0 ? pairs.take_slots(total) : 0;
    for (Index& own : firsts) own = (next += own) - own;
  }
  __syncthreads();
  return firsts[warp_number()];
}

__global__ void __launch_bounds__(block_threads)
    overflow_kernel(const __grid_constant__ LinesTask task, Range tile, Report* report) {
  if (report->are_all_finite) return;
  const OfferLine line(task.selection, task.offers, task.own_line());
  read_share(task, line, {overflowed, INT32_MAX}, [&](const auto& own, unsigned bits) {
    deal_slots(own, bits, 0, [&](Index, Offer offer) {
      atomicMin(&report->overflow, line.probe * tile.size() + line.match_of(offer).index - tile.begin);
    });
  });
}

// A warp counts its pairs first, and then reads them again.
__global__ void __launch_bounds__(block_threads)
    collect_kernel(const __grid_constant__ LinesTask task, topk::PairCollector pairs) {
  const OfferLine line(task.selection, task.offers, task.own_line());
  const unsigned count = count_share(task, line);
  if (lane_number() == 0 && count > 0) pairs.count(line.probe, count);
  Index next = take_slots_together(pairs, count);
  if (count == 0 || pairs.only_counts_from(next)) return;
  read_share(task, line, line.bar_for(), [&](const auto& own, unsigned bits) {
    next = deal_slots(own, bits, next, [&](Index slot, Offer offer) {
      pairs.put(slot, line.probe, line.match_of(offer).index, task.value_of(offer));
    });
  });
}

// A line's `steps` are its first place, and then the pairs of each share but the last.
__global__ void __launch_bounds__(block_threads)
    steps_kernel(const __grid_constant__ LinesTask task, topk::PairCollector pairs, Index* steps) {
  if (task.own_share() >= task.shares) return;
  const OfferLine line(task.selection, task.offers, task.own_line());
  const unsigned later = (task.own_share() + 1) % task.shares;
  const Index step = later > 0 ? count_share(task, line) : pairs.places.next[pairs.in_block(line.probe)];
  if (lane_number() == 0) steps[task.own_line() * task.shares + later] = step;
}

__global__ void __launch_bounds__(block_threads)
    place_kernel(const __grid_constant__ LinesTask task, topk::PairCollector pairs, const Index* steps) {
  const OfferLine line(task.selection, task.offers, task.own_line());
  Index* of_probe = pairs.places.next + pairs.in_block(line.probe);
  const Index* own_steps = task.shares > 1 ? steps + task.own_line() * task.shares : of_probe;
  const unsigned share = task.own_share();
  Index next = 0;
  for (int i = lane_number(); i <= share && share < task.shares; i += warp_size) next += own_steps[i];
  const Index first = next = warp_sum(next);
  read_share(task, line, line.bar_for(), [&](const auto& own, unsigned bits) {
    next = deal_slots(own, bits, next, [&](Index slot, Offer offer) {
      pairs.place(slot, line.probe, line.match_of(offer).index, task.value_of(offer));
    });
  });
  if (lane_number() == 0 && share + 1 == task.shares) *of_probe = next;
  take_slots_together(pairs, static_cast<unsigned>(next - first));
}

__global__ void __launch_bounds__(block_threads) turn_kernel(Measure measure, topk::Lists lists) {
  const Index place = Index{blockIdx.x} * block_threads + threadIdx.x;
  if (place < lists.probes * lists.top) lists.scores[place] = turned(measure, lists.scores[place]);
}

LinesTask task_for(const Selection& selection, const Offers& offers, Index probes) {
  constexpr Index most_shares_of_line = 2048;
  const Index lines = offers.lines(probes);
  const Index shares = std::min(most_line_shares / lines, ceil_div(offers.count, 4 * warp_offers));
  return {{}, selection, offers, lines, static_cast<int>(std::clamp<Index>(shares, 1, most_shares_of_line))};
}

/// Where a line of survivors starts or, with their counts, ends.
struct EdgeOfLine {
  int capacity;
  const int* counts;

  RANKFOLD_HD int operator()(int line) const { return line * capacity + (counts ? counts[line] : 0); }
};

}  // namespace

void find_overflow(const Gpu& gpu, const Selection& selection, const Offers& offers, Index probes, Range tile,
                   Report* report) {
  const LinesTask task = task_for(selection, offers, probes);
  launch(gpu, "checking sums", overflow_kernel, task.grid(), task, tile, report);
}

void take_pairs(const Gpu& gpu, Measure measure, bool are_squares, const Selection& selection, const Offers& offers,
                Index probes, const topk::PairCollector& pairs, Index* steps) {
  constexpr const char* doing = "listing pairs";
  LinesTask task = task_for(selection, offers, probes);
  task.measure = measure;
  task.are_squares = are_squares;
  const Grid grid = task.grid();
  if (!pairs.places.next) return launch(gpu, doing, collect_kernel, grid, task, pairs);
  if (task.shares > 1) launch(gpu, doing, steps_kernel, grid, task, pairs, steps);
  launch(gpu, doing, place_kernel, grid, task, pairs, steps);
}

void list_placed(const Gpu& gpu, const topk::PairCollector& pairs, Index probes, int* list, Report* report) {
  for_each(gpu, probes, [=] __device__(Index probe) {
    if (pairs.places.next[pairs.in_block(probe)] >= 0) list[atomicAdd(&report->placed, 1)] = static_cast<int>(probe);
  });
}

int* sort_by_row(const Gpu& gpu, const topk::Survivors& survivors, Index probes, Index rows) {
  cub::DoubleBuffer<int> tables(survivors.rows, reinterpret_cast<int*>(survivors.uppers));
  const auto edges = [&](const int* counts) {
    return thrust::make_transform_iterator(thrust::counting_iterator<int>(0),
                                           EdgeOfLine{static_cast<int>(survivors.capacity), counts});
  };
  // With two tables it needs no more room, but must be shown some.
  std::size_t bytes = device_alignment;
  check_cuda(cub::DeviceSegmentedRadixSort::SortKeys(
                 survivors.rows, bytes, tables, static_cast<int>(probes * survivors.capacity), static_cast<int>(probes),
                 edges(nullptr), edges(survivors.counts), 0,
                 static_cast<int>(std::bit_width(static_cast<std::uint64_t>(rows))), gpu.stream()),
             "sorting pairs");
  return tables.Current();
}

void turn(const Gpu& gpu, Measure measure, topk::Lists lists) {
  if (!is_distance(measure)) return;
  launch(gpu, "writing distances", turn_kernel, {ceil_div(lists.probes * lists.top, block_threads), block_threads},
         measure, lists);
}

}  // namespace rankfold::search
