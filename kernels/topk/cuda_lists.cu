// Merges a block of scores into each probe's sorted list. One thread block serves one probe, or a piece of its line.
//
// Scores that beat the last one wanted gather in shared memory. When that is full, a quickselect keeps little more than
// a list's worth, whose last then turns more scores away. What is left is sorted, and merged into the list in place.

#include "core/gpu/cuda_for_each.cuh"
#include "kernels/topk/cuda_offers.cuh"
#include "kernels/topk/cuda_sorted.cuh"
#include "kernels/topk/full_lists.hpp"

template void rankfold::for_each(const Gpu&, Index, const topk::TallyLists&);

namespace rankfold::topk {
namespace {

using namespace sorted;

__global__ void clear_kernel(Lists lists) {
  const Index place = Index{blockIdx.x} * block_threads + threadIdx.x;
  if (place < lists.probes * lists.top) lists.set(place, empty_place());
}

/// For each thread: the offers that a block holds, the places in a list that it can trim them to, and the scores that
/// it reads between two barriers.
constexpr int held_offers = 9, trimmed_places = 4, round_scores = 4;

/// The offers that a block has admitted, in any order. All its threads make each call.
template <int threads>
class Admitted {
 public:
  static constexpr int capacity = threads * held_offers;

  __device__ explicit Admitted(Offer* held) : offers(held) {}

  /// Adds the offers whose bits are set, unless it would then have more than `room`.
  template <int size>
  __device__ __forceinline__ bool add(const Offer (&own)[size], unsigned bits, int room) {
    using Scan = cub::BlockScan<int, threads, cub::BLOCK_SCAN_WARP_SCANS>;
    __shared__ typename Scan::TempStorage scan;
    if (!__syncthreads_or(bits)) return true;
    int before, total;
    Scan(scan).ExclusiveSum(__popc(bits), before, total);
    if (count + total > room) return false;
    Offer* next = offers + count + before;
#pragma unroll
    for (int i = 0; i < size; ++i) {
      if (bits >> i & 1) *next++ = own[i];
    }
    count += total;
    return true;
  }

  /// Keeps from `least` to `most` of the best, and returns the last of those. It has more.
  __device__ __forceinline__ Offer trim(int least, int most) {
    Offer own[held_offers];
    const int first = threadIdx.x * held_offers;
    const unsigned real = (1U << max(min(count - first, held_offers), 0)) - 1;
#pragma unroll
    for (int i = 0; i < held_offers; ++i) own[i] = offers[first + i];
    for (unsigned undecided = real, draw = threadIdx.x + 1;;) {
      // Offers may come in order, so the pivot is a random one.
      constexpr unsigned place_bits = 0xfff;
      draw *= 0x9e3779b9;
      draw ^= draw >> 15;
      const unsigned later = undecided & ~0U << draw % 8, offered = __ffs(later ? later : undecided) - 1;
      const unsigned chosen = block_max(undecided ? (draw & ~place_bits) | (first + offered) : 0) & place_bits;
      const Offer pivot = offers[chosen];
      unsigned reaching = real;
#pragma unroll
      for (int i = 0; i < held_offers; ++i) {
        if (ranks_before(pivot, own[i])) reaching &= ~(1U << i);
      }
      const int rank = block_sum(__popc(reaching));
      if (rank >= least && rank <= most) {
        count = 0;
        add(own, reaching, capacity);
        __syncthreads();
        return pivot;
      }
      undecided &= rank < least ? ~reaching : reaching;
      if (undecided && chosen == first + offered) undecided &= ~(1U << offered);
    }
  }

  Offer* offers;
  int count = 0;
};

/// Sorted offers, as a list's merge reads them.
struct AsMatches {
  const Offer* offers;
  Index first_row;

