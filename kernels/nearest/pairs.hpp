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

  RANKFOLD_HD bool holds_pairs() const { return pairs || forest.parents; }
};

/// A point by its row, which orders as its index does, and its place in the tree.
struct alignas(8) HeldPair {
  Place row, place;
};

template <class Held>
RANKFOLD_HD void sort_by_insertion(Held& held, int count) {
  for (int sorted = 1; sorted < count; ++sorted) {
    const HeldPair next = held.get(sorted);
    int i = sorted;
    for (HeldPair before{}; i > 0 && (before = held.get(i - 1)).row > next.row; --i) held.set(i, before);
    held.set(i, next);
  }
}

/// Where a query holds its pairs until they are sorted or joined, on a CPU.
class HeldPairs {
 public:
  static constexpr int most_written = most_held_pairs;

  HeldPair get(int slot) const { return pairs_[slot]; }
  void set(int slot, HeldPair pair) { pairs_[slot] = pair; }

  /// Calls `write_one(list, rank, pair)` for each. Any beyond those that are held are `spilled(list, slot)`.
  template <class List, class Spilled, class Write>
  void write(const List& list, const Spilled& /*spilled*/, const Write& write_one) {
    sort_by_insertion(*this, list.count);
    for (int rank = 0; rank < list.count; ++rank) write_one(list, rank, pairs_[rank]);
  }

 private:
  HeldPair pairs_[most_held_pairs];
};

/// What a query's pairs are written from.
template <class T>
struct PairList {
  Vector<T> query;
  int count;
  Index index, first;
};

template <class T, class Space, class Held>
class AllWithin {
 public:
  static constexpr int slack = tree::point_slack;

  /// With a negative `first` it wants nothing.
  RANKFOLD_HD AllWithin(const Space& space, const Tree<T>& tree, const Point<T>& query, const Pairing<T>& pairing,
                        Index first, Held& held)
      : space_(space),
        points_(tree.points),
        pairing_(pairing),
        query_(query.at),
        reach_(first < 0 ? -1 : pairing.greatest_square),
        excluded_(pairing.excluded_for(query)),
        index_(pairing.queries.of(query.row)),
        first_(first),
        excluded_row_(pairing.row_of(excluded_)),
        checks_index_(pairing.excludes_self && pairing.reference.listed),
        held_(held) {}

  RANKFOLD_HD T reach() const { return reach_; }
  RANKFOLD_HD bool wants_tie(Place) const { return true; }

  RANKFOLD_HD void take(Place begin, Place end) {
    // Lanes that walk together match different points, so they first only note which.
    for (Place first = begin; first < end; first += chunk_points) {
      std::uint32_t within = find_within(points_ + first, end - first < chunk_points ? end - first : chunk_points);
      if (!pairing_.holds_pairs() && !checks_index_) {
        count_ += bit_count(within);
        continue;
      }
      for (; within != 0; within &= within - 1) keep(first + lowest_bit(within));
    }
  }

  /// Returns their number.
  RANKFOLD_HD Index finish() {
    join_held();
    if (!pairing_.pairs) return count_;
    PairList<T> list{query_, count_, index_, first_};
    if (count_ > Held::most_written) write_spilled(list);
    if (count_ > Held::most_written) list.count = 0;
    const auto spilled = [&](const PairList<T>& of, int slot) {
      const auto place = static_cast<Place>(pairing_.pairs[of.first + slot].query);
      return HeldPair{points_[place].row, place};
    };
    held_.write(list, spilled, [&](const PairList<T>& of, int rank, HeldPair pair) {
      write(of, rank, pair.place, pairing_.reference.of(pair.row));
    });
    return count_;
  }

 private:
  static constexpr Place chunk_points = 16, at_once = 4;

  /// A bit for each.
  RANKFOLD_HD std::uint32_t find_within(const Point<T>* points, Place count) const {
    std::uint32_t within = 0;
    Point<T> loaded[at_once] = {};
#ifdef __CUDA_ARCH__
#pragma unroll
#endif
    for (Place first = 0; first < chunk_points; first += at_once) {
      if (first >= count) break;
      for (Place i = 0; i < at_once; ++i) {
        if (first + i < count) loaded[i] = points[first + i];
      }
      for (Place i = 0; i < at_once; ++i) {
        const bool is_near = squared_length(space_.offset(query_, loaded[i].at)) <= reach_;
        if (is_near & (loaded[i].row != excluded_row_)) within |= 1U << (first + i);
      }
    }
    return within & ((1U << count) - 1);
  }

