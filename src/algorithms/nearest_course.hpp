#pragma once

// What the splits of `nearest` share: one direction's inputs and rules, its kernels, and the pass that reports.

#include "algorithms/nearest_passes.hpp"
#include "algorithms/regions.hpp"

namespace rankfold::algorithms {

/// Cuts a block of `bytes` off the front of `scratch`.
inline Scratch carve(Scratch& scratch, Index bytes) {
  const Scratch block = scratch;
  scratch.take<std::byte>(bytes);
  return block;
}

/// The greatest of the `choices` whose `bytes` are within `budget`, or else the least.
Index rows_within(Index budget, Range choices, const std::function<Index(Index)>& bytes);

/// A pass over some queries that writes their outputs and gathers their statistics.
template <class T>
struct Reporting {
  const char* name;
  Range rows;
  /// Gives the matches of some of those rows. The queries are the tile's last input.
  std::function<const nearest::Match<T>*(Range rows, const Tile& tile, Scratch& scratch)> matcher;
  std::function<Index(Index rows)> matcher_bytes;
  /// Set these if a tile must be just so many queries, and has further inputs with a row for each tile.
  Index run_rows = 1;
  std::vector<PassInput> inputs;
};

/// One direction, in working type T.
template <class T>
class Course {
 public:
  using Match = nearest::Match<T>;

  Course(Job& job, const Direction& direction, const NearestRules& rules);

  Job& job;
  const Direction& direction;
  const NearestRules& rules;
  const Cloud<T> queries, reference;

  nearest::Footprint target_footprint(Index rows) const;
  nearest::Footprint queries_footprint(Index rows) const;
  Index list_bytes(Index rows) const { return round_up(rows * direction.top * Index{sizeof(Match)}, device_alignment); }
  Index search_bytes(Index rows) const;

  nearest::Target<T> build(const nearest::Rows<T>& rows, Scratch kept, Scratch work) const;
  nearest::Queries<T> order(const nearest::Rows<T>& rows, Scratch kept, Scratch work) const;
  nearest::Matching<T> matching(Match* matches, nearest::Numbering of_queries) const;
  void clear(Match* matches, Index rows) const;
  void search(const nearest::Target<T>& target, const nearest::Queries<T>& ordered,
              const nearest::Matching<T>& matching, Scratch work) const;

  /// Collective. Streams all the queries past `find(rows, ordered, matching, work)`, and reports them.
  using Finder =
      std::function<void(const nearest::Rows<T>&, const nearest::Queries<T>&, const nearest::Matching<T>&, Scratch)>;
  DistanceStatistics report_tiles(const Finder& find, Index preferred_rows) const;
  /// Collective.
  DistanceStatistics report(const Reporting<T>& reporting, Index preferred_rows) const;

 private:
  std::vector<PassOutput> pass_outputs(const Reporting<T>& reporting) const;
  nearest::Report<T> report_for(const Tile& tile, Index count, Scratch& scratch) const;

  T greatest_square_;
  std::vector<T> limits_;
  /// Each triangle's face, unless the faces are the triangles.
  Buffer<Index> faces_;
};

/// Collective. Sorts both clouds into regions, and matches each region's queries. Nothing if there is no scratch space
/// and the split was not asked for.
template <class T>
std::optional<DistanceStatistics> split_space(const Course<T>& course);

}  // namespace rankfold::algorithms
