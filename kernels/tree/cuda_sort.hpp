#pragma once

#include <bit>

#include "core/buffer.hpp"
#include "kernels/tree/rows.hpp"

namespace rankfold::tree {

/// Pairs of numbers in the GPU's memory, and the room to sort them.
class PairSorter {
 public:
  PairSorter(Scratch& work, Index capacity);

  /// By the keys' low bits, keeping the order of equal ones. It may move both arrays.
  void sort(const Gpu& gpu, Place count, int bits) { run(gpu.stream(), count, bits); }

  Place* keys;
  Place* values;

 private:
  void run(CUstream_st* stream, Place count, int bits);

  Place* spare_keys_;
  Place* spare_values_;
  std::size_t bytes_ = 0;
  std::byte* memory_ = nullptr;
};

/// How many halvings of space it took to part a point from the one before it. The lower, the higher in the tree.
using Level = std::uint16_t;
inline constexpr Level never_parted = UINT16_MAX;

/// The halvings that part so many clouds.
inline int levels_between(Index clouds) { return std::bit_width(static_cast<Place>(clouds - 1)); }

template <class T>
struct SortedPoints {
  Point<T>* points;
  Level* levels;  ///< may be null; the first is not set
  /// No more than this many points in a row are left unparted.
  Place crowd_limit;
};

template <class T>
Index sort_work_bytes(Index rows, Place crowd_limit);

/// Sorts the finite rows' centres along a Z-order curve that is as fine as they need, and returns their number.
template <class T>
Index sort_points(const Gpu& gpu, const Rows<T>& rows, const SortedPoints<T>& sorted, Scratch work);

}  // namespace rankfold::tree