  __device__ Match operator[](Index place) const { return {offers[place].score, first_row + offers[place].index}; }
};

// If a line has several blocks, each fills one of `pieces`, with what would enter the probe's list.
template <int threads>
__global__ void __launch_bounds__(threads, blocks_that_fit(threads, 768 / threads))
    select_kernel(const __grid_constant__ Selection selection, const __grid_constant__ Offers offers, Lists lists,
                  Lists pieces) {
  constexpr int at_once = threads * round_scores, sorted_at_once = threads * per_thread;
  __shared__ alignas(16) Offer held[Admitted<threads>::capacity];
  Admitted<threads> admitted(held);
  const OfferLine line(selection, offers, blockIdx.x);
  const auto top = static_cast<int>(lists.top), enough = min(top + top / 2 + 8, sorted_at_once);
  const bool trims = top <= threads * trimmed_places;
  Offer bar = line.bar_for(lists.of(line.probe).last());
  bool is_empty = gridDim.y > 1 || lists.of(line.probe)[0].index < 0;
  const int stride = gridDim.y * at_once;
  for (int start = blockIdx.y * at_once;;) {
    for (; start < line.count; start += stride) {
      line.prefetch(start + 2U * stride + threadIdx.x * round_scores);
      Offer own[round_scores];
      const unsigned bits = line.read<threads>(start + threadIdx.x, bar, own);
      if (!admitted.add(own, bits, trims ? admitted.capacity : sorted_at_once)) break;
    }
    if (admitted.count == 0) return;
    __syncthreads();
    if (trims && admitted.count > enough) bar = admitted.trim(top, enough);
    if (trims && start < line.count) continue;
    const Lists list = gridDim.y > 1 ? pieces.of(blockIdx.x * gridDim.y + blockIdx.y) : lists.of(line.probe);
    sort_matches<threads>(held, admitted.count);
    merge_matches<threads>(list, is_empty ? 0 : top, AsMatches{held, offers.first_row}, admitted.count, 0);
    if (start >= line.count) return;
    __syncthreads();
    admitted.count = 0;
    is_empty = false;
    if (const Offer last = line.bar_for(list.last()); ranks_before(last, bar)) bar = last;
  }
}

// A list of one needs no sorting. A warp takes a line.
__global__ void __launch_bounds__(block_threads)
    select_one_kernel(const __grid_constant__ Selection selection, const __grid_constant__ Offers offers, Lists lists,
                      Index lines) {
  const Index number = Index{blockIdx.x} * warp_count() + warp_number();
  if (number >= lines) return;
  const OfferLine line(selection, offers, number);
  const Offer bar = line.bar_for(lists.of(line.probe).last());
  Offer best = bar;
  for (int start = 0; start < line.count; start += warp_size * round_scores) {
    Offer own[round_scores];
    const unsigned bits = line.read<warp_size>(start + lane_number(), best, own);
#pragma unroll
    for (int i = 0; i < round_scores; ++i) {
      if (bits >> i & 1 && ranks_before(own[i], best)) best = own[i];
    }
  }
  for (int distance = 1; distance < warp_size; distance *= 2) {
    const Offer other{from_partner(best.score, distance), from_partner(best.index, distance)};
    if (ranks_before(other, best)) best = other;
  }
  if (lane_number() == 0 && ranks_before(best, bar)) lists.set(line.probe, line.match_of(best));
}

constexpr const char* selecting = "selecting the best scores";

void keep_best_of_whole_lines(const Gpu& gpu, const Selection& selection, const Offers& offers, Lists lists) {
  constexpr Index enough_threads = 1 << 16;
  const Index lines = offers.lines(lists.probes);
  // Small blocks wait less for each other, but few of them on long lines would not fill the GPU.
  const auto suits = [&](Index threads) {
    return lists.top <= threads * trimmed_places &&
           (lines * threads >= enough_threads || offers.count <= threads * held_offers);
  };
  const auto select = [&](auto kernel, int threads) {
    launch(gpu, selecting, kernel, {lines, threads}, selection, offers, lists, Lists{});
  };
  if (lists.top == 1 && suits(warp_size))
    return launch(gpu, selecting, select_one_kernel, {ceil_div(lines * warp_size, block_threads), block_threads},
                  selection, offers, lists, lines);
  if (suits(32)) return select(select_kernel<32>, 32);
  if (suits(64)) return select(select_kernel<64>, 64);
  if (suits(128)) return select(select_kernel<128>, 128);
  select(select_kernel<block_threads>, block_threads);
}

}  // namespace

void keep_best(const Gpu& gpu, const Selection& selection, const Offers& offers, Lists lists, SortingRoom room) {
  if (lists.top > most_short_places) return keep_best_in_long_lists(gpu, selection, offers, lists, room);
  const Index lines = offers.lines(lists.probes);
  // Lines with counts of their own are mostly short.
  const Index each =
      offers.counts ? 1 : std::min(offers.count / least_piece_slots(lists.top), room.pieces.probes / lines);
  if (each < 2) return keep_best_of_whole_lines(gpu, selection, offers, lists);
  Lists pieces = room.pieces;
  pieces.probes = lines * each;
  clear(gpu, pieces);
  launch(gpu, selecting, select_kernel<block_threads>,
         {.blocks = lines, .block_threads = block_threads, .block_rows = each}, selection, offers, lists, pieces);
  const Index slots = each * lists.top;
  keep_best_of_whole_lines(gpu, {},
                           {.scores = pieces.scores,
                            .pitch = slots,
                            .count = slots,
                            .first_row = offers.first_row,
                            .indices = pieces.indices,
                            .probes = offers.probes},
                           lists);
}

void clear(const Gpu& gpu, Lists lists) {
  const Index blocks = ceil_div(lists.probes * lists.top, block_threads);
  launch(gpu, "clearing the lists", clear_kernel, {blocks, block_threads}, lists);
}

}  // namespace rankfold::topk
