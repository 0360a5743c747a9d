#pragma once

// The visitor that finds all the points within a distance of a query.

#include <algorithm>
#include <bit>

#include "kernels/nearest/lists.hpp"
#include "kernels/topk/pairs.hpp"

namespace rankfold::nearest {

/// A query's index and a point's.
struct Pair {
  Index query, point;
};

/// A list of up to so many pairs is sorted before it is written.
inline constexpr int most_held_pairs = 64;

/// All the points within reach of each query. They are counted first, and then listed.
template <class T>
struct Pairing : Limits<T> {
  /// For each query, where its next pair goes. It advances by the number found. A negative one is passed over.
  Index* places = nullptr;
  /// Null to count.
  Pair* pairs = nullptr;
  Listing<T> listing{};
  /// Only these places are written. It must have all of a list that is too long to be held.
  Range written{0, INT64_MAX};
  /// If it has parents, a cloud meets itself, and each pair is joined in it.
  topk::Forest forest{};
};

/// A point by its row, which orders as its index does, and its place in the tree.
struct alignas(8) HeldPair {
  Place row, place;
};

template <class T, class Space>
class AllWithin {
 public:
  static constexpr int slack = tree::point_slack;

  /// With a negative `first` it wants nothing.
  RANKFOLD_HD AllWithin(const Space& space, const Tree<T>& tree, const Point<T>& query, const Pairing<T>& pairing,
                        Index first, HeldPair* held)
      : space_(space),
        points_(tree.points),
        pairing_(pairing),
        query_(query.at),
        reach_(first < 0 ? -1 : pairing.greatest_square),
        excluded_(pairing.excluded_for(query)),
        index_(pairing.queries.of(query.row)),
        first_(first),
        held_(held) {}

  RANKFOLD_HD T reach() const { return reach_; }
  RANKFOLD_HD bool wants_tie(Place) const { return true; }

  RANKFOLD_HD void take(Place begin, Place end) {
    // Lanes that walk together match different points, so they first only note which.
    for (Place first = begin; first < end; first += 32) {
      const Place count = end - first < 32 ? end - first : 32;
      std::uint32_t within = 0;
      for (Place i = 0; i < count; ++i)
        within |= std::uint32_t{squared_length(space_.offset(query_, points_[first + i].at)) <= reach_} << i;
      for (; within != 0; within &= within - 1) keep(first + lowest_bit(within));
    }
  }

  /// Returns their number.
  RANKFOLD_HD Index finish() {
    join_held();
    if (pairing_.pairs) count_ <= most_held_pairs ? write_held() : write_spilled();
    return count_;
  }

 private:
  static RANKFOLD_HD int lowest_bit(std::uint32_t bits) {
#ifdef __CUDA_ARCH__
    return __ffs(bits) - 1;
#else
    return std::countr_zero(bits);
#endif
  }

  /// Until they are sorted, pairs that are not held have their point's place instead of their query.
  RANKFOLD_HD void keep(Place place) {
    const Place row = points_[place].row;
    const Index index = pairing_.reference.of(row);
    if (index == excluded_) return;
    if (pairing_.forest.parents && index < index_) {
      if (joins_ == most_held_pairs) join_held();
      held_[joins_++].row = row;
    }
    if (pairing_.pairs && count_ < most_held_pairs) held_[count_] = {row, place};
    if (pairing_.pairs && count_ >= most_held_pairs) pairing_.pairs[first_ + count_] = {place, index};
    ++count_;
  }

  /// Each join waits for memory, so lanes had better do theirs at the same time.
  RANKFOLD_HD void join_held() {
    while (joins_ > 0) pairing_.forest.join(pairing_.reference.of(held_[--joins_].row), index_);
  }

  RANKFOLD_HD void write(Index rank, Place place, Index index) const {
    const Index at = first_ + rank;
    if (at < pairing_.written.begin || at >= pairing_.written.end) return;
    const Vector<T> offset = space_.offset(query_, points_[place].at);
    pairing_.pairs[at] = {index_, index};
    pairing_.listing.put(at, std::sqrt(squared_length(offset)), index, {0, offset, index});
  }

  RANKFOLD_HD void write_held() const {
    for (int sorted = 1; sorted < count_; ++sorted) {
      const HeldPair next = held_[sorted];
      int i = sorted;
      for (; i > 0 && held_[i - 1].row > next.row; --i) held_[i] = held_[i - 1];
      held_[i] = next;
    }
    for (int i = 0; i < count_; ++i) write(i, held_[i].place, pairing_.reference.of(held_[i].row));
  }

  RANKFOLD_HD void write_spilled() const {
    Pair* pairs = pairing_.pairs + first_;
    for (int i = 0; i < most_held_pairs; ++i) pairs[i] = {held_[i].place, pairing_.reference.of(held_[i].row)};
    const auto by_point = [](const Pair& a, const Pair& b) { return a.point < b.point; };
#ifdef __CUDA_ARCH__
    const Heap<Pair, decltype(by_point), Index> heap{pairs, 1, by_point};
    heap.build(count_);
    heap.sort(count_);
#else
    std::sort(pairs, pairs + count_, by_point);
#endif
    for (Index i = 0; i < count_; ++i) write(i, static_cast<Place>(pairs[i].query), pairs[i].point);
  }

  Space space_;
  const Point<T>* points_;
  const Pairing<T>& pairing_;
  Vector<T> query_;
  T reach_;
  Index excluded_, index_, first_, count_ = 0;
  /// Pairs are either listed or joined.
  HeldPair* held_;
  int joins_ = 0;
};

/// With `together`, every lane of a warp must call it, and those that have no query of their own are not `real`.
template <bool is_periodic, bool together = false, class T>
RANKFOLD_HD void find_pairs(const Tree<T>& tree, const Point<T>& query, const Pairing<T>& pairing,
                            bool is_real = true) {
  const Index first = is_real ? pairing.places[query.row] : -1;
  if (!together && first < 0) return;
  HeldPair held[most_held_pairs];
  const auto find = [&](const auto& space) {
    using Space = std::decay_t<decltype(space)>;
    AllWithin<T, Space> all(space, tree, query, pairing, first, held);
    tree::Walk<T, decltype(all), Space, together>(tree, query.at, all, space).visit_all();
    const Index count = all.finish();
    if (first >= 0) pairing.places[query.row] = first + count;
  };
  if constexpr (is_periodic) {
    bool wraps = !(pairing.greatest_square < tree::clearance_of(pairing.period, tree, query.at));
#ifdef __CUDA_ARCH__
    if (together) wraps = __any_sync(~0U, wraps);
#endif
    if (wraps) return find(pairing.period);
  }
  find(tree::Open{});
}

}  // namespace rankfold::nearest
