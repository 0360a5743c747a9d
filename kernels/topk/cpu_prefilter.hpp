#pragma once

// Multiplies two int16 codes, and keeps only the pairs whose upper bound reaches their probe's pruning threshold.

#include <cstdint>
#include <functional>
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
  float upper, lower;
};

struct PrefilteredProbe {
  float pruning_threshold = 0;
  std::vector<Survivor> survivors;
  /// With so many survivors it is to be thinned.
  Index crowd = 0;
};

struct Prefiltering {
  std::span<PrefilteredProbe> lines;
  /// Whether only a line's best pair is wanted, so that any lower bound may raise its pruning threshold.
  bool wants_best = false;
  /// It may drop survivors and raise the pruning threshold, and must raise `crowd` above what is left.
  std::function<void(Index line)> thin;
};

/// For the probes from `first_probe` on, adds the survivors among the gallery's first `rows`.
void prefilter(const QuantisedCodes& probes, Index first_probe, const QuantisedCodes& gallery, Index rows,
               Index columns, const Prefiltering& into);

}  // namespace rankfold::topk
