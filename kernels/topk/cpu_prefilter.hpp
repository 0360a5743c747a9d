#pragma once

// Multiplies two int16 codes, and keeps only the pairs whose upper bound reaches their probe's pruning threshold.

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "core/cpu/simd.hpp"
#include "kernels/topk/codes.hpp"

namespace rankfold::topk {

/// Probes lie row by row. The gallery lies in panels of this many rows, with two columns of each row at a time.
inline constexpr int prefilter_panel_rows = 32;

/// Writes a panel from rows that lie as probes do.
void write_panel(const QuantisedCodes& gallery, Index first_row, const std::byte* rows);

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
  /// So many of a line's lower bounds make a pruning threshold. With 0, only `thin` raises it.
  Index rank = 0;
  /// It may drop survivors and raise the pruning threshold, and must raise `crowd` above what is left.
  std::function<void(Index line)> thin;
};

/// One thread's prefilter, with the room that it reuses.
class CpuPrefilter {
 public:
  /// For each line's probe, adds the survivors among the gallery's first `rows`.
  void run(const QuantisedCodes& probes, const QuantisedCodes& gallery, Index rows, Index columns,
           const Prefiltering& into);
  /// Raises the pruning threshold to what `rank` survivors are sure to reach, and drops those that are below it.
  void thin(PrefilteredProbe& line, Index rank);

 private:
  template <Isa isa, class Multiplier>
  class Sweep;

  struct alignas(64) PanelBounds {
    float at[prefilter_panel_rows];
  };

  /// For each line, the upper bounds and first rows of the panels in which some pair reaches its pruning threshold.
  std::vector<PanelBounds> uppers_;
  std::vector<int> first_rows_;
  struct Tally {
    int panels = 0, pairs = 0;
  };
  std::vector<Tally> tallies_;
  std::vector<float> lowers_;
};

}  // namespace rankfold::topk
