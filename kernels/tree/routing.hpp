#pragma once

// Finding the ranks that rows must go to, and packing the rows for them.
//
// A router has `count()` items, and `for_each_rank(item, take)` calls `take(rank)` for each rank that gets one.

#include <utility>

#include "core/for_each.hpp"
#include "kernels/tree/regions.hpp"
#include "kernels/tree/top_tree.hpp"

namespace rankfold::tree {

struct Routes {
  /// Sorted by rank, and then by item.
  Buffer<Place> items;
  /// For each rank.
  std::vector<Index> counts;
};

/// What routing takes for each route, besides the result.
inline constexpr Index routing_bytes = 20;

/// A counting sort, in which each thread has one chunk of the items.
template <class Router>
Routes route(const Cpu& cpu, const Router& router, int ranks) {
  constexpr Index least_chunk = 1 << 14;
  const Index chunk = std::max(least_chunk, ceil_div(router.count(), cpu.threads()));
  std::vector next(ceil_div(router.count(), chunk), std::vector<Index>(ranks));
  const auto each_route = [&](const auto& take) {
    parallel_for(cpu.threads(), router.count(), chunk, [&](Range part, int) {
      Index* by_rank = next[part.begin / chunk].data();
      for (Index item = part.begin; item < part.end; ++item)
        router.for_each_rank(item, [&](int rank) { take(by_rank[rank]++, item); });
    });
  };
  each_route([](Index, Index) {});

  Routes routes;
  Index end = 0;
  for (int rank = 0; rank < ranks; ++rank) {
    const Index begin = end;
    for (std::vector<Index>& by_rank : next) end += std::exchange(by_rank[rank], end);
    routes.counts.push_back(end - begin);
  }
  routes.items = {cpu, end};
  if (end > 0) each_route([&](Index place, Index item) { routes.items.data()[place] = static_cast<Place>(item); });
  return routes;
}

/// A .cu file that includes cuda_routing.cuh must instantiate it for the router.
template <class Router>
Routes route(const Gpu& gpu, const Router& router, int ranks);

/// For regions in scratch space, which stand for the ranks.
template <class T>
struct ToHolders {
  Regions<T> regions;
  Rows<T> rows;
  Index first_index;

  RANKFOLD_HD Index count() const { return rows.count; }
  template <class Take>
  RANKFOLD_HD void for_each_rank(Index row, const Take& take) const {
    regions.for_each_holder(rows.centre(row), first_index + row, take);
  }
};

/// Which rank each place belongs to: that of its cell if space has been cut, or else of the nearest domain.
template <class T>
struct Homes {
  Regions<T> cells;
  TopTree<T> domains;
  int own = 0;
  /// This rank keeps what is within the margin of its own domain.
  Box<T> own_domain;
  T squared_margin = 0;

  RANKFOLD_HD int of(const Vector<T>& at, Index index) const {
    if (cells.cuts) return cells.home_of(at, index).region;
    const T to_own = least_squared(own_domain, at);
    return to_own <= squared_margin ? own : domains.nearest(at, own, to_own);
  }
};

/// Each finite row goes to its home or, if there are covers, to every rank whose cover has an image of it.
template <class T>
struct ToOwners {
  Rows<T> rows;
  Index first_index;
  Homes<T> homes;
  TopTree<T> covers{};
  /// Leaves out what would stay, to learn cheaply whether anything leaves.
  bool only_leavers = false;

  RANKFOLD_HD Index count() const { return rows.count; }
  template <class Take>
  RANKFOLD_HD void for_each_rank(Index row, const Take& take) const {
    const Vector<T> at = rows.centre(row);
    if (!at.finite()) return;
    if (covers.nodes) {
      return covers.for_each_leaf([&](const TopNode<T>& node) { return rows.period.meets(node.box, at); },
                                  [&](const TopNode<T>& leaf) { take(leaf.rank); });
    }
    const int home = homes.of(at, first_index + row);
    if (!only_leavers || home != homes.own) take(home);
  }
};

/// The items that `places` gives a place go to their homes.
template <class T>
struct WantedToOwners {
  ToOwners<T> all;
  const Index* places;

  RANKFOLD_HD Index count() const { return all.count(); }
  template <class Take>
  RANKFOLD_HD void for_each_rank(Index row, const Take& take) const {
    if (places[row] >= 0) all.for_each_rank(row, take);
  }
};

/// The first of the ranks whose end is beyond the key.
RANKFOLD_HD int rank_of(Index key, const Index* ends, int ranks) {
  int first = 0;
  for (int last = ranks - 1; first < last;) {
    const int middle = (first + last) / 2;
    ends[middle] <= key ? first = middle + 1 : last = middle;
  }
  return first;
}

/// Each rank gets a range of the keys.
struct ToRanges {
  const Index* keys;
  Index items;
  const Index* ends;
  int ranks;

  RANKFOLD_HD Index count() const { return items; }
  template <class Take>
  RANKFOLD_HD void for_each_rank(Index item, const Take& take) const {
    take(rank_of(keys[item], ends, ranks));
  }
};

/// Packs the rows that are listed as a sorted run has them.
template <class T>
struct PackRows {
  Run<T> run;
  const Place* items;

  RANKFOLD_HD void operator()(Index place) const { run.put(place, items[place]); }
};

/// Between packed rows of 8-byte words and the listed rows of an array. There is a step for each word.
struct MoveWords {
  const Place* items;
  Index width;
  const Index* from;
  Index* to;
  bool packs;

  RANKFOLD_HD void operator()(Index word) const {
    const Index listed = items[word / width] * width + word % width;
    to[packs ? word : listed] = from[packs ? listed : word];
  }
};

/// Copies a list, whose entries are `width` 4-byte words, from a packed array to its place in another.
struct PlaceLists {
  struct List {
    Index from, to, count;
  };
  const List* lists;
  Index width;
  const std::uint32_t* from;
  std::uint32_t* to;

  RANKFOLD_HD void operator()(Index which) const {
    const List list = lists[which];
    for (Index word = 0; word < list.count * width; ++word) to[list.to * width + word] = from[list.from * width + word];
  }
};

}  // namespace rankfold::tree
