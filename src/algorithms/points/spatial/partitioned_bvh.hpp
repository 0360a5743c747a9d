#pragma once

// A cloud as regions of space, whose trees are built as they are visited.

#include "algorithms/points/spatial/regions.hpp"
#include "kernels/nearest/nearest.hpp"

namespace rankfold::algorithms {

/// Below this, a job overdraws its memory instead.
inline constexpr Index least_piece_rows = 1 << 10;
/// This keeps the wait for a stop short.
inline constexpr Index most_piece_rows = 1 << 25;
/// Scratch in memory and the work on it each get one part, which leaves room for what the ranks exchange.
inline constexpr Index memory_parts = 3;

/// The greatest of the `choices` whose `bytes` are within `budget`, or else the least.
Index rows_within(Index budget, Range choices, const std::function<Index(Index)>& bytes);

/// The fewest queries that are worth a task, if each has an answer of so many bytes.
inline Index least_task_rows(Index answer_bytes) {
  return std::clamp<Index>(32 * kibibyte / answer_bytes, 2, least_piece_rows);
}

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

  /// One region, whose tree is built.
  PartitionedBvh(Job& job, const Cloud<T>& cloud, const nearest::Target<T>& target,
                 const nearest::Numbering& numbering);
  /// Each run of rows is a region, read from where it lies. With no survey, it may be anywhere.
  PartitionedBvh(Job& job, const Cloud<T>& cloud, const Survey<T>* survey, Index piece_rows);
  PartitionedBvh(Job& job, const Cloud<T>& cloud, const SortedCloud<T>& sorted, const tree::RegionMap<T>& map,
                 Index piece_rows);

  static Index most_piece_rows_within(const Job& job, const Cloud<T>& cloud, Index budget);

  const std::vector<Region>& regions() const { return regions_; }
  bool is_one_tree() const { return numbering_.has_value(); }
  bool has_halos() const { return is_one_tree() || (sorted_ && sorted_->has_halos()); }

  /// Shows `visitor` a tree of each of a region's pieces. What is outside the window may be left out.
  void visit(int region, const tree::Window<T>& window, const Visitor& visitor);
  /// Shows it each point within the window once. Halos must be as wide as the window reaches beyond `home`.
  void visit_all(std::optional<int> home, const tree::Window<T>& window, const Visitor& visitor);

 private:
  static Index bytes(const Device& device, const Cloud<T>& cloud, Index piece_rows);
  void make_room(Index piece_rows);
  tree::Rows<T> load(const Piece& piece);
  void build(const tree::Rows<T>& rows);

  Job& job_;
  const Cloud<T>& cloud_;
  const SortedCloud<T>* sorted_ = nullptr;
  /// If it is one tree.
  std::optional<nearest::Numbering> numbering_;
  std::vector<Region> regions_;
  Buffer<std::byte> memory_;
  Scratch room_;
  std::byte* values_ = nullptr;
  Index* indices_ = nullptr;
  nearest::Target<T> target_{};
  /// The piece that the target has all of, if any.
  const Piece* built_ = nullptr;
};

}  // namespace rankfold::algorithms
