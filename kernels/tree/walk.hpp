#pragma once

// One query's way through a tree, nearer child first, for host and device. A visitor says how far it looks, and takes
// the leaves:
//
//     T reach() const                   the greatest squared distance that it still wants, which may only shrink
//     bool wants_tie(Place row) const   whether it wants a point at just that distance, of this row or a later one
//     void take(Place begin, Place end) looks at those points of the tree
//     static constexpr int slack        the margin of the cylinders' bounds, for the visitor's own formula
//     bool meets(const Box<T>&) const   optional: false if it wants nothing in a box, even within reach
//     Place leaf_size() const           optional: it takes any subtree of so few points as one leaf

#include <type_traits>

#include "kernels/tree/period.hpp"
#include "kernels/tree/tree.hpp"

namespace rankfold::tree {

/// With `in_warps`, a warp's lanes walk together, wherever any of them wants to go.
template <class T, class Visitor, class Space = Open, bool in_warps = false>
class Walk {
 public:
  RANKFOLD_HD Walk(const Tree<T>& tree, const Vector<T>& query, Visitor& visitor, const Space& space = {})
      : tree_(tree), query_(query), visitor_(visitor), space_(space) {}

  /// Shortens the visitor's reach by always taking the nearer child, and returns the leaf that it came to.
  RANKFOLD_HD Link visit_likely_leaf() {
    Link link = tree_.root;
    while (link >= 0) {
      const Children children = measure(link);
      link = children.right_bound < children.left_bound ? children.right : children.left;
    }
    visit(link);
    return link;
  }

  /// Some `count` points near the query, by always taking the nearer child while it has so many. The tree must.
  RANKFOLD_HD Place first_of_likely(Place count) const {
    Span span{0, static_cast<Place>(tree_.count)};
    for (Link link = tree_.root; link >= 0;) {
      const Children children = measure(link);
      const bool is_right = children.right_bound < children.left_bound;
      const Span child = tree_.spans[2 * link + is_right];
      if (child.end - child.begin < count) return is_right ? span.end - count : span.begin;
      span = child;
      link = is_right ? children.right : children.left;
    }
    return span.begin;
  }

  /// Visits every leaf within reach, but for `done`.
  RANKFOLD_HD void visit_all(Link done = no_link) {
    Pending pending[most_pending];
    int count = 0;
    const auto next_pending = [&] {
      while (count > 0) {
        const Pending next = pending[--count];
        if (any(next.bound <= visitor_.reach())) return next.link;
      }
      return no_link;
    };
    // Two loops rather than one, so that a warp's lanes scan their leaves together.
    for (Link link = tree_.root;; link = next_pending()) {
      while (link >= 0) {
        const Children children = measure(link);
        const bool left = any(children.left != done && is_wanted(children.left_bound, 2 * link));
        const bool right = any(children.right != done && is_wanted(children.right_bound, 2 * link + 1));
        if (left && right) {
          const bool right_first = count < freely_pending ? most(children.right_bound < children.left_bound)
                                                          : size(2 * link + 1) < size(2 * link);
          pending[count++] =
              right_first ? Pending{children.left_bound, children.left} : Pending{children.right_bound, children.right};
          link = right_first ? children.right : children.left;
        } else {
          link = left ? children.left : right ? children.right : next_pending();
        }
      }
      if (link == no_link) return;
      visit(link);
    }
  }

 private:
  /// The stack cannot overflow, however deep the tree. Once freely_pending children wait, the smaller child goes first,
  /// so that each further entry halves what is left, and there are at most 2^30 points.
  static constexpr int freely_pending = 30;
  static constexpr int most_pending = freely_pending + 30;

  struct alignas(8) Pending {
    T bound;
    Link link;
  };

  struct Children {
    T left_bound, right_bound;
    Link left, right;
  };

  static RANKFOLD_HD bool any(bool own) {
#ifdef __CUDA_ARCH__
    if constexpr (in_warps) return __any_sync(~0U, own);
#endif
    return own;
  }

  static RANKFOLD_HD bool most(bool own) {
#ifdef __CUDA_ARCH__
    if constexpr (in_warps) return __popc(__ballot_sync(~0U, own)) > 16;
#endif
    return own;
  }

  RANKFOLD_HD Children measure(Link link) const {
    const Node<T> node = tree_.nodes[link];
    T left = space_.least_squared(node.boxes[0], query_);
    T right = space_.least_squared(node.boxes[1], query_);
    if (space_.is_open() && lesser_of(left, right) > node.far_squared && wants_cylinders(lesser_of(left, right))) {
      const CylinderPair<T> cylinders = tree_.cylinders[link];
      left = greater_of(left, least_squared(cylinders.sides[0], node.boxes[0], query_, Visitor::slack));
      right = greater_of(right, least_squared(cylinders.sides[1], node.boxes[1], query_, Visitor::slack));
    }
    if constexpr (requires { visitor_.meets(node.boxes[0]); }) {
      if (!visitor_.meets(node.boxes[0])) left = infinity<T>;
      if (!visitor_.meets(node.boxes[1])) right = infinity<T>;
    }
    Children children{left, right, node.children[0], node.children[1]};
    if constexpr (requires { visitor_.leaf_size(); }) {
      if (size(2 * link) <= visitor_.leaf_size()) children.left = ~(2 * link);
      if (size(2 * link + 1) <= visitor_.leaf_size()) children.right = ~(2 * link + 1);
    }
    return children;
  }

  /// In a warp, most lanes are far from a node that only others want.
  RANKFOLD_HD bool wants_cylinders(T bound) const { return !in_warps || bound <= visitor_.reach(); }

  /// Pruning ties by row keeps a million equal points, or a query so far off that all distances round alike, cheap.
  RANKFOLD_HD bool is_wanted(T bound, int slot) const {
    if (bound != visitor_.reach()) return bound < visitor_.reach();
    return visitor_.wants_tie(tree_.spans[slot].least_row);
  }

  RANKFOLD_HD Place size(int slot) const { return tree_.spans[slot].end - tree_.spans[slot].begin; }

  RANKFOLD_HD void visit(Link leaf) {
    const Span span = tree_.spans[~leaf];
    visitor_.take(span.begin, span.end);
  }

  const Tree<T>& tree_;
  Vector<T> query_;
  Visitor& visitor_;
  Space space_;
};

/// At any lesser squared distance from the query, the tree's points are where open space has them.
template <class T>
RANKFOLD_HD T clearance_of(const Period<T>& period, const Tree<T>& tree, const Vector<T>& query) {
  return tree.root < 0 ? 0 : period.clearance(tree.nodes[tree.root].extent(), query);
}

/// Most queries are far from the faces of a periodic box, so each is first tried in open space, which is faster.
/// `search(space, clearance)` must return false, and keep nothing, unless its reach ends below the clearance.
template <bool is_periodic, class T, class Search>
RANKFOLD_HD void search_in(const Period<T>& period, const Tree<T>& tree, const Vector<T>& query, const Search& search) {
  if constexpr (is_periodic) {
    const T clearance = clearance_of(period, tree, query);
    if (clearance == 0 || !search(Open{}, clearance)) search(period, infinity<T>);
  } else {
    search(Open{}, infinity<T>);
  }
}

}  // namespace rankfold::tree
