#pragma once

// The two sides of a search by regions: a cloud whose trees are built as they are visited, and queries that go to
// their regions and whose answers come back.

#include "algorithms/points/spatial/regions.hpp"
#include "kernels/nearest/nearest.hpp"

namespace rankfold::algorithms {

/// Below this, a job overdraws its memory instead.
inline constexpr Index least_piece_rows = 1 << 10;
/// This keeps the wait for a stop short.
inline constexpr Index most_piece_rows = 1 << 25;
/// Scratch in memory and the work on it each get one part, which leaves room for what the ranks exchange.
inline constexpr Index memory_parts = 3;

/// Cuts a block of `bytes` off the front of `scratch`.
inline Scratch carve(Scratch& scratch, Index bytes) {
  const Scratch block = scratch;
  scratch.take<std::byte>(bytes);
  return block;
}

/// The greatest of the `choices` whose `bytes` are within `budget`, or else the least.
Index rows_within(Index budget, Range choices, const std::function<Index(Index)>& bytes);

/// Collective. Enough regions for each to be one piece, even with its halo.
Index plan_regions(Job& job, Index rows, Index piece_rows);

/// Collective. Runs that can be sorted within `budget`, and reported with so many more bytes for each row.
template <class T>
Index plan_run_rows(Job& job, const Cloud<T>& cloud, Index budget, Index more_row_bytes = 0);

/// A cloud as regions, with room for the tree of one piece.
template <class T>
class PartitionedBvh {
 public:
  struct Region {
    tree::Extent extent;
    std::vector<Piece> pieces;
    /// It has every point that this surrounds.
    tree::Box<T> cover = tree::Box<T>::empty();
  };
  using Visitor = std::function<void(const nearest::Target<T>&, const nearest::Numbering&)>;

  /// Collective. One region, whose tree is built at once.
  PartitionedBvh(Job& job, const Cloud<T>& cloud);
  /// Each run of the survey is a region, read from where it lies.
  PartitionedBvh(Job& job, const Cloud<T>& cloud, const Survey<T>& survey, Index piece_rows);
  PartitionedBvh(Job& job, const Cloud<T>& cloud, const SortedCloud<T>& sorted, const tree::RegionMap<T>& map,
                 Index piece_rows);

  static Index bytes(const Device& device, const Cloud<T>& cloud, Index piece_rows);
  /// Collective. The most rows in a piece, for a partitioned BVH within `budget`.
  static Index plan_piece_rows(Job& job, const Cloud<T>& cloud, Index budget);

  const std::vector<Region>& regions() const { return regions_; }
  bool has_halos() const { return sorted_ && sorted_->has_halos(); }

  /// Shows `visitor` a tree of each of a region's pieces. What is outside the window may be left out.
  void visit(int region, const tree::Window<T>& window, const Visitor& visitor);
  /// Every rank must call it after each series of visits, since it may hold regions that others still need.
  void serve_others();
  /// Whether a series of visits that may be left out must be made, since ranks that serve each other go in step.
  bool is_wanted_anywhere(bool here) const { return is_distributed() ? job_.anywhere(here) : here; }

 private:
  PartitionedBvh(Job& job, const Cloud<T>& cloud, const SortedCloud<T>* sorted, Index piece_rows);
  bool is_distributed() const { return sorted_ && sorted_->values().is_collective(); }
  tree::Rows<T> load(const Piece& piece);
  void build(const tree::Rows<T>& rows);

  Job& job_;
  const Cloud<T>& cloud_;
  const SortedCloud<T>* sorted_;
  std::vector<Region> regions_;
  Buffer<std::byte> memory_;
  Scratch room_;
  std::byte* values_ = nullptr;
  Index* indices_ = nullptr;
  nearest::Target<T> target_{};
  /// The piece that the target has all of, if any.
  const Piece* built_ = nullptr;
};

/// Queries that are sorted into regions, each with room for an answer of a fixed size.
template <class T>
class SortedQueries {
 public:
  /// Some of one region's queries, in the device's memory. It may be none, and then has no home.
  struct Task {
    std::optional<int> home;
    tree::Box<T> extent;
    tree::Rows<T> rows;
    const Index* indices;
    Scratch scratch;
  };

  /// Collective. An answer is a multiple of 8 bytes.
  SortedQueries(Job& job, const Cloud<T>& cloud, const tree::RegionMap<T>& map, Index run_rows, Index answer_bytes,
                const ScratchPlace& place);

  /// What a task takes besides its scratch.
  static Index task_bytes(const Cloud<T>& cloud, Index rows) {
    return rows * cloud.sorted_row_bytes() + 2 * device_alignment;
  }

  /// Collective. A pass over tasks of up to `most_rows`, for each of which `answer` returns its rows' answers.
  void answer_all(Index most_rows, Index scratch_bytes, const std::function<const void*(const Task&)>& answer);

  /// The first inputs of a pass over the runs.
  std::vector<PassInput> inputs() const;
  /// Puts the answers in a tile of that pass into their queries' rows. Those that are not finite have none.
  void unsort(const Tile& tile, void* answers) const;

 private:
  Job& job_;
  const Cloud<T>& cloud_;
  int regions_;
  Index run_rows_, answer_words_;
  SortedCloud<T> sorted_;
  std::unique_ptr<SpillArray> answers_;
};

}  // namespace rankfold::algorithms
