#pragma once

// What the splits of `nearest` share: one direction's inputs and rules, its kernels, and the pass that reports.

#include "algorithms/points/nearest/passes.hpp"
#include "algorithms/points/spatial/index.hpp"

namespace rankfold::algorithms {

/// One direction, in working type T.
template <class T>
class OneWaySearch {
 public:
  using Match = nearest::Match<T>;

  OneWaySearch(Job& for_job, const Direction& to_measure, const NearestRules& by_rules);

  Job& job;
  const Direction& direction;
  const NearestRules& rules;
  const Cloud<T> queries, reference;

  nearest::Footprint queries_footprint(Index rows) const;
  Index list_bytes(Index rows) const { return round_up(rows * direction.top * Index{sizeof(Match)}, device_alignment); }
  Index search_bytes(Index rows) const;

  /// `kept` gets the memory that the result needs.
  nearest::Queries<T> order(const nearest::Rows<T>& rows, Buffer<std::byte>& kept) const;
  nearest::Matching<T> matching(Match* matches, nearest::Numbering of_queries) const;
  void clear(Match* matches, Index rows) const;
  void search(const nearest::Target<T>& target, const nearest::Queries<T>& ordered,
              const nearest::Matching<T>& matching, Scratch work) const;

  /// Collective, if a kept tree is built for it.
  SpatialProblem<T> problem() const;
  /// Collective. A pass that writes the queries' outputs and gathers their statistics.
  /// With a `listing`, it sets that for each tile, and the answers must write their lists there.
  DistanceStatistics report(const Answers<T>& answers, nearest::Listing<T>* listing = nullptr) const;
  /// The queries in one of its tiles, if memory allows.
  Index tile_rows(bool holds_lists = true) const;

 private:
  std::vector<PassOutput> pass_outputs(const Answers<T>& answers) const;
  nearest::Report<T> report_for(const Tile& tile, Index count, Scratch& scratch) const;
  void place_solids();
  const bool* classify(const nearest::Rows<T>& rows, nearest::Queries<T> ordered, bool* inside) const;

  T greatest_square_;
  std::vector<T> limits_;
  /// Each triangle's face, unless the faces are the triangles.
  Buffer<Index> faces_;
  Buffer<nearest::OwnRows> own_rows_;
  /// The mesh's solids on the device. If they do not fit there, the host finds the signs.
  std::optional<nearest::Solids> solids_;
  Buffer<std::byte> solids_memory_;
};

/// Finds a task's matches. The arguments must outlive it. A listing needs an index that has whole trees.
template <class T>
Solver<T> matcher_for(const OneWaySearch<T>& one_way, SpatialIndex<T>& index,
                      const nearest::Listing<T>* listing = nullptr);

}  // namespace rankfold::algorithms
