#pragma once

// A cloud that is too large for one tree, as regions of space that are loaded a piece at a time.
//
// Sorting all of it at once would need every rank's counts before any could write. So each run of rows is sorted by
// itself, into its own part of the scratch space, and a region is a slice of every run.

#include "kernels/tree/regions.hpp"
#include "pipeline/files/scratch.hpp"

namespace rankfold::algorithms {

/// A table of points or triangles, and how to read it as T.
template <class T>
struct Cloud {
  const io::Source& source;
  /// With no values and no count.
  tree::Rows<T> layout;

  Index count() const { return source.row_count(); }
  /// The rows that this rank holds, or else its balanced part.
  Range own_rows(const Job& job) const {
    return source.is_distributed() ? source.shares()[job.rank()] : job.share(count());
  }
  Index stored_bytes(Index rows) const;
  /// Of a row that has been sorted, with its index.
  Index sorted_row_bytes() const { return width() * Index{sizeof(T)} + Index{sizeof(Index)}; }
  int width() const { return layout.corners == 1 ? 3 : layout.columns; }
  /// For a pass whose rows are this many of the cloud's, from `first_row` on.
  Slicing slicing(Index first_row = 0, Index run_rows = 1) const;

  tree::Rows<T> rows(const void* values, Index count) const {
    return {values, layout.dtype, count, layout.columns, layout.z_scale, layout.corners, layout.period};
  }
  tree::Rows<T> sorted_rows(const T* values, Index count) const {
    return {values, dtype_of<T>, count, width(), 1, layout.corners, layout.period};
  }
};

/// Those that a Sampling has taken.
template <class T>
std::vector<tree::Sample<T>> samples_in(const Buffer<Index>& words) {
  std::vector<tree::Sample<T>> samples;
  const std::vector<Index> found = words.download();
  for (std::size_t i = 0; i < found.size(); i += 4) {
    const auto value = [&](int axis) { return static_cast<T>(bits_as<double>(found[i + axis])); };
    if (found[i + 3] > 0) samples.push_back({{value(0), value(1), value(2)}, found[i + 3] - 1});
  }
  return samples;
}

/// What one pass learns of where a cloud lies.
template <class T>
struct Survey {
  std::vector<tree::Sample<T>> samples;
  /// Of each run of rows.
  std::vector<tree::Extent> extents;

  /// Collective. Takes enough samples to cut it into so many regions.
  Survey(Job& job, const Cloud<T>& cloud, Index run_rows, Index regions);

  bool found_rows() const;
  tree::Box<T> box() const;
  /// Whether the runs are regions as they stand, because few places are in several.
  bool is_tiled() const;
};

/// Collective. Whether a cloud's runs of so many rows are regions as they stand.
template <class T>
bool is_tiled(Job& job, const Cloud<T>& cloud, Index run_rows) {
  return Survey<T>(job, cloud, run_rows, ceil_div(cloud.count() + 1, run_rows)).is_tiled();
}

/// Of the finite rows.
template <class T>
tree::Extent extent_of(const Device& device, const tree::Rows<T>& rows) {
  Buffer<tree::Extent> extent(device, std::vector{tree::Extent::empty()});
  dispatch(device, [&](const auto& on) { extend(on, rows, 0, extent.data()); });
  return extent.download().front();
}

template <class T>
tree::Box<T> box_around(const Device& device, const tree::Rows<T>& rows) {
  return extent_of(device, rows).template box<T>();
}

/// For a pass whose rows are runs of `all` the rows of an array of this width.
Slicing by_runs_of_rows(Range all, Index run_rows, Index width);

/// Ascending ranges of rows.
using Piece = std::vector<Range>;
Index rows_in(const Piece& piece);

template <class T>
class SortedCloud {
 public:
  /// Collective. Halos are left out if `with_halos` is not set, or if they would take too much room.
  SortedCloud(Job& job, const Cloud<T>& cloud, const tree::RegionMap<T>& map, bool with_halos, Index run_rows,
              const ScratchPlace& place);

  /// What sorting takes for each row of a run.
  static Index bytes_to_sort_a_row(const Cloud<T>& cloud);

  bool has_halos() const { return has_halos_; }
  const tree::Extent& extent(int region) const { return extents_[region]; }
  /// A region's rows, as few pieces of at most `most_rows`. Their indices ascend.
  std::vector<Piece> pieces(int region, Index most_rows) const;

  Index runs() const { return std::ssize(run_starts_) - 1; }
  /// The rows that a run has filled.
  Index filled(Index run) const;
  /// For a pass over the runs, and an array of this width that has a row for each of this one's.
  Slicing by_runs(Index width) const;
  /// Collective. Another such array.
  std::unique_ptr<SpillArray> array_beside(DType dtype, Index width) const;

  SpillArray& values() const { return *values_; }
  SpillArray& indices() const { return *indices_; }

 private:
  void lay_out_runs(const Cloud<T>& cloud, const tree::Regions<T>& regions, Index run_rows);
  void sort(const Cloud<T>& cloud, const tree::Regions<T>& regions, Index run_rows);

  Job& job_;
  ScratchPlace place_;
  bool has_halos_;
  Index regions_;
  std::vector<Index> run_starts_;
  Index longest_run_ = 0;
  /// By run and region: where that slice ends within the run.
  std::vector<Index> slice_ends_;
  std::vector<tree::Extent> extents_;
  std::unique_ptr<SpillArray> values_, indices_;
};

}  // namespace rankfold::algorithms
