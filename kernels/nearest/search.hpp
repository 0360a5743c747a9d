#pragma once

// The visitors that find a query's one nearest point or triangle.

#include "kernels/nearest/match.hpp"
#include "kernels/tree/walk.hpp"

namespace rankfold::nearest {

template <class T>
struct PointFormula {
  static constexpr int slack = tree::point_slack;
  static constexpr int corners = 1;
  static constexpr bool excludes = false;

  static RANKFOLD_HD Index index_in_match(Index index) { return index; }

  template <class Space>
  static RANKFOLD_HD T squared(const Space& space, const Target<T>&, Place, const Point<T>& point,
                               const Vector<T>& query, T /*reach*/) {
    return squared_length(space.offset(query, point.at));
  }

  template <class Space>
  static RANKFOLD_HD Match<T> match(const Space& space, const Target<T>& target, Place place, const Vector<T>& query,
                                    const Numbering& numbering) {
    const Point<T> point = target.tree.points[place];
    const Vector<T> offset = space.offset(query, point.at);
    return {squared_length(offset), offset, numbering.of(point.row)};
  }
};

template <class T>
struct TriangleFormula {
  static constexpr int slack = triangle_slack;
  static constexpr int corners = 3;
  static constexpr bool excludes = false;

  static RANKFOLD_HD Index index_in_match(Index index) { return 2 * index; }

  /// Exact only within `reach`.
  static RANKFOLD_HD T squared(tree::Open, const Target<T>& target, Place place, const Point<T>& a,
                               const Vector<T>& query, T reach) {
    const Point<T> b = target.tree.points[place + 1], c = target.tree.points[place + 2];
    const Frame<T> frame = target.frames[place / 3];
    const T squared = squared_length(step_from(a.at, b.at, c.at, frame, query).offset);
    return squared <= reach ? squared_of(squared, a.at, b.at, c.at, query) : squared;
  }

  static RANKFOLD_HD Match<T> match(tree::Open, const Target<T>& target, Place place, const Vector<T>& query,
                                    const Numbering& numbering) {
    const Point<T>* at = target.tree.points + place;
    const Frame<T> frame = target.frames[place / 3];
    const Step<T> step = step_from(at[0].at, at[1].at, at[2].at, frame, query);
    const bool behind = target.signed_rows &&
                        is_behind(step, frame, target.signed_rows + Index{at->row} * (signed_triangle_columns / 3));
    return {squared_of(squared_length(step.offset), at[0].at, at[1].at, at[2].at, query), step.offset,
            index_in_match(numbering.of(at->row)) + behind};
  }
};

/// For a query that passes over its own point.
template <class T>
struct OtherPointFormula : PointFormula<T> {
  static constexpr bool excludes = true;
};

/// Finds the least (squared distance, row) that might beat the bar.
template <class T, class Formula, class Space>
class Best {
 public:
  static constexpr int slack = Formula::slack;

  RANKFOLD_HD Best(const Space& space, const Target<T>& target, const Vector<T>& query, const Match<T>& bar,
                   const Numbering& numbering, Index excluded)
      : space_(space),
        target_(target),
        numbering_(numbering),
        excluded_(excluded),
        query_(query),
        squared_(bar.squared),
        row_(bar.index < Formula::index_in_match(numbering.first) ? 0 : nowhere) {}

  RANKFOLD_HD T reach() const { return squared_; }
  RANKFOLD_HD bool wants_tie(Place row) const { return row < row_; }

  RANKFOLD_HD void take(Place begin, Place end) {
    for (Place place = begin; place < end; place += Formula::corners) {
      const Point<T> point = target_.tree.points[place];
      const T squared = Formula::squared(space_, target_, place, point, query_, squared_);
      if (squared < squared_ || (squared == squared_ && point.row < row_)) {
        if (Formula::excludes && numbering_.of(point.row) == excluded_) continue;
        squared_ = squared;
        row_ = point.row;
        place_ = place;
      }
    }
  }

  /// Among the tree's points; nowhere if there is no winner.
  RANKFOLD_HD Place place() const { return place_; }

 private:
  Space space_;
  const Target<T>& target_;
  const Numbering& numbering_;
  Index excluded_;
  Vector<T> query_;
  T squared_;
  Place row_;
  Place place_ = nowhere;
};

/// Returns the winner's place. That of a neighbouring query, as `hint`, is a first bound that costs less than a
/// descent.
template <class Formula, bool is_periodic, class T>
RANKFOLD_HD Place find_best(const Target<T>& target, const Point<T>& query, const Matching<T>& matching, Place hint) {
  const Match<T> bar = matching.bar_for(query);
  if (matching.can_skip(query.at, bar)) return nowhere;
  tree::search_in<is_periodic>(matching.period, target.tree, query.at, [&](auto space, T clearance) {
    Best<T, Formula, decltype(space)> best(space, target, query.at, bar, matching.reference,
                                           Formula::excludes ? matching.excluded_for(query) : -1);
    tree::Walk walk(target.tree, query.at, best, space);
    if (hint != nowhere) best.take(hint, hint + 1);
    walk.visit_all(hint != nowhere ? tree::no_link : walk.visit_likely_leaf());
    hint = best.place();
    if (is_periodic && !(best.reach() < clearance)) return false;

    const Match<T> match =
        hint == nowhere ? Match<T>::none() : Formula::match(space, target, hint, query.at, matching.reference);
    if (!matching.improves || match.beats(matching.matches[query.row])) matching.matches[query.row] = match;
    return true;
  });
  return hint;
}

}  // namespace rankfold::nearest
