#pragma once

// Exact nearest points and triangles. The answers are those of brute force, to the bit and to the index, on either back
// end. T is float or double, and every pointer is to the device's memory.
//
// Method: branch and bound in a BVH. Ours: bounds that cannot round the wrong way, so the result is brute force's.
// On a GPU, neighbouring queries walk together, as in packet traversal.

#include "kernels/nearest/pairs.hpp"
#include "kernels/nearest/report.hpp"

namespace rankfold::nearest {

/// Gives each of a tree's triangles its frame.
template <class T>
void frame_triangles(const Cpu& cpu, const Tree<T>& tree, Frame<T>* frames);
template <class T>
void frame_triangles(const Gpu& gpu, const Tree<T>& tree, Frame<T>* frames);

template <class T, class On>
Footprint target_footprint(const On& on, Index rows, int corners) {
  Footprint footprint = tree::tree_footprint<T>(on, rows, corners);
  if (corners > 1) footprint.kept += round_up(rows * Index{sizeof(Frame<T>)}, device_alignment);
  return footprint;
}

/// A target of the finite rows. If they are signed triangles, they must last as long as it does.
template <class T, class On>
Target<T> build_target(const On& on, const Rows<T>& rows, Scratch kept, Scratch work) {
  if (rows.corners == 1) return {tree::build_tree(on, rows, kept, work)};
  auto* frames = kept.take<Frame<T>>(rows.count);
  const Tree<T> tree = tree::build_tree(on, rows, kept, work);
  frame_triangles(on, tree, frames);
  return {tree, frames, rows.columns == signed_triangle_columns ? rows.vectors(0) : nullptr};
}

template <class T>
Index search_work_bytes(const Cpu& cpu, Index queries, int top);
template <class T>
Index search_work_bytes(const Gpu& gpu, Index queries, int top);

/// Finds each query's matches, which go in its original row. Rows that are not finite are left alone. With triangles a
/// query has one match, and none is excluded.
template <class T>
void search(const Cpu& cpu, const Target<T>& target, const Queries<T>& queries, const Matching<T>& matching,
            Scratch work);
template <class T>
void search(const Gpu& gpu, const Target<T>& target, const Queries<T>& queries, const Matching<T>& matching,
            Scratch work);

/// Counts or lists each query's pairs, in the order of their points. Rows that are not finite are left alone.
template <class T>
void pair_up(const Cpu& cpu, const Tree<T>& tree, const Queries<T>& queries, const Pairing<T>& pairing);
template <class T>
void pair_up(const Gpu& gpu, const Tree<T>& tree, const Queries<T>& queries, const Pairing<T>& pairing);

/// Marks the prospects that might improve on some query's matches.
template <class T>
void mark_wanted(const Cpu& cpu, const Queries<T>& queries, const Matching<T>& matching, Prospect<T>* prospects,
                 int count);
template <class T>
void mark_wanted(const Gpu& gpu, const Queries<T>& queries, const Matching<T>& matching, Prospect<T>* prospects,
                 int count);

/// Sets matches to Match::none(), the identity of `merge`.
template <class T>
void clear(const Cpu& cpu, Match<T>* matches, Index count);
template <class T>
void clear(const Gpu& gpu, Match<T>* matches, Index count);

/// Keeps the best `top` of each of `count` pairs of lists.
template <class T>
void merge(const Cpu& cpu, Match<T>* into, const Match<T>* from, Index count, int top);
template <class T>
void merge(const Gpu& gpu, Match<T>* into, const Match<T>* from, Index count, int top);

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

/// Adds to `total` the number of finite distances up to `limit`.
template <class T>
void count_within(const Cpu& cpu, const T* distances, Index count, T limit, Index* total);
template <class T>
void count_within(const Gpu& gpu, const T* distances, Index count, T limit, Index* total);

/// For the file that defines a back end's kernels.
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types
#define RANKFOLD_NEAREST_KERNELS(On, T)                                                              \
  template void frame_triangles(const On&, const Tree<T>&, Frame<T>*);                               \
  template Index search_work_bytes<T>(const On&, Index, int);                                        \
  template void search(const On&, const Target<T>&, const Queries<T>&, const Matching<T>&, Scratch); \
  template void mark_wanted(const On&, const Queries<T>&, const Matching<T>&, Prospect<T>*, int);    \
  template void clear(const On&, Match<T>*, Index);                                                  \
  template void merge(const On&, Match<T>*, const Match<T>*, Index, int);                            \
  template Tally report(const On&, const Report<T>&, Scratch);                                       \
  template void count_bins(const On&, const T*, Index, double, Index*);                              \
  template void count_within(const On&, const T*, Index, T, Index*)
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace rankfold::nearest
