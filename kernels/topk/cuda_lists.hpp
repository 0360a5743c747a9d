#pragma once

// How a GPU's kernels hand scores to the lists. All pointers are to device memory.

#include <algorithm>

#include "core/buffer.hpp"
#include "kernels/topk/lists.hpp"

namespace rankfold::topk {

/// Some of a block's probes: those that are listed, or else consecutive ones.
struct ProbeSet {
  Index count = 0;
  const int* list = nullptr;
  Index first = 0;

  RANKFOLD_HD Index operator[](Index which) const { return list ? list[which] : first + which; }
  RANKFOLD_HD ProbeSet part(Range some) const {
    return {some.size(), list ? list + some.begin : nullptr, first + some.begin};
  }
};

/// A table of scores with a line for each probe. Its slots are the gallery rows from `first_row` on.
struct Offers {
  const double* scores = nullptr;
  Index pitch = 0;
  /// The slots in a line: the most, and each line's if they differ.
  Index count = 0;
  const int* counts = nullptr;
  Index first_row = 0;
  /// A second table, with each slot's row, if they are not consecutive.
  const int* rows = nullptr;
  /// Where in a line each slot's score is, if slots share them.
  const int* columns = nullptr;
  /// Or one with each slot's index, which counts from the gallery's first row.
  const Index* indices = nullptr;
  /// The probes that have a line, if only some do. Not for long lists.
  ProbeSet probes{};

  Index lines(Index all_probes) const { return probes.count > 0 ? probes.count : all_probes; }
  RANKFOLD_HD Index probe_of(Index line) const { return probes[line]; }
};

/// Up to here a list is moved once for every thousand matches that enter it.
inline constexpr Index most_short_places = 16384;

/// Where lines are too few to fill a GPU, they are cut into pieces: up to so many in all, of at least so many slots.
inline constexpr Index most_pieces = 512;
inline Index least_piece_slots(Index top) { return std::max<Index>(16384, 32 * top); }

/// Where the offers that enter long lists are sorted. Short lists need only a list for each piece of a line.
struct SortingRoom {
  SortingRoom() = default;
  SortingRoom(Index probes, Index top, Index offers_per_probe, Scratch& memory) {
    if (top <= most_short_places) {
      const Index count = std::min(probes * (offers_per_probe / least_piece_slots(top)), most_pieces);
      pieces = {memory.take<double>(count * top), memory.take<Index>(count * top), count, top};
      return;
    }
    const Index width = std::min(top, offers_per_probe);
    for (Lists* table : {&matches, &spare}) {
      *table = {memory.take<double>(probes * width), memory.take<Index>(probes * width), probes, width};
    }
    counts = memory.take<Index>(probes);
  }

  Lists pieces{};
  Lists matches{};
  Lists spare{};
  Index* counts = nullptr;
};

/// Merges the offers that the selection admits into the lists.
void keep_best(const Gpu& gpu, const Selection& selection, const Offers& offers, Lists lists, SortingRoom room);
void keep_best_in_long_lists(const Gpu& gpu, const Selection& selection, const Offers& offers, Lists lists,
                             SortingRoom room);

}  // namespace rankfold::topk
