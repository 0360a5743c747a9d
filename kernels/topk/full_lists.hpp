#pragma once

#include "core/for_each.hpp"
#include "kernels/topk/lists.hpp"
#include "kernels/topk/pairs.hpp"

namespace rankfold::topk {

/// A step for each list, which adds to a tally: the lists that are full, and then the score's bits and the index of
/// each of the first probes' best matches.
struct TallyLists {
  static constexpr Index shown_probes = 5, words = 1 + 2 * shown_probes;

  Lists lists;
  Index first_probe;
  Index* tally;

  RANKFOLD_HD void operator()(Index list) const {
    // Most are full, and those need no atomic addition of their own.
    const Index full = (list == 0 ? lists.probes : 0) - (lists.of(list).last().index < 0);
    if (full != 0) fetch_add(tally, full);
    if (const Index probe = first_probe + list; probe < shown_probes) {
      tally[1 + 2 * probe] = bits_as<Index>(lists.of(list).scores[0]);
      tally[2 + 2 * probe] = lists.of(list).indices[0];
    }
  }
};

}  // namespace rankfold::topk
