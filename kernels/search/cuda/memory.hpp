#pragma once

// How the GPU's searcher lays out its memory.

#include "kernels/search/common.hpp"
#include "kernels/search/cuda/steps.hpp"

namespace rankfold::search {

/// The rows that are quantised and prefiltered at a time.
inline constexpr Index most_round_bytes = 192 * mebibyte;
inline constexpr Index most_round_rows = Index{1} << 18;
/// The dense kernel takes rows of about this size at a time, and no more pairs than this.
inline constexpr Index dense_bytes = 96 * mebibyte;
inline constexpr Index dense_pairs = Index{5} << 23;

inline bool may_prefilter(const Plan& plan) {
  return plan.dims <= topk::most_codes_columns && plan.top <= topk::most_short_places;
}

inline bool prefilters(const Plan& plan, Index rows) {
  return plan.assigns || (may_prefilter(plan) &&
                          rows >= std::max(plan.tuning.least_prefiltered_rows, plan.top * plan.tuning.rows_per_place));
}

/// The slots in a probe's line of the tables.
inline Index capacity_for(const Plan& plan, Index rows) {
  const Index usual = plan.assigns ? 64 : plan.top > 0 ? std::max<Index>(1024, 12 * plan.top) : 2048;
  return std::min(rows, plan.tuning.capacity > 0 ? plan.tuning.capacity : usual);
}

inline Index round_rows_for(const Plan& plan, Index rows) {
  return round_up(plan.assigns ? rows : std::min({rows, most_round_rows, most_round_bytes / (2 * plan.dims)}),
                  topk::QuantisedCodes::row_multiple);
}

/// The probes that the dense kernel takes at a time. A rank may have none.
inline Index dense_probes_for(const Plan& plan) {
  return std::clamp<Index>(plan.probes, 1, plan.assigns ? 4096 : INT64_MAX);
}

/// What the probes keep from tile to tile.
struct Resident {
  Resident(const Plan& plan, Scratch& memory)
      : report(memory.take<Report>(1)), units(memory.take<double>(plan.probes)) {
    if (!may_prefilter(plan)) return;
    centre = memory.take<double>(plan.dims);
    terms = memory.take<double>(plan.probes);
    codes = {{{topk::Precision::int8, plan.assigns ? 0 : plan.probes, plan.dims, memory},
              {topk::Precision::float16, plan.probes, plan.dims, memory}}};
    pruning_thresholds = memory.take<float>(codes[1].rows);
    for (int** array : {&counts, &tightened, &failed, &failed_again}) *array = memory.take<int>(codes[1].rows);
  }

  Report* report;
  double* units;
  double* centre = nullptr;
  double* terms = nullptr;
  /// By precision.
  std::array<topk::QuantisedCodes, 2> codes;
  float* pruning_thresholds = nullptr;
  int* counts = nullptr;
  int* tightened = nullptr;
  int* failed = nullptr;
  int* failed_again = nullptr;
};

struct PrefilterRoom {
  PrefilterRoom(const Plan& plan, Index tile_rows, Scratch& memory)
      : capacity(capacity_for(plan, tile_rows)),
        keys(memory.take<double>(plan.assigns ? 0 : plan.probes * capacity)),
        rows(memory.take<int>(plan.probes * capacity)),
        uppers(memory.take<float>(plan.probes * capacity)),
        likely(memory.take<float>(plan.assigns ? 0 : plan.probes * capacity)),
        for_codes(memory) {
    const topk::QuantisedCodes widest(topk::Precision::float16, round_rows_for(plan, tile_rows), plan.dims, memory);
  }

  Index capacity;
  double* keys;
  int* rows;
  float* uppers;
  float* likely;
  Scratch for_codes;
};

/// The prefilter is done before the dense kernel starts, so they share their room.
struct TileMemory {
  TileMemory(const Plan& plan, Index rows, Scratch memory)
      : units(memory.take<double>(is_cosine(plan.measure) ? rows : 0)), sorting(plan.probes, plan.top, rows, memory) {
    Scratch shared = memory;
    if (prefilters(plan, rows)) prefilter.emplace(plan, rows, shared);
    const Index dense_rows =
        std::min(rows, std::max({dense_bytes / (8 * plan.dims), plan.top, Index{dense_panel_rows}}));
    const Index probes = dense_probes_for(plan);
    dense.emplace(probes, dense_rows, plan.dims, memory);
    dense_slots = probes * std::min(dense_rows, std::max({dense_pairs / probes, plan.top, Index{1024}}));
    dense_keys = memory.take<double>(dense_slots);
    bytes = std::max(memory.used(), shared.used());
  }

  double* units;
  topk::SortingRoom sorting;
  std::optional<PrefilterRoom> prefilter;
  std::optional<DenseRoom> dense;
  Index dense_slots;
  double* dense_keys;
  Index bytes;
};

}  // namespace rankfold::search
