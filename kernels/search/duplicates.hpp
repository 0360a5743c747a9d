#pragma once

// Steps that spare the host a visit to every row of a deduplication.

#include "core/atomics.hpp"

namespace rankfold::search {

struct FirstMatch {
  Index row, match;
};

/// A step for each probe, which is listed, in any order, if its least match is an earlier row.
struct ListFirstMatches {
  const Index* least_rows;
  Index first_probe;
  FirstMatch* listed;
  Index* count;

  RANKFOLD_HD void operator()(Index probe) const {
    if (least_rows[probe] < first_probe + probe) listed[fetch_add(count, 1)] = {first_probe + probe, least_rows[probe]};
  }
};

/// A step for each row from `first` on, which gets its match if it is among the dropped, or else its own number.
struct NameKeptRows {
  /// They ascend.
  const FirstMatch* dropped;
  Index dropped_count, first;
  Index* numbers;

  RANKFOLD_HD void operator()(Index place) const {
    const Index row = first + place;
    Index low = 0;
    for (Index high = dropped_count; low < high;) {
      const Index middle = (low + high) / 2;
      dropped[middle].row < row ? low = middle + 1 : high = middle;
    }
    numbers[place] = low < dropped_count && dropped[low].row == row ? dropped[low].match : row;
  }
};

}  // namespace rankfold::search
