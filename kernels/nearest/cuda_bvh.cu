#include <bit>

#include "core/gpu/cuda_for_each.cuh"
#include "core/gpu/cuda_warp.cuh"
#include "kernels/nearest/cuda_bvh.hpp"

namespace rankfold::nearest {
namespace {

constexpr int axis_bits = 21;

/// Orders as the float does. It is its own inverse.
__device__ int ordered(int bits) { return bits < 0 ? bits ^ INT32_MAX : bits; }

__device__ void widen(int& low, int& high, float value) {
  const int key = ordered(bits_as<int>(value));
  if (key < __ldcg(&low)) atomicMin(&low, key);
  if (key > __ldcg(&high)) atomicMax(&high, key);
}

__device__ std::uint64_t cell_bits(float value, int low, int high) {
  const double least = bits_as<float>(ordered(low)), share = (value - least) / (bits_as<float>(ordered(high)) - least);
  const unsigned cell =
      share > 0 ? min(static_cast<unsigned>(fmin(share, 1.0) * (1 << axis_bits)), (1U << axis_bits) - 1) : 0;
  std::uint64_t spread = 0;
  for (int bit = 0; bit < axis_bits; ++bit) spread |= std::uint64_t{cell >> bit & 1} << 3 * bit;
  return spread;
}

/// The first place whose code has the highest bit in which those of the run differ; the middle, if none does.
__device__ Place split_of(const std::uint64_t* codes, Places run) {
  const std::uint64_t last = codes[run.end - 1], differing = codes[run.begin] ^ last;
  if (differing == 0) return (run.begin + run.end) / 2;
  const int bit = 63 - __clzll(static_cast<long long>(differing));
  Place low = run.begin, high = run.end - 1;
  while (high - low > 1) {
    const Place middle = (low + high) / 2;
    (codes[middle] >> bit == last >> bit ? high : low) = middle;
  }
  return high;
}

/// Another thread may have just written it.
__device__ BvhNode fresh(const BvhNode* node) {
  const auto* halves = reinterpret_cast<const int4*>(node);
  return bits_as<BvhNode>(std::array{__ldcg(halves), __ldcg(halves + 1)});
}

}  // namespace

BvhBuilder::BvhBuilder(Index most_items, Scratch& work)
    : sorter_(work, most_items),
      codes_(work.take<std::uint64_t>(most_items)),
      sorted_codes_(work.take<std::uint64_t>(most_items)),
      extents_(work.take<Box<int>>(most_items)),
      runs_(work.take<Places>(most_items)),
      parents_(work.take<Place>(2 * most_items)),
      visits_(work.take<Place>(2 * most_items)) {}

void BvhBuilder::build(const Gpu& gpu, const BvhItems& items, BvhNode* nodes, Place first_node, Places* of_groups) {
  const auto count = static_cast<Place>(items.count), left_out = static_cast<Place>(items.group_count);
  const auto group_of = [items, left_out] __device__(Index item) {
    return items.groups ? min(items.groups[item], left_out) : 0;
  };
  Box<int>* extents = extents_;
  std::uint64_t *codes = codes_, *sorted_codes = sorted_codes_;
  Place *parents = parents_, *visits = visits_, *order = sorter_.values;
  Places* runs = runs_;

  for_each(gpu, items.group_count, [=] __device__(Index group) {
    extents[group] = {{INT32_MAX, INT32_MAX, INT32_MAX}, {INT32_MIN, INT32_MIN, INT32_MIN}};
  });
  for_each(gpu, count, [=] __device__(Index item) {
    if (group_of(item) == left_out) return;
    const Vector<float> at = items.boxes[item].centre();
    auto& [low, high] = extents[group_of(item)];
    widen(low.x, high.x, at.x);
    widen(low.y, high.y, at.y);
    widen(low.z, high.z, at.z);
  });
  for_each(gpu, count, [=] __device__(Index item) {
    order[item] = static_cast<Place>(item);
    codes[item] = 0;
    if (group_of(item) == left_out) return;
    const Vector<float> at = items.boxes[item].centre();
    const auto [low, high] = extents[group_of(item)];
    codes[item] =
        cell_bits(at.x, low.x, high.x) << 2 | cell_bits(at.y, low.y, high.y) << 1 | cell_bits(at.z, low.z, high.z);
  });
  for (int digit = 0; digit < 3; ++digit) {
    Place* keys = sorter_.keys;
    for_each(gpu, count, [=] __device__(Index place) {
      keys[place] = digit < 2 ? static_cast<Place>(codes[order[place]] >> 32 * digit) : group_of(order[place]);
    });
    sorter_.sort(gpu, count, digit < 2 ? 32 : static_cast<int>(std::bit_width(left_out)));
    order = sorter_.values;
  }

  const Place* groups = sorter_.keys;
  for_each(gpu, count, [=] __device__(Index place) {
    const Place group = groups[place];
    sorted_codes[place] = codes[order[place]];
    if (group == left_out) return;
    if (place == 0 || groups[place - 1] != group) runs[group].begin = static_cast<Place>(place);
    if (place + 1 == count || groups[place + 1] != group) runs[group].end = static_cast<Place>(place + 1);
  });
  gpu.set_bytes(visits, 0, 2 * items.count * Index{sizeof(Place)});
  BvhNode* own = nodes + first_node;
  // Each item goes down to its leaf, and links the nodes whose first it is. Its code then gives way to that leaf's
  // number.
  for_each(gpu, count, [=] __device__(Index place) {
    if (groups[place] == left_out) return;
    Places run = runs[groups[place]];
    Place node = 2 * run.begin;
    if (place == run.begin) {
      of_groups[groups[place]] = {first_node + node, first_node + 2 * run.end - 1};
      parents[node] = nowhere;
    }
    while (run.end - run.begin > 1) {
      const Place split = split_of(sorted_codes, run), right = node + 2 * (split - run.begin);
      if (place == run.begin) {
        own[node] = {{}, first_node + node + 2 * (run.end - run.begin) - 1, 0};
        parents[node + 1] = parents[right] = node;
      }
      node = place < split ? node + 1 : right;
      (place < split ? run.end : run.begin) = split;
    }
    own[node] = {items.boxes[order[place]], order[place], 1};
    codes[place] = node;
  });
  // The second child to be finished goes on to its parent.
  for_each(gpu, count, [=] __device__(Index place) {
    if (groups[place] == left_out) return;
    for (Place node = parents[codes[place]]; node != nowhere; node = parents[node]) {
      __threadfence();
      if (atomicAdd(visits + node, 1U) == 0) return;
      __threadfence();
      BvhNode left = fresh(own + node + 1);
      left.box.include(fresh(left.items > 0 ? own + node + 2 : nodes + left.link).box);
      own[node].box = left.box;
    }
  });
}

}  // namespace rankfold::nearest
