#pragma once

// The first centroids.
//
// Method: greedy k-means++, on a sample of the rows. Ours: a round draws the candidates for a whole batch, and chooses
// among them by each sampled row's few nearest. So there are about ten rounds, whatever K is.

#include "pipeline/job.hpp"

namespace rankfold::algorithms {

/// Collective. Rows of the data, packed. They repeat if the sample has too few that differ. The data must be finite,
/// but for the rows that `is_null`, which may be empty.
Buffer<std::byte> choose_seeds(Job& job, const io::Source& data, const std::vector<bool>& is_null, Index clusters,
                               bool is_cosine, std::uint64_t seed);

}  // namespace rankfold::algorithms
