#pragma once

// What the splits of `nearest` share: one direction's inputs and rules, its kernels, and the pass that reports.

#include "algorithms/points/nearest/passes.hpp"
#include "algorithms/points/spatial/partitioned_bvh.hpp"

namespace rankfold::algorithms {

/// Some queries' matches, and those queries in spatial order if that is at hand.
template <class T>
struct Matched {
  const nearest::Match<T>* matches;
  nearest::Queries<T> ordered{};
};

/// A pass over some queries that writes their outputs and gathers their statistics.
template <class T>
struct Reporting {
  const char* name;
  Range rows;
  /// Gives the matches of some of those rows. The queries are the tile's last input.
  std::function<Matched<T>(Range rows, const Tile& tile, Scratch& scratch)> matcher;
  std::function<Index(Index rows)> matcher_bytes;
  /// Set these if a tile must be just so many queries, and has further inputs with a row for each tile.
  Index run_rows = 1;
  std::vector<PassInput> inputs;
};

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

  /// `find(rows, ordered, matching, work)` fills the matching's lists.
  using Finder =
      std::function<void(const nearest::Rows<T>&, const nearest::Queries<T>&, const nearest::Matching<T>&, Scratch)>;
  /// Orders the rows, and returns what `find` leaves for them in the scratch, which takes `matching_bytes`.
  Matched<T> match(const nearest::Rows<T>& rows, nearest::Numbering indices, const Finder& find, Scratch scratch) const;
  Index matching_bytes(Index rows) const;

  /// Collective. Streams all the queries past `find`, and reports them.
  DistanceStatistics report_tiles(const Finder& find, Index preferred_rows) const;
  /// Collective.
  DistanceStatistics report(const Reporting<T>& reporting, Index preferred_rows) const;

 private:
  std::vector<PassOutput> pass_outputs(const Reporting<T>& reporting) const;
  nearest::Report<T> report_for(const Tile& tile, Index count, Scratch& scratch) const;
  void place_solids();
  const bool* classify(const nearest::Rows<T>& rows, const nearest::Queries<T>& ordered, bool* inside) const;

  T greatest_square_;
  std::vector<T> limits_;
  /// Each triangle's face, unless the faces are the triangles.
  Buffer<Index> faces_;
  Buffer<nearest::OwnRows> own_rows_;
  /// The mesh's solids on the device. If they do not fit there, the host finds the signs.
  std::optional<nearest::Solids> solids_;
  Buffer<std::byte> solids_memory_;
};

/// Collective. Sorts both clouds into regions, and matches each region's queries. Nothing if there is no scratch space
/// and the split was not asked for.
template <class T>
std::optional<DistanceStatistics> split_space(const OneWaySearch<T>& one_way);

}  // namespace rankfold::algorithms
