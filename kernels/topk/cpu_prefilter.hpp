#pragma once

// Multiplies two int16 sketches, and keeps only the pairs whose upper bound reaches their probe's bar.

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/topk/codes.hpp"

namespace rankfold::select {

/// Probes lie row by row. The gallery lies in panels of this many rows, with two columns of each row at a time.
inline constexpr int sieve_panel_rows = 32;

/// `values` has an even length.
void write_probe(const Sketch& probes, Index probe, std::span<const std::int16_t> values);
void write_row(const Sketch& gallery, Index row, std::span<const std::int16_t> values);

struct Survivor {
  int row;
  float upper;
};

struct SievedProbe {
  float bar = 0;
  std::vector<Survivor> survivors;
};

/// For the probes from `first_probe` on, adds the survivors among the gallery's first `rows`, in ascending order.
void sieve(const Sketch& probes, Index first_probe, std::span<SievedProbe> lines, const Sketch& gallery, Index rows,
           Index columns);

}  // namespace rankfold::select
