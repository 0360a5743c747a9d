#pragma once

// The binary tree that both back ends build.
//
// Method: a bounding volume hierarchy (BVH), which a GPU builds in Morton order. Ours: crowded cells are sorted again,
// and nodes on surfaces also get a bounding cylinder.

#include "core/buffer.hpp"
#include "kernels/tree/cylinder.hpp"
#include "kernels/tree/geometry.hpp"

namespace rankfold::tree {

/// Cylinders are consulted when the squared distance to a node exceeds this many times its squared half diagonal.
inline constexpr double far_ratio = 1.0;

/// Each child has a slot, twice its parent's number plus its side. A link is a node's number, or a leaf's ~slot.
using Link = std::int32_t;
inline constexpr Link no_link = INT32_MIN;

template <class T>
struct alignas(16) Node {
  Box<T> boxes[2];
  Link children[2];
  T far_squared;  ///< beyond this, the children's cylinders are worth reading

  RANKFOLD_HD Box<T> extent() const {
    Box<T> both = boxes[0];
    both.include(boxes[1]);
    return both;
  }
};

/// The points under a child.
struct Span {
  Place begin, end;
  Place least_row;
};

template <class T>
struct alignas(16) CylinderPair {
  Cylinder<T> sides[2];
};

template <class T>
struct Tree {
  Point<T>* points;
  const Node<T>* nodes;
  const CylinderPair<T>* cylinders;  ///< by node
  const Span* spans;                 ///< by slot
  Link root;
  Index count;  ///< of points; a tree of none is one empty leaf
};

/// The arrays of a tree that is being built.
template <class T>
struct TreeArrays {
  Point<T>* points;
  Node<T>* nodes;
  CylinderPair<T>* cylinders;
  Span* spans;

  TreeArrays(Scratch& memory, Index point_count, Index node_count)
      : points(memory.take<Point<T>>(point_count)),
        nodes(memory.take<Node<T>>(node_count)),
        cylinders(memory.take<CylinderPair<T>>(node_count)),
        spans(memory.take<Span>(2 * node_count)) {}

  Tree<T> tree(Link root, Index count) const { return {points, nodes, cylinders, spans, root, count}; }
};

template <class T>
RANKFOLD_HD T far_squared(const Box<T>& left, const Box<T>& right, bool has_cylinder) {
  if (!has_cylinder) return infinity<T>;
  Box<T> both = left;
  both.include(right);
  // Long tilted triangles have much the same box, and from any distance only their cylinders tell them apart.
  const Vector<T> apart = magnitudes(left.low - right.low) + magnitudes(left.high - right.high);
  const bool are_alike = 4 * squared_length(apart) < squared_length(both.half_sides());
  return are_alike ? -1 : static_cast<T>(far_ratio) * squared_length(both.half_sides());
}

}  // namespace rankfold::tree
