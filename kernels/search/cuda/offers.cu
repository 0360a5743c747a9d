// What becomes of keys, besides entering lists.

#include "core/gpu/cuda_launch.cuh"
#include "core/gpu/cuda_warp.cuh"
#include "kernels/search/cuda/steps.hpp"

namespace rankfold::search {
namespace {

using topk::Match, topk::Offers, topk::Selection;

constexpr int block_threads = 128, warp_slots = 32 * warp_size;

__global__ void __launch_bounds__(block_threads)
    overflow_kernel(Selection selection, Offers offers, Range tile, Report* report) {
  if (report->are_all_finite) return;
  const Index probe = offers.probe_of(blockIdx.x);
  for (Index slot = blockIdx.y * block_threads + threadIdx.x; slot < offers.count_of(blockIdx.x);
       slot += gridDim.y * block_threads) {
    const Match match = offers.at(blockIdx.x, slot);
    if (match.score != overflowed || selection.passes_over(probe, match.index)) continue;
    atomicMin(&report->overflow, probe * tile.size() + match.index - tile.begin);
  }
}

// All lines reserve their slots in one counter, so a warp does that for many pairs at once.
__global__ void __launch_bounds__(block_threads)
    pairs_kernel(Measure measure, Selection selection, Offers offers, Index lines, topk::PairCollector pairs) {
  const Index line = Index{blockIdx.x} * (block_threads / warp_size) + warp_number();
  if (line >= lines) return;
  const Index probe = offers.probe_of(line), count = offers.count_of(line);
  for (Index first = Index{blockIdx.y} * warp_slots; first < count; first += Index{gridDim.y} * warp_slots) {
    const auto turns = static_cast<int>(min(ceil_div(count - first, warp_size), Index{warp_slots / warp_size}));
    const auto slot_in = [&](int turn) { return first + turn * warp_size + lane_number(); };
    unsigned admitted = 0;
#pragma unroll 4
    for (int turn = 0; turn < turns; ++turn)
      admitted |= unsigned{slot_in(turn) < count && selection.admits(probe, offers.at(line, slot_in(turn)))} << turn;
    const unsigned total = warp_sum(static_cast<unsigned>(__popc(admitted)));
    if (total == 0) continue;
    Index next = from_lane(lane_number() == 0 ? pairs.reserve(probe, total) : 0, 0);
    for (int turn = 0; turn < turns; ++turn) {
      const unsigned lanes = __ballot_sync(whole_warp, admitted >> turn & 1);
      if (admitted >> turn & 1) {
        const Match match = offers.at(line, slot_in(turn));
        pairs.put(next + __popc(lanes & ((1U << lane_number()) - 1)), probe, match.index, turned(measure, match.score));
      }
      next += __popc(lanes);
    }
  }
}

__global__ void __launch_bounds__(block_threads) turn_kernel(Measure measure, topk::Lists lists) {
  const Index place = Index{blockIdx.x} * block_threads + threadIdx.x;
  if (place < lists.probes * lists.top) lists.scores[place] = turned(measure, lists.scores[place]);
}

/// Few lines are each shared out, so as to fill the GPU.
Index shares_of(const Offers& offers, Index lines) {
  constexpr Index enough = 1 << 15;
  return std::min(ceil_div(enough, lines), ceil_div(offers.count, warp_slots));
}

}  // namespace

void find_overflow(const Gpu& gpu, const Selection& selection, const Offers& offers, Index probes, Range tile,
                   Report* report) {
  const Index lines = offers.lines(probes);
  launch(gpu, "checking sums", overflow_kernel,
         {.blocks = lines, .block_threads = block_threads, .block_rows = shares_of(offers, lines)}, selection, offers,
         tile, report);
}

void take_pairs(const Gpu& gpu, Measure measure, const Selection& selection, const Offers& offers, Index probes,
                const topk::PairCollector& pairs) {
  const Index lines = offers.lines(probes);
  const Grid grid{.blocks = ceil_div(lines, block_threads / warp_size),
                  .block_threads = block_threads,
                  .block_rows = shares_of(offers, lines)};
  launch(gpu, "listing pairs", pairs_kernel, grid, measure, selection, offers, lines, pairs);
}

void turn(const Gpu& gpu, Measure measure, topk::Lists lists) {
  launch(gpu, "writing distances", turn_kernel, {ceil_div(lists.probes * lists.top, block_threads), block_threads},
         measure, lists);
}

}  // namespace rankfold::search
