#pragma once

// routing.hpp on a GPU: the routes are listed in no order, and then sorted twice.

#include <bit>

#include "core/error.hpp"
#include "core/gpu/cuda_for_each.cuh"
#include "core/gpu/cuda_warp.cuh"
#include "kernels/tree/cuda_sort.hpp"
#include "kernels/tree/cuda_support.hpp"
#include "kernels/tree/routing.hpp"

namespace rankfold::tree {

template <class Router>
__device__ Place routes_of(const Router& router, Place item) {
  Place routes = 0;
  if (item < router.count()) router.for_each_rank(item, [&](int) { ++routes; });
  return routes;
}

template <class Router>
__global__ void add_routes(Router router, Index* total) {
  const Place routes = warp_sum(routes_of(router, thread_number()));
  if (lane_number() == 0) atomic_add(*total, routes);
}

template <class Router>
__global__ void list_routes(Router router, Place* items, Place* ranks, Place capacity, Place* total) {
  const Place item = thread_number();
  const Place own = routes_of(router, item);
  const Place through = sum_through(own);
  Place next = lane_number() == warp_size - 1 && through > 0 ? atomicAdd(total, through) : 0;
  next = from_lane(next, warp_size - 1) + through - own;
  if (own == 0 || next + own > capacity) return;
  router.for_each_rank(item, [&](int rank) {
    items[next] = item;
    ranks[next++] = rank;
  });
}

/// Leaves the ranks as the keys and the items as the values, and returns their number. `total` is room for it.
template <class Router>
Place sort_routes(const Gpu& gpu, const Router& router, int ranks, PairSorter& pairs, Index capacity, Place* total) {
  gpu.set_bytes(total, 0, sizeof(Place));
  launch_threads(gpu, "listing routes", list_routes<Router>, router.count(), router, pairs.keys, pairs.values,
                 static_cast<Place>(capacity), total);
  const Place count = fetch(gpu, total);
  if (count > capacity) throw std::logic_error("there are more routes than were counted");
  if (count == 0) return 0;
  pairs.sort(gpu, count, std::bit_width(static_cast<Place>(router.count())));
  std::swap(pairs.keys, pairs.values);
  pairs.sort(gpu, count, std::bit_width(static_cast<Place>(ranks)));
  return count;
}

/// How many of the sorted keys there are of each rank.
std::vector<Index> count_by_rank(const Gpu& gpu, const Place* keys, Place count, int ranks);

template <class Router>
Routes route(const Gpu& gpu, const Router& router, int ranks) {
  auto total = Buffer<Index>::zeros(gpu, 1);
  launch_threads(gpu, "counting routes", add_routes<Router>, router.count(), router, total.data());
  const Index count = fetch(gpu, total.data());
  if (count == 0) return {{}, std::vector<Index>(ranks)};
  if (count > INT32_MAX) throw RunError("a rank has too many rows to send at once; lower {}", mention("memory"));

  Buffer<std::byte> memory(gpu, sort_run_bytes(gpu, count));
  Scratch work(memory);
  PairSorter pairs(work, count);
  sort_routes(gpu, router, ranks, pairs, count, work.take<Place>(1));
  Routes routes{{gpu, count}, count_by_rank(gpu, pairs.keys, static_cast<Place>(count), ranks)};
  gpu.copy(routes.items.data(), pairs.values, routes.items.bytes());
  return routes;
}

}  // namespace rankfold::tree
