#pragma once

// Multiplies two int16 codes, and keeps only the pairs whose upper bound reaches their probe's pruning threshold.

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/topk/codes.hpp"

namespace rankfold::topk {

/// Probes lie row by row. The gallery lies in panels of this many rows, with two columns of each row at a time.
inline constexpr int prefilter_panel_rows = 32;

/// `values` has an even length.
void write_probe(const QuantisedCodes& probes, Index probe, std::span<const std::int16_t> values);
void write_row(const QuantisedCodes& gallery, Index row, std::span<const std::int16_t> values);

struct Survivor {
  int row;
  float upper;
};

struct PrefilteredProbe {
  float pruning_threshold = 0;
  std::vector<Survivor> survivors;
};

/// For the probes from `first_probe` on, adds the survivors among the gallery's first `rows`, in ascending order.
void prefilter(const QuantisedCodes& probes, Index first_probe, std::span<PrefilteredProbe> lines,
               const QuantisedCodes& gallery, Index rows, Index columns);

}  // namespace rankfold::topk
