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

/// Sorting costs much more than counting. So the block drops matches that `top` others beat by their leading words,
/// until no more than so many are left. Empty places stay as they are.
template <int threads>
__device__ void thin_out(Match (&matches)[per_thread], int top, int enough) {
  __shared__ unsigned counts[2][threads / warp_size];
  int words[per_thread], turn = 0;
#pragma unroll
  for (int i = 0; i < per_thread; ++i) words[i] = matches[i].index < 0 ? INT32_MIN : leading_word(matches[i].score);
  const auto count_from = [&](int least) {
    unsigned own = 0;
    for (const int word : words) own += word >= least;
    own = warp_sum(own);
    unsigned* shared = counts[++turn % 2];
    if (lane_number() == 0) shared[warp_number()] = own;
    __syncthreads();
    return static_cast<int>(warp_sum(lane_number() < threads / warp_size ? shared[lane_number()] : 0));
  };
  int low = INT32_MIN + 1;
  for (int high = INT32_MAX, left = count_from(low); left > enough && low < high;) {
    const int middle = high - static_cast<int>((static_cast<unsigned>(high) - low) / 2), reaching = count_from(middle);
    if (reaching < top) high = middle - 1;
    if (reaching >= top) low = middle, left = reaching;
  }
#pragma unroll
  for (int i = 0; i < per_thread; ++i) matches[i] = words[i] >= low ? matches[i] : empty_place();
}

// If a line has several blocks, each fills one of `pieces`, with what would enter the probe's list.
template <int threads>
__global__ void __launch_bounds__(threads)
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

  for (Index start = first; start < count; start += stride) {
    Match offered[per_thread];
#pragma unroll
    for (int i = 0; i < per_thread; ++i) {
      const Index slot = start + i * threads + threadIdx.x;
      offered[i] = slot < count ? offers.at(blockIdx.x, slot) : empty_place();
    }
    for (Match& match : offered) match = selection.admits(probe, match, last) ? match : empty_place();
    if (start == first && list.top <= at_once / 2 && count > 2 * list.top) {
      const auto top = static_cast<int>(list.top);
      thin_out<threads>(offered, top, 1 << (32 - __clz(top + top / 32)));
    }
    // A short list is refreshed early, because its last entry is what turns scores away.
    bool due = start + stride >= count;
#pragma unroll
    for (const Match match : offered) {
      if (match.index < 0) continue;
      const int slot = atomicAdd(&buffered, 1);
      buffer[slot] = match;
      due |= slot + 1 >= min(list.top, Index{at_once});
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
  constexpr int few_threads = 64;
  if (lines >= 2048 && lists.top <= 2 * few_threads && offers.count <= 2048)
    return launch(gpu, selecting, select_kernel<few_threads>, {lines, few_threads}, selection, offers, lists, Lists{});
  launch(gpu, selecting, select_kernel<block_threads>, {lines, block_threads}, selection, offers, lists, Lists{});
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
