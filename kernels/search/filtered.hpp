#pragma once

// Searches only some of the rows, or only within labels. Both sides are sorted by label, and a searcher gets a packed
// run of probes with the rows that have their labels. So the time follows the number of pairs that count.

#include "kernels/search/members.hpp"

namespace rankfold::search {

std::unique_ptr<Searcher> make_filtered_searcher(const Device& device, const Plan& plan, const Vectors& probes,
                                                 const Filter& of_probes, Filter of_rows);

/// Searches a tile for the probes at these places of a block, which are as many as the plan says. The target is the
/// whole block's.
PrefilterCounts search_some_probes(const Device& device, const Plan& plan, const Vectors& probes,
                                   const std::vector<Index>& places, const Vectors& gallery, Target target,
                                   Scratch scratch);

/// `row_bytes` is the greater of the two sides'.
topk::Footprint filtered_footprint(const Device& device, const Plan& plan, Index tile_rows, Index row_bytes);

}  // namespace rankfold::search
