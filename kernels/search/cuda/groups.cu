// Prepares groups of probes for their local centres. A warp takes a probe or a group.

#include "core/gpu/cuda_launch.cuh"
#include "kernels/search/cuda/steps.hpp"
#include "kernels/search/cuda/stored.cuh"

namespace rankfold::search {
namespace {

constexpr const char* doing = "grouping probes";
constexpr int block_warps = 4;
constexpr int block_threads = block_warps * warp_size;

__device__ Index number_of_warp() { return Index{blockIdx.x} * block_warps + warp_number(); }
Grid warp_for_each(Index count) { return {ceil_div(count, block_warps), block_threads}; }

// Probes with the same survivors get the same anchor, whichever round each of them overflowed in.
__global__ void __launch_bounds__(block_threads) anchors_kernel(Filtering filtering, Shuffle inverse, int* places) {
  if (number_of_warp() >= filtering.open.count) return;
  const Index probe = filtering.open[number_of_warp()];
  const Index line = probe * filtering.survivors.capacity;
  unsigned first = ~0U;
  for (int i = lane_number(); i < filtering.tightened[probe]; i += warp_size) {
    if (filtering.likely[line + i] > -INFINITY)
      first = min(first, static_cast<unsigned>(inverse[filtering.survivors.rows[line + i]]));
  }
  first = warp_min(first);
  if (lane_number() == 0) places[number_of_warp()] = static_cast<int>(first);
}

// With `narrows`, the centres are float32 numbers.
__global__ void __launch_bounds__(block_threads)
    centres_kernel(Frame frame, Stored gallery, bool narrows, ProbeGroups groups) {
  const Index group = number_of_warp();
  if (group >= groups.count) return;
  const auto sum_over_dims = [&](const auto& term) {
    double sum = 0;
#pragma unroll 4
    for (Index dim = lane_number(); dim < frame.dims; dim += warp_size)
      sum += term(dim, gallery.at(groups.anchors[group], dim));
    return warp_sum(sum);
  };
  const auto square = [](Index, double value) { return value * value; };
  const double factor = frame.factor(is_cosine(frame.measure) ? sum_over_dims(square) : 0);
  const double squares = sum_over_dims([&](Index dim, double value) {
    value = narrows ? static_cast<float>(value * factor) : value * factor;
    groups.centres[group * frame.dims + dim] = value;
    return value * value;
  });
  if (lane_number() == 0) groups.centre_squares[group] = squares;
}

__global__ void __launch_bounds__(block_threads)
    widen_kernel(ProbeGroups groups, const float* member_thresholds, topk::QuantisedCodes anchors, float* thresholds) {
  const Index group = number_of_warp();
  if (group >= groups.count) {
    if (lane_number() == 0) thresholds[group] = NAN;
    return;
  }
  float radius = 0, least = INFINITY;
#pragma unroll 4
  for (int member = groups.starts[group] + lane_number(); member < groups.starts[group + 1]; member += warp_size) {
    radius = max(radius, groups.radii[member]);
    if (member_thresholds) least = min(least, member_thresholds[groups.members[member]]);
  }
  radius = warp_max(radius);
  least = warp_min(least);
  if (lane_number() > 0) return;
  const auto root = static_cast<float>(sqrt(topk::usual_loss(anchors.precision, 0)));
  float& slack = anchors.bounds.slacks[group];
  // A lone member may be its own anchor. Rows that the anchor's slack lets through must still fit float16.
  groups.usual_lengths[group] = max(radius, 0x1p-13F * slack / root);
  slack =
      (slack + (radius + 0x1p-22F * static_cast<float>(sqrt(groups.centre_squares[group]))) / root) * (1 + 0x1p-10F);
  thresholds[group] = least;
}

__global__ void __launch_bounds__(block_threads)
    ranges_kernel(const Range* ranges, Index groups, Shuffle order, Range places, topk::Survivors marked) {
  const Index place = Index{blockIdx.x} * block_threads + threadIdx.x;
  if (place >= places.size()) return;
  const Index row = order[places.begin + place];
  Index group = 0;
  for (Index end = groups; end - group > 1;) {
    const Index middle = (group + end) / 2;
    (ranges[middle].begin <= row ? group : end) = middle;
  }
  if (ranges[group].begin <= row && row < ranges[group].end)
    atomicOr(marked.marks + (group * marked.capacity + place) / 64, 1ULL << place % 64);
}

__global__ void __launch_bounds__(block_threads) count_kernel(topk::Survivors marked, Index groups) {
  const Index group = number_of_warp(), words = marked.capacity / 64;
  if (group >= groups) return;
  unsigned count = 0;
  for (Index word = lane_number(); word < words; word += warp_size)
    count += __popcll(marked.marks[group * words + word]);
  count = warp_sum(count);
  if (lane_number() == 0) marked.counts[group] = static_cast<int>(count);
}

}  // namespace

void find_anchors(const Gpu& gpu, const Filtering& filtering, Shuffle inverse, int* places) {
  launch(gpu, doing, anchors_kernel, warp_for_each(filtering.open.count), filtering, inverse, places);
}

void place_centres(const Gpu& gpu, const Frame& frame, const Stored& gallery, const ProbeGroups& groups) {
  launch(gpu, doing, centres_kernel, warp_for_each(groups.count), frame, gallery, fits_float(gallery.dtype), groups);
}

void widen_anchors(const Gpu& gpu, const ProbeGroups& groups, const float* member_thresholds,
                   const topk::QuantisedCodes& anchors, float* thresholds) {
  launch(gpu, doing, widen_kernel, warp_for_each(anchors.rows), groups, member_thresholds, anchors, thresholds);
}

void mark_ranges(const Gpu& gpu, const Range* ranges, Index groups, Shuffle order, Range places,
                 const topk::Survivors& marked) {
  launch(gpu, doing, ranges_kernel, {ceil_div(places.size(), block_threads), block_threads}, ranges, groups, order,
         places, marked);
}

void count_marks(const Gpu& gpu, const topk::Survivors& marked, Index groups) {
  launch(gpu, doing, count_kernel, warp_for_each(groups), marked, groups);
}

}  // namespace rankfold::search
