#pragma once

// How the GPU's searcher lays out its memory.

#include "kernels/search/common.hpp"
#include "kernels/search/cuda/steps.hpp"

namespace rankfold::search {

/// The rows that are quantised and prefiltered at a time.
inline constexpr Index most_round_bytes = 192 * mebibyte;
inline constexpr Index most_round_rows = Index{1} << 18;
inline constexpr Index longest_line = 32768;

inline bool may_prefilter(const Plan& plan) {
  return plan.dims <= topk::most_codes_columns && plan.top <= topk::most_short_places;
}

inline bool prefilters(const Plan& plan, Index rows) {
  // Enough probes repay it on fewer rows.
  const bool is_long =
      rows >= plan.tuning.least_prefiltered_rows ||
      (rows * 16 >= plan.tuning.least_prefiltered_rows && plan.probes * rows >= (Index{1} << 29) / (plan.dims + 16));
  // The dense kernel takes three times as long over a distance.
  const Index rows_per_place = ceil_div(plan.tuning.rows_per_place, is_l2(plan.measure) && plan.dims >= 256 ? 3 : 1);
  return !plan.assigns && may_prefilter(plan) && is_long && rows >= plan.top * rows_per_place;
}

/// Long rows may have int8 codes, which let more through.
inline Index assigned_slots(const Plan& plan) { return plan.dims > topk::slab_row_bytes ? 128 : 64; }

/// Their filter saves little on longer rows, and in fewer dimensions rows lie too close together for it.
inline bool may_try_leaders(const Plan& plan) { return plan.dims >= 8 && plan.dims <= topk::slab_row_bytes; }

/// The slots in a probe's line of the tables. Few probes can afford long ones.
inline Index capacity_for(const Plan& plan, Index rows) {
  // A probe that reaches a threshold with more of the rows is better off in the dense kernel.
  const Index least = plan.selection.same_label ? 256 : plan.top > 0 ? 1024 : std::clamp<Index>(rows / 16, 32, 2048);
  const Index usual = std::max(
      {least, 12 * plan.top, std::min<Index>({rows / 32, (1 << 21) / std::max<Index>(plan.probes, 1), longest_line})});
  // Lines that start on a multiple of 4 are filled faster.
  if (plan.tuning.capacity == 0 && !plan.assigns) return round_up(std::min(rows, usual), 4);
  return std::min(rows, plan.tuning.capacity > 0 ? plan.tuning.capacity : assigned_slots(plan));
}

inline Index round_rows_for(const Plan& plan, Index rows) {
  return round_up(std::min({rows, most_round_rows, most_round_bytes / (2 * plan.dims)}),
                  topk::QuantisedCodes::row_multiple);
}

/// The keys that the dense kernel makes at a time. Long lists take those of all the probes together.
inline Index dense_slots_for(const Plan& plan, Index rows) {
  // Few probes are left to it if they are assigned, or have labels. A rank may have none.
  const Index most = plan.assigns                ? std::max<Index>(16384 * rows, 1 << 23)
                     : plan.selection.same_label ? 2048 * rows
                                                 : INT64_MAX;
  const Index usual = std::min<Index>({std::max<Index>(plan.probes, 1) * rows, most, 5 << 23});
  return std::max(usual, plan.top > topk::most_short_places ? plan.probes * std::min(plan.top, rows) : 0);
}

/// What the probes keep from tile to tile.
struct Resident {
  Resident(const Plan& plan, Scratch& memory)
      : report(memory.take<Report>(1)), units(memory.take<double>(is_cosine(plan.measure) ? plan.probes : 0)) {
    failed = memory.take<int>(plan.probes);
    if (!may_prefilter(plan)) return;
    centre = memory.take<double>(plan.dims);
    if (plan.assigns) return;
    codes = {{{topk::Precision::int8, plan.probes, plan.dims, memory},
              {topk::Precision::float16, plan.probes, plan.dims, memory}}};
    for (double** array : {&global.terms, &local_terms}) *array = memory.take<double>(plan.probes);
    for (float** array : {&global.thresholds, &pruning_thresholds}) *array = memory.take<float>(codes[1].rows);
    for (int** array : {&counts, &tightened}) *array = memory.take<int>(codes[1].rows);
  }

  Report* report;
  double* units;
  double* centre = nullptr;
  int* failed = nullptr;
  /// By precision.
  std::array<topk::QuantisedCodes, 2> codes;
  Pruning global;
  double* local_terms = nullptr;
  float* pruning_thresholds = nullptr;
  int* counts = nullptr;
  int* tightened = nullptr;
};

/// Room for the codes of so many rows, of either precision.
class CodesRoom {
 public:
  CodesRoom(Index rows, Index dims, Scratch& memory) : dims_(dims), room_(memory) {
    const topk::QuantisedCodes widest(topk::Precision::float16, rows, dims, memory);
  }

  topk::QuantisedCodes codes(topk::Precision precision, Index rows) const {
    Scratch room = room_;
    return {precision, rows, dims_, room};
  }

