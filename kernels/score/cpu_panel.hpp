#pragma once

// The CPU's inner loop. Each vector lane holds a gallery row, so no sum crosses lanes and one probe fills a vector.

#include <cstdint>

#include "kernels/score/layout.hpp"

namespace rankfold::score {

/// Gallery rows that are interleaved and scored together.
inline constexpr int panel_rows = 16;

/// One chunk of a probe. Values are widened to 16 bits, which the CPU multiplies and adds in pairs.
struct ProbeChunk {
  std::int16_t values[chunk_dims];
  double weight;
};

/// One chunk of a panel's rows.
struct alignas(64) PanelChunk {
  std::int16_t values[chunk_dims / 2][panel_rows][2];
  double weights[panel_rows];
};

/// Writes the scores of a panel's first `rows` rows, for each of `probe_count` probes at `scores + probe * pitch`.
void score_panel(const Layout& layout, const ProbeChunk* probes, Index probe_count, const PanelChunk* panel, int rows,
                 double* scores, Index pitch);

}  // namespace rankfold::score
