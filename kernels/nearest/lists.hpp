#pragma once

// The visitors that find a query's K nearest points.

#include "kernels/nearest/search.hpp"

namespace rankfold::nearest {

/// A binary heap with its last entry, by `precedes`, on top. Its entries lie `stride` apart.
template <class Entry, class Precedes, class Size = int>
struct Heap {
  Entry* entries;
  Size stride;
  Precedes precedes;

  RANKFOLD_HD Entry& operator[](Size place) const { return entries[place * stride]; }

  /// Puts `entry` in place of the one at `hole`, among the first `size`.
  RANKFOLD_HD void replace(Size hole, const Entry& entry, Size size) const {
    for (Size child = 2 * hole + 1; child < size; child = 2 * hole + 1) {
      Entry later = (*this)[child];
      if (child + 1 < size) {
        const Entry sibling = (*this)[child + 1];
        const bool right = precedes(later, sibling);
        later = right ? sibling : later;
        child += right;
      }
      if (!precedes(entry, later)) break;
      (*this)[hole] = later;
      hole = child;
    }
    (*this)[hole] = entry;
  }

  RANKFOLD_HD void build(Size size) const {
    for (Size place = size / 2 - 1; place >= 0; --place) replace(place, Entry((*this)[place]), size);
  }

  /// Leaves the entries in order.
  RANKFOLD_HD void sort(Size size) const {
    for (Size last = size - 1; last > 0; --last) {
      const Entry entry = (*this)[last];
      (*this)[last] = (*this)[0];
      replace(0, entry, last);
    }
  }
};

/// One of the tree's points, or nowhere.
template <class T>
struct alignas(2 * sizeof(T)) Candidate {
  T squared;
  Place place;
};

/// What it takes to find the `top` least (squared distance, row) that might beat the bar, however they are kept.
template <class T, class Space>
class Shortlist {
 public:
  static constexpr int slack = tree::point_slack;

  RANKFOLD_HD Shortlist(const Space& space, const Target<T>& target, const Point<T>& query, const Matching<T>& matching,
                        const Match<T>& bar)
      : space_(space),
        target_(target),
        matching_(matching),
        query_(query.at),
        row_(query.row),
        excluded_(matching.excluded_for(query)),
        row_of_bar_(bar.index < matching.reference.first ? 0 : nowhere),
        worst_{bar.squared, nowhere} {}

  RANKFOLD_HD T reach() const { return worst_.squared; }
  RANKFOLD_HD bool wants_tie(Place row) const {
    return row < (worst_.place == nowhere ? row_of_bar_ : target_.tree.points[worst_.place].row);
  }

 protected:
  /// Rows are looked up only for ties, which keeps the entries small.
  struct Nearer {
    const Point<T>* points;

    RANKFOLD_HD bool operator()(const Candidate<T>& a, const Candidate<T>& b) const {
      if (a.squared == b.squared) return points[a.place].row < points[b.place].row;
      return a.squared < b.squared;
    }
  };

  /// Measures the candidate's point, and says whether it beats the worst.
  RANKFOLD_HD bool admits(Candidate<T>& one) const {
    const Point<T> point = target_.tree.points[one.place];
    one.squared = squared_length(space_.offset(query_, point.at));
    if (!(one.squared <= worst_.squared) || (one.squared == worst_.squared && !wants_tie(point.row))) return false;
    return excluded_ < 0 || matching_.reference.of(point.row) != excluded_;
  }

  /// Each of so many threads writes its share of the list.
  template <class Sorted>
  RANKFOLD_HD void write(const Sorted& sorted, int thread = 0, int threads = 1) const {
    const auto match = [&](int rank) {
      return rank < count_ ? PointFormula<T>::match(space_, target_, sorted[rank].place, query_, matching_.reference)
                           : Match<T>::none();
    };
    if (!matching_.improves) {
      for (int rank = thread; rank < matching_.top; rank += threads) matching_.put(row_, rank, match(rank));
    } else if (thread == 0) {
      merge_lists(matching_.list_of({query_, row_}), matching_.top, match);
    }
  }

  Space space_;
  const Target<T>& target_;
  const Matching<T>& matching_;
  Vector<T> query_;
  Place row_;
  Index excluded_;
  Place row_of_bar_;
  Candidate<T> worst_;
  int count_ = 0;
};

/// One thread keeps them in a heap of `top` entries, `stride` apart.
template <class T, class Space>
class BestFew : public Shortlist<T, Space> {
  using Base = Shortlist<T, Space>;
  using Base::count_, Base::matching_, Base::worst_;

 public:
  RANKFOLD_HD BestFew(const Base& shortlist, Candidate<T>* room, int stride)
      : Base(shortlist), heap_{room, stride, {this->target_.tree.points}} {}

  RANKFOLD_HD void take(Place begin, Place end) {
    for (Place place = begin; place < end; ++place) {
      Candidate<T> one{0, place};
      if (!this->admits(one)) continue;
      if (count_ == matching_.top) {
        heap_.replace(0, one, count_);
      } else {
        heap_[count_++] = one;
        if (count_ < matching_.top) continue;
        heap_.build(count_);
      }
      worst_ = heap_[0];
    }
  }

  RANKFOLD_HD void finish() const {
    if (count_ < matching_.top) heap_.build(count_);
    heap_.sort(count_);
    this->write(heap_);
  }

 private:
  Heap<Candidate<T>, typename Base::Nearer> heap_;
};

/// A `Keeper` is made of a shortlist and the rest of the arguments.
template <template <class, class> class Keeper, bool is_periodic, class T, class... Room>
RANKFOLD_HD void find_list(const Target<T>& target, const Point<T>& query, const Matching<T>& matching, Room... room) {
  const Match<T> bar = matching.bar_for(query);
  if (matching.can_skip(query.at, bar)) return;
  tree::search_in<is_periodic>(matching.period, target.tree, query.at, [&](auto space, T clearance) {
    Keeper<T, decltype(space)> best({space, target, query, matching, bar}, room...);
    tree::Walk(target.tree, query.at, best, space).visit_all();
    if constexpr (requires { best.settle(); }) best.settle();
    if (is_periodic && !(best.reach() < clearance)) return false;
    best.finish();
    return true;
  });
}

}  // namespace rankfold::nearest
