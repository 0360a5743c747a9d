// What becomes of keys, besides entering lists.

#include "core/gpu/cuda_launch.cuh"
#include "core/gpu/cuda_warp.cuh"
#include "kernels/search/cuda/steps.hpp"

namespace rankfold::search {
namespace {

using topk::Match, topk::Offers, topk::Selection;

constexpr int block_threads = 128;

__global__ void __launch_bounds__(block_threads)
    overflow_kernel(Selection selection, Offers offers, Range tile, Report* report) {
  const Index probe = offers.probe_of(blockIdx.x);
  for (Index slot = threadIdx.x; slot < offers.count_of(blockIdx.x); slot += block_threads) {
    const Match match = offers.at(blockIdx.x, slot);
    if (match.score != overflowed || selection.passes_over(probe, match.index)) continue;
    atomicMin(&report->overflow, probe * tile.size() + match.index - tile.begin);
  }
}

__global__ void __launch_bounds__(block_threads)
    pairs_kernel(Measure measure, Selection selection, Offers offers, topk::PairCollector pairs) {
  const Index probe = offers.probe_of(blockIdx.x);
  const Index count = offers.count_of(blockIdx.x);
  for (Index first = warp_number() * warp_size; first < count; first += block_threads) {
    const Index slot = first + lane_number();
    const Match match = slot < count ? offers.at(blockIdx.x, slot) : topk::empty_place();
    const bool admitted = selection.admits(probe, match);
    const unsigned lanes = __ballot_sync(whole_warp, admitted);
    if (lanes == 0) continue;
    const Index start = from_lane(lane_number() == 0 ? pairs.reserve(probe, __popc(lanes)) : 0, 0);
    if (admitted)
      pairs.put(start + __popc(lanes & ((1U << lane_number()) - 1)), probe, match.index, turned(measure, match.score));
  }
}

__global__ void __launch_bounds__(block_threads) turn_kernel(Measure measure, topk::Lists lists) {
  const Index place = Index{blockIdx.x} * block_threads + threadIdx.x;
  if (place < lists.probes * lists.top) lists.scores[place] = turned(measure, lists.scores[place]);
}

}  // namespace

void find_overflow(const Gpu& gpu, const Selection& selection, const Offers& offers, Index probes, Range tile,
                   Report* report) {
  launch(gpu, "checking sums", overflow_kernel, {offers.lines(probes), block_threads}, selection, offers, tile, report);
}

void take_pairs(const Gpu& gpu, Measure measure, const Selection& selection, const Offers& offers, Index probes,
                const topk::PairCollector& pairs) {
  launch(gpu, "listing pairs", pairs_kernel, {offers.lines(probes), block_threads}, measure, selection, offers, pairs);
}

void turn(const Gpu& gpu, Measure measure, topk::Lists lists) {
  launch(gpu, "writing distances", turn_kernel, {ceil_div(lists.probes * lists.top, block_threads), block_threads},
         measure, lists);
}

}  // namespace rankfold::search
