#pragma once

// Steps over arrays of counts, so that only a few totals need leave the device.

#include "core/for_each.hpp"

namespace rankfold::sums {

struct Total {
  Index sum = 0, greatest = 0;
};

/// A step for each stretch between two cuts.
struct TotalCounts {
  const Index* counts;
  const Index* cuts;
  Total* totals;

  RANKFOLD_HD void operator()(Index stretch) const {
    Total total;
    for (Index i = cuts[stretch]; i < cuts[stretch + 1]; ++i)
      total = {total.sum + counts[i], counts[i] > total.greatest ? counts[i] : total.greatest};
    totals[stretch] = total;
  }
};

/// The same. It turns the lengths of lists, which lie end to end, into their starts, or -1 if they are not wanted.
struct StartLists {
  Index* lengths;
  const Index* cuts;
  /// Of each stretch's first list.
  const Index* starts;
  /// The lists that have entries among these.
  Range wanted;

  RANKFOLD_HD void operator()(Index stretch) const {
    Index start = starts[stretch];
    for (Index i = cuts[stretch]; i < cuts[stretch + 1]; ++i) {
      const Index end = start + lengths[i];
      lengths[i] = start < end && start < wanted.end && end > wanted.begin ? start : -1;
      start = end;
    }
  }
};

}  // namespace rankfold::sums
