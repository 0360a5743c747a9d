#pragma once

#include "kernels/nearest/tree.hpp"

namespace rankfold::nearest {

/// One query's search. It finds the least (squared distance, row) below the pair that it starts with.
template <class T>
class Search {
 public:
  RANKFOLD_HD Search(const Tree<T>& tree, const Vector<T>& query, T squared, Place row)
      : tree_(tree), query_(query), squared_(squared), row_(row) {}

  RANKFOLD_HD bool found() const { return place_ != nowhere; }
  /// The winner's place among the tree's points.
  RANKFOLD_HD Place place() const { return place_; }

  RANKFOLD_HD void try_point(Place place) {
    const Point<T> point = tree_.points[place];
    const T squared = squared_length(query_ - point.at);
    if (squared < squared_ || (squared == squared_ && point.row < row_)) {
      squared_ = squared;
      row_ = point.row;
      place_ = place;
    }
  }

  /// Gets a first bound by always taking the nearer child, and returns the leaf that it came to.
  RANKFOLD_HD Link try_likely_leaf() {
    Link link = tree_.root;
    while (link >= 0) {
      const Children children = measure(link);
      link = children.right_bound < children.left_bound ? children.right : children.left;
    }
    try_leaf(link);
    return link;
  }

  /// Tries every leaf that might hold a better point, but for `done`.
  RANKFOLD_HD void try_tree(Link done) {
    Pending pending[most_pending];
    int count = 0;
    const auto next_pending = [&] {
      while (count > 0) {
        const Pending next = pending[--count];
        if (next.bound <= squared_) return next.link;
      }
      return no_link;
    };
    // Two loops rather than one, so that a warp's lanes scan their leaves together.
    for (Link link = tree_.root;; link = next_pending()) {
      while (link >= 0) {
        const Children children = measure(link);
        const bool left = children.left != done && might_win(children.left_bound, 2 * link);
        const bool right = children.right != done && might_win(children.right_bound, 2 * link + 1);
        if (left && right) {
          const bool right_first =
              count < freely_pending ? children.right_bound < children.left_bound : size(2 * link + 1) < size(2 * link);
          pending[count++] =
              right_first ? Pending{children.left_bound, children.left} : Pending{children.right_bound, children.right};
          link = right_first ? children.right : children.left;
        } else {
          link = left ? children.left : right ? children.right : next_pending();
        }
      }
      if (link == no_link) return;
      try_leaf(link);
    }
  }

 private:
  static constexpr Place nowhere = UINT32_MAX;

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

  RANKFOLD_HD Children measure(Link link) const {
    const Node<T> node = tree_.nodes[link];
    T left = least_squared(node.boxes[0], query_);
    T right = least_squared(node.boxes[1], query_);
    if (lesser_of(left, right) > node.far_squared) {
      const CylinderPair<T> cylinders = tree_.cylinders[link];
      left = greater_of(left, least_squared(cylinders.sides[0], node.boxes[0], query_));
      right = greater_of(right, least_squared(cylinders.sides[1], node.boxes[1], query_));
    }
    return {left, right, node.children[0], node.children[1]};
  }

  /// Pruning ties by row keeps a million equal points, or a query so far off that all distances round alike, cheap.
  RANKFOLD_HD bool might_win(T bound, int slot) const {
    if (bound != squared_) return bound < squared_;
    return tree_.spans[slot].least_row < row_;
  }

  RANKFOLD_HD Place size(int slot) const { return tree_.spans[slot].end - tree_.spans[slot].begin; }

  RANKFOLD_HD void try_leaf(Link leaf) {
    const Span span = tree_.spans[~leaf];
    for (Place place = span.begin; place < span.end; ++place) try_point(place);
  }

  Tree<T> tree_;
  Vector<T> query_;
  T squared_;
  Place row_;
  Place place_ = nowhere;
};

}  // namespace rankfold::nearest
