#pragma once

// The steps that the GPU's searcher is made of. All pointers are to device memory, and no count is zero.

#include "kernels/search/rows.hpp"
#include "kernels/search/search.hpp"
#include "kernels/topk/cuda_lists.hpp"
#include "kernels/topk/cuda_prefilter.hpp"

namespace rankfold::search {

/// What the kernels tell the host.
struct Report {
  static constexpr unsigned long long none = ~0ULL;

  /// The least row that is not finite, and the least `probe * rows + row` whose sum overflowed.
  unsigned long long bad_row = none;
  unsigned long long overflow = none;
  /// The survivors of all probes, and the probes for which the prefilter failed.
  unsigned long long survivors = 0;
  unsigned long long failures = 0;
};

// codes.cu

/// The order in which rows are quantised. It scatters them, so that those that have been prefiltered are a fair sample.
struct Shuffle {
  Index count;
  /// It has no factor in common with the count.
  Index stride = 1;

  RANKFOLD_HD Index operator[](Index place) const { return place * stride % count; }
};

struct QuantiseTask {
  Frame frame;
  Side side;
  Stored rows;
  Shuffle order;
  /// The place in that order of the codes' row 0.
  Index first = 0;
  /// For probes.
  double* terms = nullptr;
};

/// Both report rows that are not finite. `units` may be null.
void inspect(const Gpu& gpu, const Stored& rows, double* units, Report* report);
void quantise(const Gpu& gpu, const QuantiseTask& task, const topk::QuantisedCodes& into, Report* report);

// survivors.cu

/// Some of a block's probes, or with no list all of them.
struct ProbeSet {
  Index count;
  const int* list = nullptr;

  RANKFOLD_HD Index operator[](Index which) const { return list ? list[which] : which; }
};

/// The filtering of one tile.
struct Filtering {
  Frame frame;
  topk::Selection selection;
  topk::Lists lists;
  /// The tile's first row in the gallery.
  Index first_row;
  Shuffle order;
  ProbeSet open;
  topk::RowBounds probe_bounds;
  const double* probe_terms;
  topk::Survivors survivors;
  /// How many of each probe's survivors have been through `tighten`, which makes their rows those of the tile.
  int* tightened;
  /// Two more tables: what each survivor's upper bound would almost surely reach if it were exact, and its key.
  float* likely;
  double* keys;
};

/// Empties the lines, and sets the open probes' pruning thresholds from their lists.
void open_pruning_thresholds(const Gpu& gpu, const Filtering& filtering, Index padded_probes);

struct Round {
  /// The place in the order of the round's first row, and the rows' bounds.
  Index first;
  topk::RowBounds bounds;
  /// A pruning threshold rises to the likely value of the survivor of this rank, or stays if that is 0.
  Index rank;
  topk::Precision precision;
};

/// After a round: raises the pruning thresholds, and drops the survivors below them. With a report it counts.
void tighten(const Gpu& gpu, const Filtering& filtering, const Round& round, Report* report);
/// Once the keys are there: empties the line of each probe for which the prefilter has proved nothing, and lists it.
void confirm(const Gpu& gpu, const Filtering& filtering, int* failed, Report* report);

// exact.cu

void compute_survivors(const Gpu& gpu, const Filtering& filtering, const Stored& probes, const Stored& gallery);

// assign.cu

/// Computes the survivors that may be a probe's best into its list, or lists the probe as failed.
void assign(const Gpu& gpu, const Filtering& filtering, const Stored& probes, const Stored& gallery, int* failed,
            Report* report);

// dense.cu

/// The probes, and the rows, that a block of the dense kernel takes.
inline constexpr int dense_panel_rows = 128;

/// Room to compute every pair of some probes with up to `rows` rows.
struct DenseRoom {
  DenseRoom(Index probes, Index most_rows, Index dims, Scratch& memory);

  Index rows;
  Index depth;
  double* probe_panels;
  double* row_panels;
  /// Equal rows are computed once: a hash table of rows, each row's slot in it, and the rows that are computed.
  Index slots;
  int* firsts;
  int* slot_of_row;
  int* distinct_count;
  int* distinct;
  int* columns;
};

/// The number of rows, up to `most`, that keeps the GPU busiest.
Index dense_rows_at_once(const Gpu& gpu, Index probes, Index most);
void arrange_probes(const Gpu& gpu, const Stored& probes, ProbeSet chosen, const DenseRoom& room);
/// Writes a line of `keys` for each arranged probe. The offers still lack their first row.
topk::Offers compute_all(const Gpu& gpu, Measure measure, ProbeSet chosen, const Stored& gallery, const DenseRoom& room,
                         double* keys);

// distinct.cu

/// Lists in `room` the rows to compute, and the column of keys that each of the gallery's rows will have.
void find_distinct_rows(const Gpu& gpu, const Stored& gallery, const DenseRoom& room);

// offers.cu

void find_overflow(const Gpu& gpu, const topk::Selection& selection, const topk::Offers& offers, Index probes,
                   Range tile, Report* report);
void take_pairs(const Gpu& gpu, Measure measure, const topk::Selection& selection, const topk::Offers& offers,
                Index probes, const topk::PairCollector& pairs);

}  // namespace rankfold::search
