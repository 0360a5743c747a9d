// Merges a block of scores into each probe's sorted list. One thread block serves one probe, or a piece of its line.
//
// Scores that beat the last one wanted gather in shared memory. When that is full, a quickselect keeps little more than
// a list's worth, whose last then turns more scores away. What is left is sorted, and merged into the list in place.

#include "core/gpu/cuda_for_each.cuh"
#include "core/gpu/cuda_prefetch.cuh"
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

/// For each thread: the matches that a block holds, the places in a list that it can trim them to, and the scores that
/// it reads between two barriers.
constexpr int held_matches = 8, trimmed_places = 4, round_scores = 4;

/// Keeps from `least` to `most` of the best matches, in any order, and returns the last of those. There are more.
template <int threads>
__device__ Match trim(Match* matches, int count, int least, int most, int& kept) {
  Match own[held_matches];
  unsigned undecided = 0;
#pragma unroll
  for (int i = 0; i < held_matches; ++i) {
    const int place = i * threads + threadIdx.x;
    own[i] = place < count ? matches[place] : empty_place();
    undecided |= unsigned{place < count} << i;
  }
  for (unsigned draw = threadIdx.x + 1;;) {
    // Matches may come in order, so the pivot is a random one.
    constexpr unsigned places = held_matches * threads;
    draw *= 0x9e3779b9;
    draw ^= draw >> 15;
    const unsigned turn = draw % held_matches;
    const unsigned offered = (__ffs((undecided | undecided << held_matches) >> turn) - 1 + turn) % held_matches;
    const unsigned place = offered * threads + threadIdx.x;
    const unsigned chosen = block_max(undecided ? (draw & ~(places - 1)) | place : 0) % places;
    const Match pivot = matches[chosen];
    unsigned reaching = 0;
#pragma unroll
    for (int i = 0; i < held_matches; ++i) reaching |= unsigned{!ranks_before(pivot, own[i])} << i;
    const int rank = block_sum(__popc(reaching));
    if (rank < least || rank > most) {
      undecided &= rank < least ? ~reaching : reaching & ~(unsigned{place == chosen} << offered);
      continue;
    }
    if (threadIdx.x == 0) kept = 0;
    __syncthreads();
    int before = 0;
    int next = sum_before(__popc(reaching), before);
    next += from_lane(lane_number() == 0 ? atomicAdd(&kept, before) : 0, 0);
#pragma unroll
    for (int i = 0; i < held_matches; ++i) {
      if (reaching >> i & 1) matches[next++] = own[i];
    }
    __syncthreads();
    return pivot;
  }
}

// If a line has several blocks, each fills one of `pieces`, with what would enter the probe's list.
template <int threads>
__global__ void __launch_bounds__(threads, 768 / threads)
    select_kernel(Selection selection, Offers offers, Lists lists, Lists pieces) {
  constexpr int at_once = threads * round_scores;
  __shared__ Match buffer[threads * held_matches];
  __shared__ int buffered;
  const Index line = blockIdx.x, probe = offers.probe_of(line), count = offers.count_of(line);
  const Index stride = Index{gridDim.y} * at_once;
  const Lists list = gridDim.y > 1 ? pieces.of(line * gridDim.y + blockIdx.y) : lists.of(probe);
  const auto top = static_cast<int>(list.top), enough = min(top + top / 2 + 8, threads * per_thread);
  const bool trims = top <= threads * trimmed_places;
  const int room = threads * (trims ? held_matches : per_thread);
  Match last = lists.of(probe).last();
  Index length = list[0].index < 0 ? 0 : top;
  if (threadIdx.x == 0) buffered = 0;
  __syncthreads();

  const auto make_room = [&](bool is_last) {
    const int held = min(buffered, room);
    __syncthreads();
    if (trims && held > enough) last = trim<threads>(buffer, held, top, enough, buffered);
    if (held == 0 || (trims && !is_last)) return;
    const int fresh = min(buffered, room);
    sort_matches<threads>(buffer, fresh);
    if (threadIdx.x == 0) buffered = 0;
    merge_matches<threads>(list, length, buffer, fresh, 0);
    __syncthreads();
    if (!is_last && ranks_before(list.last(), last)) last = list.last();
    length = top;
  };

  for (Index start = blockIdx.y * at_once; start < count; start += stride) {
    const Index first = start + threadIdx.x, ahead = start + 2 * stride + threadIdx.x * round_scores;
    if (!offers.columns && ahead < count) prefetch_line(offers.scores + line * offers.pitch + ahead);
    double scores[round_scores];
#pragma unroll
    for (int i = 0; i < round_scores; ++i)
      scores[i] = first + i * threads < count ? offers.score_at(line, first + i * threads) : NAN;
    for (bool is_full = true; is_full;) {
      is_full = false;
#pragma unroll
      for (int i = 0; i < round_scores; ++i) {
        if (!(scores[i] >= last.score)) continue;
        const Match match{scores[i], offers.index_at(line, first + i * threads)};
        if (!selection.admits(probe, match, last)) continue;
        const int slot = atomicAdd(&buffered, 1);
        is_full |= slot >= room;
        if (slot >= room) continue;
        buffer[slot] = match;
        scores[i] = NAN;
      }
      is_full = __syncthreads_or(is_full);
      if (is_full || start + stride >= count) make_room(!is_full);
    }
  }
}

constexpr const char* selecting = "selecting the best scores";

void keep_best_of_whole_lines(const Gpu& gpu, const Selection& selection, const Offers& offers, Lists lists) {
  constexpr Index enough_threads = 1 << 16;
  const Index lines = offers.lines(lists.probes);
  // Small blocks wait less for each other, but few of them on long lines would not fill the GPU.
  const auto suits = [&](Index threads) {
    return lists.top <= threads * trimmed_places &&
           (lines * threads >= enough_threads || offers.count <= threads * held_matches);
  };
  const auto select = [&](auto kernel, int threads) {
    launch(gpu, selecting, kernel, {lines, threads}, selection, offers, lists, Lists{});
  };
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
  keep_best_of_whole_lines(
      gpu, {},
      {.scores = pieces.scores, .pitch = slots, .count = slots, .indices = pieces.indices, .probes = offers.probes},
      lists);
}

void clear(const Gpu& gpu, Lists lists) {
  const Index blocks = ceil_div(lists.probes * lists.top, block_threads);
  launch(gpu, "clearing the lists", clear_kernel, {blocks, block_threads}, lists);
}

}  // namespace rankfold::topk