  static RANKFOLD_HD int lowest_bit(std::uint32_t bits) {
#ifdef __CUDA_ARCH__
    return __ffs(bits) - 1;
#else
    return std::countr_zero(bits);
#endif
  }

  static RANKFOLD_HD int bit_count(std::uint32_t bits) {
#ifdef __CUDA_ARCH__
    return __popc(bits);
#else
    return std::popcount(bits);
#endif
  }

  /// Until they are sorted, pairs that are not held have their point's place instead of their query.
  RANKFOLD_HD void keep(Place place) {
    const Place row = points_[place].row;
    if (checks_index_ && pairing_.reference.of(row) == excluded_) return;
    if (pairing_.pairs) {
      if (count_ < most_held_pairs) held_.set(count_, {row, place});
      if (count_ >= most_held_pairs) pairing_.pairs[first_ + count_] = {place, pairing_.reference.of(row)};
    } else if (pairing_.forest.parents && pairing_.reference.of(row) < index_) {
      if (joins_ == most_held_pairs) join_held();
      held_.set(joins_++, {row, place});
    }
    ++count_;
  }

  /// Each join waits for memory, so lanes had better do theirs at the same time.
  RANKFOLD_HD void join_held() {
    while (joins_ > 0) pairing_.forest.join(pairing_.reference.of(held_.get(--joins_).row), index_);
  }

  RANKFOLD_HD void write(const PairList<T>& list, Index rank, Place place, Index index) const {
    const Index at = list.first + rank;
    if (at < pairing_.written.begin || at >= pairing_.written.end) return;
    const Vector<T> offset = space_.offset(list.query, points_[place].at);
    pairing_.pairs[at] = {list.index, index};
    pairing_.listing.put(at, std::sqrt(squared_length(offset)), index, {0, offset, index});
  }

  RANKFOLD_HD void write_spilled(const PairList<T>& list) const {
    Pair* pairs = pairing_.pairs + first_;
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
    for (int i = 0; i < most_held_pairs; ++i) pairs[i] = {held_.get(i).place, pairing_.reference.of(held_.get(i).row)};
    const auto by_point = [](const Pair& a, const Pair& b) { return a.point < b.point; };
#ifdef __CUDA_ARCH__
    const Heap<Pair, decltype(by_point), Index> heap{pairs, 1, by_point};
    heap.build(count_);
    heap.sort(count_);
#else
    std::sort(pairs, pairs + count_, by_point);
#endif
    for (Index i = 0; i < count_; ++i) write(list, i, static_cast<Place>(pairs[i].query), pairs[i].point);
  }

  Space space_;
  const Point<T>* points_;
  const Pairing<T>& pairing_;
  Vector<T> query_;
  T reach_;
  Index excluded_, index_, first_;
  Place excluded_row_;
  bool checks_index_;
  int count_ = 0;
  /// Pairs are either listed or joined.
  Held& held_;
  int joins_ = 0;
};

/// Whether a query may have pairs across the faces of a periodic box.
template <class T>
RANKFOLD_HD bool reaches_across(const Tree<T>& tree, const Point<T>& query, const Pairing<T>& pairing) {
  return !(pairing.greatest_square < tree::clearance_of(pairing.period, tree, query.at));
}

/// `first` is the query's entry of the places, or negative. With `together`, a warp's lanes take one walk.
template <class T, class Space, class Held>
RANKFOLD_HD void find_pairs(const Space& space, const Tree<T>& tree, const Point<T>& query, const Pairing<T>& pairing,
                            Index first, Held& held, [[maybe_unused]] bool together = false) {
  AllWithin<T, Space, Held> all(space, tree, query, pairing, first, held);
#ifdef __CUDA_ARCH__
  if (together) tree::Walk<T, decltype(all), Space, true>(tree, query.at, all, space).visit_all();
#endif
  if (!together && first >= 0) tree::Walk<T, decltype(all), Space>(tree, query.at, all, space).visit_all();
  const Index count = all.finish();
  if (first >= 0) pairing.places[query.row] = first + count;
}

}  // namespace rankfold::nearest
