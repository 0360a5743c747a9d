#pragma once

// How the GPU's searcher lays out its memory.

#include "kernels/search/common.hpp"
#include "kernels/search/cuda_steps.hpp"

namespace rankfold::search {

/// The rows that are sketched and sieved at a time.
inline constexpr Index most_round_bytes = 192 * mebibyte;
inline constexpr Index most_round_rows = Index{1} << 18;
/// The dense kernel takes rows of about this size at a time, and no more pairs than this.
inline constexpr Index dense_bytes = 96 * mebibyte;
inline constexpr Index dense_pairs = Index{5} << 23;

inline bool may_sieve(const Plan& plan) {
  return plan.dims <= select::most_sketch_columns && plan.top <= select::most_short_places;
}

inline bool sieves(const Plan& plan, Index rows) {
  return may_sieve(plan) && rows >= std::max(plan.tuning.least_sieved_rows, plan.top * plan.tuning.rows_per_place);
}

/// The slots in a probe's line of the tables.
inline Index capacity_for(const Plan& plan, Index rows) {
  const Index usual = plan.top > 0 ? std::max<Index>(1024, 12 * plan.top) : 2048;
  return std::min(rows, plan.tuning.capacity > 0 ? plan.tuning.capacity : usual);
}

inline Index round_rows_for(const Plan& plan, Index rows) {
  return round_up(std::min({rows, most_round_rows, most_round_bytes / (2 * plan.dims)}), select::Sketch::row_multiple);
}

/// What the probes keep from tile to tile.
struct Resident {
  Resident(const Plan& plan, Scratch& memory)
      : report(memory.take<Report>(1)), units(memory.take<double>(plan.probes)) {
    if (!may_sieve(plan)) return;
    centre = memory.take<double>(plan.dims);
    terms = memory.take<double>(plan.probes);
    sketches = {{{select::Precision::int8, plan.probes, plan.dims, memory},
                 {select::Precision::float16, plan.probes, plan.dims, memory}}};
    bars = memory.take<float>(sketches[0].rows);
    for (int** array : {&counts, &tightened, &failed, &failed_again}) *array = memory.take<int>(sketches[0].rows);
  }

  Report* report;
  double* units;
  double* centre = nullptr;
  double* terms = nullptr;
  /// By precision.
  std::array<select::Sketch, 2> sketches;
  float* bars = nullptr;
  int* counts = nullptr;
  int* tightened = nullptr;
  int* failed = nullptr;
  int* failed_again = nullptr;
};

struct SieveRoom {
  SieveRoom(const Plan& plan, Index tile_rows, Scratch& memory)
      : capacity(capacity_for(plan, tile_rows)),
        keys(memory.take<double>(plan.probes * capacity)),
        rows(memory.take<int>(plan.probes * capacity)),
        uppers(memory.take<float>(plan.probes * capacity)),
        likely(memory.take<float>(plan.probes * capacity)),
        for_sketch(memory) {
    const select::Sketch widest(select::Precision::float16, round_rows_for(plan, tile_rows), plan.dims, memory);
  }

  Index capacity;
  double* keys;
  int* rows;
  float* uppers;
  float* likely;
  Scratch for_sketch;
};

/// The sieve is done before the dense kernel starts, so they share their room.
struct TileMemory {
  TileMemory(const Plan& plan, Index rows, Scratch memory)
      : units(memory.take<double>(is_cosine(plan.measure) ? rows : 0)), sorting(plan.probes, plan.top, rows, memory) {
    Scratch shared = memory;
    if (sieves(plan, rows)) sieve.emplace(plan, rows, shared);
    const Index dense_rows =
        std::min(rows, std::max({dense_bytes / (8 * plan.dims), plan.top, Index{dense_panel_rows}}));
    dense.emplace(plan.probes, dense_rows, plan.dims, memory);
    dense_slots = plan.probes * std::min(dense_rows, std::max({dense_pairs / plan.probes, plan.top, Index{1024}}));
    dense_keys = memory.take<double>(dense_slots);
    bytes = std::max(memory.used(), shared.used());
  }

  double* units;
  select::SortingRoom sorting;
  std::optional<SieveRoom> sieve;
  std::optional<DenseRoom> dense;
  Index dense_slots;
  double* dense_keys;
  Index bytes;
};

}  // namespace rankfold::search
