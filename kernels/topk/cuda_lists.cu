// Merges a block of scores into each probe's sorted list. One thread block serves one probe, or a piece of its line.
//
// Once a list is full, nearly every score fails the test against its last entry, so the cost is one read of the scores.
// Those that pass gather in shared memory, are sorted there, and are merged into the list in place.

#include "core/gpu/cuda_for_each.cuh"
#include "core/gpu/cuda_warp.cuh"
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

/// Orders as a score does, but for ties.
__device__ int leading_word(double score) {
  return reordered(static_cast<int>(bits_as<std::int64_t>(score + 0.0) >> 32));
}

/// Sorting costs much more than counting. So the block finds a leading word that at least `top` of its first matches
/// reach, and if it can no more than `enough`. `match_at(i)` is a thread's own, of which it has so many.
template <class MatchAt>
__device__ int find_floor(const MatchAt& match_at, Index count, int top, int enough) {
  constexpr int most_words = 32, at_once = 4;
  constexpr unsigned bias = 1U << 31;  // makes the words unsigned, so that 0 can stand for no match
  unsigned words[most_words], high = 0;
  const auto for_each_word = [&](const auto& take) {
#pragma unroll
    for (int i = 0; i < most_words; ++i) {
      if (i % at_once == 0 && i >= count) break;
      take(i);
    }
  };
  for_each_word([&](int i) {
    const Match match = match_at(i);
    high = max(high, words[i] = match.index < 0 ? 0 : leading_word(match.score) ^ bias);
  });
  high = block_max(high);
  // It is mostly within a few powers of two of the greatest.
  unsigned low = 0;
  for (unsigned step = 1 << 20, left = ~0U; left > enough && low < high; step = min(step, 1U << 29) * 4) {
    const unsigned middle = high - min((high - low) / 2, step);
    unsigned reaching = 0;
    for_each_word([&](int i) { reaching += words[i] >= middle; });
    reaching = block_sum(reaching);
    if (reaching < top) high = middle - 1;
    if (reaching >= top) low = middle, left = reaching;
  }
  return static_cast<int>(low ^ bias);
}

// If a line has several blocks, each fills one of `pieces`, with what would enter the probe's list.
template <int threads>
__global__ void __launch_bounds__(threads, 1024 / threads)
    select_kernel(Selection selection, Offers offers, Lists lists, Lists pieces) {
  constexpr int at_once = threads * per_thread;
  __shared__ Match buffer[2 * at_once];
  __shared__ int buffered;
  const Index probe = offers.probe_of(blockIdx.x);
  const Index first = Index{blockIdx.y} * at_once, stride = Index{gridDim.y} * at_once;
  const Index count = offers.count_of(blockIdx.x);
  const Lists list = gridDim.y > 1 ? pieces.of(blockIdx.x * gridDim.y + blockIdx.y) : lists.of(probe);
  Match last = lists.of(probe).last();
  Index length = list[0].index < 0 ? 0 : list.top;
  if (threadIdx.x == 0) buffered = 0;
  __syncthreads();

  const auto offer_at = [&](Index slot) {
    return slot + threadIdx.x < count ? offers.at(blockIdx.x, slot + threadIdx.x) : empty_place();
  };
  const auto top = static_cast<int>(list.top), enough = 1 << (32 - __clz(top + top / 32));
  const auto admitted = [&](int i) {
    const Match match = offer_at(first + i / per_thread * stride + i % per_thread * threads);
    return selection.admits(probe, match, last) ? match : empty_place();
  };
  const int floor = last.index < 0 && top <= 4 * at_once && count > enough
                        ? find_floor(admitted, ceil_div(count - first, stride) * per_thread, top, enough)
                        : INT32_MIN;

  for (Index start = first; start < count; start += stride) {
    Match offered[per_thread];
#pragma unroll
    for (int i = 0; i < per_thread; ++i) offered[i] = offer_at(start + i * threads);
    // A short list is refreshed early, because its last entry is what turns scores away.
    bool due = start + stride >= count;
#pragma unroll
    for (const Match match : offered) {
      if (leading_word(match.score) < floor || !selection.admits(probe, match, last)) continue;
      const int slot = atomicAdd(&buffered, 1);
      buffer[slot] = match;
      due |= slot >= min(enough, at_once - 1);
    }
    if (__syncthreads_or(due) == 0) continue;
    const int fresh = buffered;
    if (fresh == 0) return;  // Only the last round can be due with nothing.
    sort_matches<threads>(buffer, fresh);
    if (threadIdx.x == 0) buffered = 0;
    merge_matches<threads>(list, length, buffer, fresh, 0);
    __syncthreads();
    if (ranks_before(list.last(), last)) last = list.last();
    length = list.top;
  }
}

constexpr int list_warps = 4;

// For lists that a warp's lanes can hold, a place each.
__global__ void __launch_bounds__(list_warps* warp_size)
    insert_kernel(Selection selection, Offers offers, Index lines, Lists lists) {
  const Index line = Index{blockIdx.x} * list_warps + warp_number();
  if (line >= lines) return;
  const Index probe = offers.probe_of(line), count = offers.count_of(line);
  const Lists list = lists.of(probe);
  const int lane = lane_number(), last = static_cast<int>(list.top) - 1;
  Match own = lane <= last ? list[lane] : empty_place();
  for (Index start = 0; start < count; start += per_thread * warp_size) {
    Match offered[per_thread];
#pragma unroll
    for (int i = 0; i < per_thread; ++i) {
      const Index slot = start + i * warp_size + lane;
      offered[i] = slot < count ? offers.at(line, slot) : empty_place();
    }
#pragma unroll
    for (const Match match : offered) {
      unsigned waiting = __ballot_sync(whole_warp, selection.admits(probe, match, from_lane(own, last)));
      while (waiting != 0) {
        const Match fresh = from_lane(match, __ffs(waiting) - 1), before = from_lane(own, lane - 1);
        if (ranks_before(fresh, own)) own = lane > 0 && ranks_before(fresh, before) ? before : fresh;
        waiting &= (waiting - 1) & __ballot_sync(whole_warp, ranks_before(match, from_lane(own, last)));
      }
    }
  }
  if (lane <= last) list.set(lane, own);
}

constexpr const char* selecting = "selecting the best scores";

void keep_best_of_whole_lines(const Gpu& gpu, const Selection& selection, const Offers& offers, Lists lists) {
  const Index lines = offers.lines(lists.probes);
  // A warp is slow on a long line, which shows unless there are enough to fill the GPU.
  if (lists.top <= warp_size && offers.count <= std::max<Index>(4 * lines, 256)) {
    return launch(gpu, selecting, insert_kernel, {ceil_div(lines, list_warps), list_warps * warp_size}, selection,
                  offers, lines, lists);
  }
  // Short lines are mostly waiting, and more small blocks than large ones can wait at once.
  const auto suits = [&](Index threads) {
    return lines >= 2048 && lists.top < 2 * threads && offers.count <= 32 * threads;
  };
  const int threads = suits(64) ? 64 : suits(128) ? 128 : block_threads;
  const auto kernel = threads == 64    ? select_kernel<64>
                      : threads == 128 ? select_kernel<128>
                                       : select_kernel<block_threads>;
  launch(gpu, selecting, kernel, {lines, threads}, selection, offers, lists, Lists{});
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
