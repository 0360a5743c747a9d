#pragma once

// Exact nearest points. The answers are those of brute force, to the bit and to the index, on either back end.
// T is float or double, and every pointer is to the device's memory.

#include "core/buffer.hpp"
#include "kernels/nearest/match.hpp"
#include "kernels/nearest/rows.hpp"
#include "kernels/nearest/tree.hpp"

namespace rankfold::nearest {

/// The most rows in one tree, or in one set of queries.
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
Footprint tree_footprint(const Cpu& cpu, Index rows);
template <class T>
Footprint tree_footprint(const Gpu& gpu, Index rows);

/// A tree of the finite rows.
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

/// Finds each query's match, which goes in its original row. Rows that are not finite are left alone.
template <class T>
void search(const Cpu& cpu, const Tree<T>& tree, const Queries<T>& queries, const Matching<T>& matching);
template <class T>
void search(const Gpu& gpu, const Tree<T>& tree, const Queries<T>& queries, const Matching<T>& matching);

/// Sets matches to Match::none(), the identity of `merge`.
template <class T>
void clear(const Cpu& cpu, Match<T>* matches, Index count);
template <class T>
void clear(const Gpu& gpu, Match<T>* matches, Index count);

/// Keeps the better match of each pair.
template <class T>
void merge(const Cpu& cpu, Match<T>* into, const Match<T>* from, Index count);
template <class T>
void merge(const Gpu& gpu, Match<T>* into, const Match<T>* from, Index count);

/// Turns final matches into what the user sees, and counts them.
template <class T>
Tally report(const Cpu& cpu, const Report<T>& job, Scratch work);
template <class T>
Tally report(const Gpu& gpu, const Report<T>& job, Scratch work);

inline constexpr Index report_work_bytes = device_alignment;

inline constexpr int bin_count = 256;

/// Adds each finite distance to `counts[floor(distance * bins_per_unit)]`, which must be among the first bin_count.
template <class T>
void count_bins(const Cpu& cpu, const T* distances, Index count, double bins_per_unit, Index* counts);
template <class T>
void count_bins(const Gpu& gpu, const T* distances, Index count, double bins_per_unit, Index* counts);

}  // namespace rankfold::nearest
