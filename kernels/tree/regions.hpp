#pragma once

// Space cut into regions, for clouds that no one tree can hold. Every place belongs to one region, which also gets a
// copy of the points in a halo around it.

#include <optional>
#include <span>
#include <vector>

#include "core/buffer.hpp"
#include "core/math/floats.hpp"
#include "kernels/tree/rows.hpp"

namespace rankfold::tree {

/// A row's centre, and its index in the whole cloud.
template <class T>
struct Sample {
  Vector<T> at;
  Index index;
  /// The work that goes with it, against that of the others.
  float weight = 1;
};

/// Parts a range of regions in the middle: cut i lies between regions i - 1 and i.
template <class T>
struct Cut {
  /// Rows at just this value go by their index, so that equal points can be parted too.
  T value;
  Index index;
  int axis;
  /// How far the halos of either side reach along the axis.
  T lower_side_ends, upper_side_begins;

  /// 0 or 1, with no branch.
  RANKFOLD_HD int is_upper(T along, Index row) const {
    return int{along > value} | (int{along == value} & int{row >= index});
  }
};

template <class T>
struct RegionMap {
  std::vector<Cut<T>> cuts;
  /// A region gets every point that has an image in its cover.
  std::vector<Box<T>> covers;
  /// Around all the covers.
  Box<T> outer{};
};

/// Give one or neither.
struct Halo {
  /// It holds about this share of what its region does.
  double share = 0;
  /// It holds every point within this distance of its region.
  std::optional<double> distance;
  /// If that is less along x and y.
  std::optional<double> in_plan;
};

/// Sets so many levels of the cuts among the regions [first, last), to give each as much of the samples' weight.
template <class T>
void cut_up(std::span<Cut<T>> cuts, std::span<Sample<T>> samples, int first, int last, int levels);

/// For work that grows with the neighbours within `radius`. It finds those from the density of the samples, which it
/// reorders. Each stands for so many rows.
template <class T>
void weigh_by_neighbours(std::span<Sample<T>> samples, double radius, double rows_per_sample);

/// The parts of `bounds`.
template <class T>
std::vector<Box<T>> cells_of(const std::vector<Cut<T>>& cuts, const Box<T>& bounds);

/// It surrounds all that could seem to be within the halo's distance of the cell, however that rounds.
template <class T>
Box<T> grown(Box<T> cell, const Halo& wanted);

/// Regions with equal numbers of the samples. A halo serves only the queries within `bounds`.
template <class T>
RegionMap<T> map_regions(std::vector<Sample<T>> samples, int count, const Halo& halo, int threads,
                         const Box<T>& bounds = Box<T>::everything());

/// A map in the device's memory.
template <class T>
struct Regions {
  const Cut<T>* cuts;
  /// Null to leave the halos out.
  const Box<T>* covers;
  int count;
  Period<T> period{};
  Box<T> outer{};

  struct Home {
    int region;
    /// If not, no other region's halo has the row.
    bool is_near_a_cut;
  };

  /// It has no branch that depends on the row, since half of them would be mispredicted.
  RANKFOLD_HD Home home_of(const Vector<T>& at, Index index) const {
    const T values[3] = {at.x, at.y, at.z};
    int first = 0, near = 0;
    for (int last = count; last - first > 1;) {
      const int middle = (first + last) / 2;
      const Cut<T>& cut = cuts[middle];
      const T value = values[cut.axis];
      const int upper = cut.is_upper(value, index);
      near |= (upper & int{value < cut.lower_side_ends}) | (~upper & int{value > cut.upper_side_begins});
      first += (middle - first) & -upper;
      last = middle + ((last - middle) & -upper);
    }
    return {first, near != 0};
  }

  /// Calls `take(region)` for each region that gets the row: none, if it is not finite.
  template <class Take>
  RANKFOLD_HD void for_each_holder(const Vector<T>& at, Index index, const Take& take) const {
    if (!at.finite()) return;
    const auto [home, is_near_a_cut] = home_of(at, index);
    take(home);
    if (!covers) return;
    const Box<T> images = period.images_in(outer, at);
    if (!is_near_a_cut && images.low.finite()) return;
    struct Pending {
      int first, last;
    } pending[32];
    pending[0] = {0, count};
    for (int waiting = 1; waiting > 0;) {
      const auto [first, last] = pending[--waiting];
      if (last - first == 1) {
        if (first != home && period.meets(covers[first], at)) take(first);
        continue;
      }
      const int middle = (first + last) / 2;
      const Cut<T>& cut = cuts[middle];
      pending[waiting] = {first, middle};
      waiting += images.low.along(cut.axis) < cut.lower_side_ends;
      pending[waiting] = {middle, last};
      waiting += images.high.along(cut.axis) > cut.upper_side_begins;
    }
  }
};

/// The box and the least index of a region's rows, as integers that merge by taking the least.
struct Extent {
  static constexpr int size = 7;
  std::int64_t keys[size];

