#pragma once

#include "algorithms/vectors/blocks.hpp"
#include "commands/summary.hpp"

namespace rankfold::commands {

inline void summarise_lists(Summary& summary, Index probes, Index top, const algorithms::ListTally& tally) {
  for (std::size_t probe = 0; probe < tally.first_matches.size(); ++probe) {
    const topk::Match& best = tally.first_matches[probe];
    summary.say("  probe {}: {}", probe,
                best.index < 0 ? "no match" : fmt::format("best match {}, score {:.6g}", best.index, best.score));
  }
  summary.set("top", top);
  summary.set("full", tally.full);
  summary.say("{} of {} probes filled their lists of {}", tally.full, probes, top);
}

}  // namespace rankfold::commands
