#pragma once

// Building trees, and ordering the queries that will walk them. T is float or double, and every pointer is to the
// device's memory.

#include "core/buffer.hpp"
#include "kernels/tree/rows.hpp"
#include "kernels/tree/tree.hpp"

namespace rankfold::tree {

/// The most points in one tree, or in one set of queries. A triangle counts as three.
inline constexpr Index most_rows = Index{1} << 30;

/// The sizes of a function's two Scratch arguments: `kept` holds its result, and `work` is free again on return.
struct Footprint {
  Index kept = 0;
  Index work = 0;
};

/// The finite rows of some queries, reordered so that neighbours follow each other.
template <class T>
struct Queries {
  const Point<T>* points = nullptr;
  Index count = 0;
};

template <class T>
Footprint tree_footprint(const Cpu& cpu, Index rows, int corners = 1);
template <class T>
Footprint tree_footprint(const Gpu& gpu, Index rows, int corners = 1);

/// A tree of the finite rows. Its points are their corners, and a row's corners stay together, in order.
template <class T>
Tree<T> build_tree(const Cpu& cpu, const Rows<T>& rows, Scratch kept, Scratch work);
template <class T>
Tree<T> build_tree(const Gpu& gpu, const Rows<T>& rows, Scratch kept, Scratch work);

template <class T>
Footprint queries_footprint(const Cpu& cpu, Index rows);
template <class T>
Footprint queries_footprint(const Gpu& gpu, Index rows);

template <class T>
Queries<T> order_queries(const Cpu& cpu, const Rows<T>& rows, Scratch kept, Scratch work);
template <class T>
Queries<T> order_queries(const Gpu& gpu, const Rows<T>& rows, Scratch kept, Scratch work);

}  // namespace rankfold::tree