  template <class T>
  static RANKFOLD_HD Extent of(const Box<T>& box, Index least_index) {
    return {{ordered_key(box.low.x), ordered_key(box.low.y), ordered_key(box.low.z), ordered_key(-box.high.x),
             ordered_key(-box.high.y), ordered_key(-box.high.z), least_index}};
  }
  static Extent empty() { return of(Box<double>::empty(), INT64_MAX); }

  template <class T>
  RANKFOLD_HD Box<T> box() const {
    const auto value = [&](int key) { return static_cast<T>(from_ordered_key(keys[key])); };
    return {{value(0), value(1), value(2)}, {-value(3), -value(4), -value(5)}};
  }
  bool is_empty() const { return least_index() == INT64_MAX; }
  RANKFOLD_HD Index least_index() const { return keys[size - 1]; }
};

/// A run of a cloud's rows, and where they go once they are sorted by region and then by index.
template <class T>
struct Run {
  Rows<T> rows;
  Index first_index;
  /// As they are measured: three columns for a point, and all of a triangle's.
  T* values;
  Index* indices;
  /// One for each region. The counts are set, and the extents extended.
  Index* counts;
  Extent* extents;

  RANKFOLD_HD int width() const { return rows.corners == 1 ? 3 : rows.columns; }

  RANKFOLD_HD void put(Index place, Index row) const {
    auto* vectors = reinterpret_cast<Vector<T>*>(values + place * width());
    for (int i = 0; i < width() / 3; ++i) vectors[i] = rows.corners == 1 ? rows.scaled(row) : rows.vectors(row)[i];
    indices[place] = first_index + row;
  }
};

/// Not negative, and with no pattern.
RANKFOLD_HD Index scrambled(Index number) {
  const std::uint64_t mixed = (number + 1) * 0x9e3779b97f4a7c15;
  return static_cast<Index>((mixed ^ mixed >> 31) * 0xbf58476d1ce4e5b9 >> 16);
}

/// A cloud's rows are sampled one in every `stride`, at places that no pattern in their order can follow.
template <class T>
struct Sampling {
  Rows<T> rows;
  Index first_index;
  Index stride;
  /// Four for each sample of the cloud, zero at first: the bits of x, y and z as float64, and the index plus 1.
  std::int64_t* words;

  RANKFOLD_HD Index first() const { return first_index / stride; }
  RANKFOLD_HD Index count() const { return ceil_div(first_index + rows.count, stride) - first(); }

  RANKFOLD_HD void take(Index sample) const {
    const Index row = sample * stride + scrambled(sample) % stride - first_index;
    if (row < 0 || row >= rows.count || !rows.centre(row).finite()) return;
    for (int axis = 0; axis < 3; ++axis)
      words[4 * sample + axis] = bits_as<std::int64_t, double>(rows.centre(row).along(axis));
    words[4 * sample + 3] = first_index + row + 1;
  }
};

template <class T>
void take_samples(const Cpu& cpu, const Sampling<T>& sampling);
template <class T>
void take_samples(const Gpu& gpu, const Sampling<T>& sampling);

/// Extends `extent` over the finite rows.
template <class T>
void extend(const Cpu& cpu, const Rows<T>& rows, Index first_index, Extent* extent);
template <class T>
void extend(const Gpu& gpu, const Rows<T>& rows, Index first_index, Extent* extent);

/// Adds to `total` the number of places that the rows take in all the regions.
template <class T>
void count_places(const Cpu& cpu, const Regions<T>& regions, const Rows<T>& rows, Index first_index, Index* total);
template <class T>
void count_places(const Gpu& gpu, const Regions<T>& regions, const Rows<T>& rows, Index first_index, Index* total);

/// Rows of 8-byte words that go back from a sorted run to the run's own order.
struct Unsorting {
  const std::byte* sorted;
  const Index* indices;
  Index count, width;
  Index first_index;
  std::byte* in_order;
};

void unsort(const Cpu& cpu, const Unsorting& job);
void unsort(const Gpu& gpu, const Unsorting& job);

Index sort_run_bytes(const Cpu& cpu, Index places);
Index sort_run_bytes(const Gpu& gpu, Index places);

/// The run's rows must take no more than `places`.
template <class T>
void sort_run(const Cpu& cpu, const Regions<T>& regions, const Run<T>& run, Index places, Scratch work);
template <class T>
void sort_run(const Gpu& gpu, const Regions<T>& regions, const Run<T>& run, Index places, Scratch work);

}  // namespace rankfold::tree