 private:
  Index dims_;
  Scratch room_;
};

struct GroupRoom {
  GroupRoom(const Plan& plan, Index round_rows, Scratch& memory)
      : most(std::clamp<Index>((Index{1} << 22) / plan.dims, 1, std::max<Index>(plan.probes, 1))),
        anchor_codes(most, plan.dims, memory),
        places(memory.take<int>(plan.probes)),
        crowds(memory.take<Crowd>(std::min(plan.probes, most_direct_probes))),
        ranges(memory.take<Range>(most)),
        lists(memory.take<int>(2 * (most + plan.probes) + 1)),
        groups{most, memory.take<double>(most * plan.dims), memory.take<double>(most), memory.take<float>(plan.probes),
               memory.take<float>(most)},
        thresholds(memory.take<float>(round_up(most, topk::QuantisedCodes::row_multiple))),
        marked_counts(memory.take<int>(most)),
        factors(memory.take<double>(is_cosine(plan.measure) ? round_rows : 0)),
        most_turns(2 * plan.probes + round_rows / 4),
        turns(memory.take<DirectTurn>(most_turns)) {}

  Index most;
  CodesRoom anchor_codes;
  int* places;
  Crowd* crowds;
  Range* ranges;
  /// For those of the groups, one after another.
  int* lists;
  ProbeGroups groups;
  float* thresholds;
  int* marked_counts;
  double* factors;
  Index most_turns;
  DirectTurn* turns;
};

struct PrefilterRoom {
  PrefilterRoom(const Plan& plan, Index tile_rows, Scratch& memory)
      : capacity(capacity_for(plan, tile_rows)),
        keys(memory.take<double>(plan.probes * capacity)),
        rows(memory.take<int>(plan.probes * capacity)),
        uppers(memory.take<float>(plan.probes * capacity)),
        likely(memory.take<float>(plan.probes * capacity)),
        row_codes(round_rows_for(plan, tile_rows), plan.dims, memory),
        groups(plan, round_rows_for(plan, tile_rows), memory) {}

  Index capacity;
  /// Until they are computed, it holds the groups' marks.
  double* keys;
  int* rows;
  float* uppers;
  float* likely;
  CodesRoom row_codes;
  GroupRoom groups;
};

/// For the probes that are assigned at a time.
struct AssignRoom {
  AssignRoom(const Plan& plan, Index tile_rows, Scratch& memory)
      : line_probes(round_up(std::min(plan.probes, most_cached_bytes / 8 * 5 /
                                                       (2 * round_up(plan.dims, 64) + 8 * assigned_slots(plan) + 40)),
                             topk::QuantisedCodes::row_multiple)),
        probes(may_try_leaders(plan)
                   ? round_up(std::min(plan.probes, line_probes * 3 / 2), topk::QuantisedCodes::row_multiple)
                   : line_probes),
        capacity(capacity_for(plan, tile_rows)),
        leader_capacity(std::min<Index>(capacity, 8)),
        probe_codes(probes, plan.dims, memory),
        row_codes(tile_rows, plan.dims, memory),
        terms(memory.take<double>(probes)),
        keys(memory.take<double>(probes)),
        undecided(memory.take<int>(1 + probes)),
        survivors{memory.take<float>(probes),
                  memory.take<int>(probes),
                  memory.take<int>(slots()),
                  memory.take<float>(slots()),
                  capacity,
                  true} {}

  Index slots() const { return std::max(line_probes * capacity, probes * leader_capacity); }

  /// The leaders' filter has shorter lines, and so takes more.
  Index line_probes, probes, capacity, leader_capacity;
  CodesRoom probe_codes, row_codes;
  double* terms;
  /// Of each probe's first survivor.
  double* keys;
  int* undecided;
  topk::Survivors survivors;
};

/// The prefilter is done before the dense kernel starts, so they share their room.
struct TileMemory {
  TileMemory(const Plan& plan, Index rows, Scratch memory)
      : units(memory.take<double>(is_cosine(plan.measure) ? rows : 0)),
        sorting(plan.probes, plan.top, rows, memory),
        steps(memory.take<Index>(plan.top > 0 ? 0 : std::min(plan.probes * ceil_div(rows, 256), most_line_shares))) {
    Scratch shared = memory;
    if (prefilters(plan, rows)) prefilter.emplace(plan, rows, shared);
    if (plan.assigns) assigning.emplace(plan, rows, shared);
    distinct.emplace(rows, memory);
    dense_slots = dense_slots_for(plan, rows);
    dense_keys = memory.take<double>(dense_slots);
    bytes = std::max(memory.used(), shared.used());
  }

  double* units;
  topk::SortingRoom sorting;
  Index* steps;
  std::optional<PrefilterRoom> prefilter;
  std::optional<AssignRoom> assigning;
  std::optional<DistinctRoom> distinct;
  Index dense_slots;
  double* dense_keys;
  Index bytes;
};

}  // namespace rankfold::search
