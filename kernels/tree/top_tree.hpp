#pragma once

// The tree that every rank has of a distributed index: a box for each rank's share.
//
// Method: the top tree of ArborX's distributed tree. Ours: nodes know their least index, which settles ties.

#include <vector>

#include "kernels/tree/geometry.hpp"

namespace rankfold::tree {

/// In preorder, so that a walk needs no stack.
template <class T>
struct TopNode {
  Box<T> box;
  Index least_index;
  /// Negative unless it is a leaf.
  int rank;
  /// The first node that is not under this one.
  int next;
};

/// Over the leaves whose boxes are not empty.
template <class T>
std::vector<TopNode<T>> build_top_tree(std::vector<TopNode<T>> leaves);

template <class T>
struct TopTree {
  const TopNode<T>* nodes = nullptr;
  int count = 0;

  /// Calls `take(leaf)` for each leaf that `wants`, like all the nodes above it.
  template <class Wants, class Take>
  RANKFOLD_HD void for_each_leaf(const Wants& wants, const Take& take) const {
    for (int place = 0; place < count;) {
      const TopNode<T>& node = nodes[place];
      const bool is_wanted = wants(node);
      if (is_wanted && node.rank >= 0) take(node);
      place = is_wanted ? place + 1 : node.next;
    }
  }

  /// The rank with the nearest box, or `own` if none is nearer than `least`.
  RANKFOLD_HD int nearest(const Vector<T>& at, int own, T least) const {
    for_each_leaf([&](const TopNode<T>& node) { return least_squared(node.box, at) < least; },
                  [&](const TopNode<T>& leaf) {
                    least = least_squared(leaf.box, at);
                    own = leaf.rank;
                  });
    return own;
  }
};

}  // namespace rankfold::tree
