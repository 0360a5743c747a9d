#pragma once

#include "core/buffer.hpp"
#include "kernels/nearest/rows.hpp"

namespace rankfold::nearest {

/// How many halvings of space it took to part a point from the one before it. The lower, the higher in the tree.
using Level = std::uint16_t;
inline constexpr Level never_parted = UINT16_MAX;

template <class T>
struct SortedPoints {
  Point<T>* points;
  Level* levels;  ///< may be null; the first is not set
  /// No more than this many points in a row are left unparted.
  Place crowd_limit;
};

template <class T>
Index sort_work_bytes(Index rows, Place crowd_limit);

/// Sorts the finite rows along a Z-order curve that is as fine as they need, and returns their number.
template <class T>
Index sort_points(const Gpu& gpu, const Rows<T>& rows, const SortedPoints<T>& sorted, Scratch work);

}  // namespace rankfold::nearest
