#pragma once

// `--batch`: each pair of clouds is a problem of its own, and the ranks share out the pairs.

#include "algorithms/points/nearest/passes.hpp"
#include "rankfold/jobs.hpp"

namespace rankfold::algorithms {

/// Collective. Opens (clouds, points, 2 or 3).
std::shared_ptr<const io::Source> open_batch(Job& job, const Input& input, const char* role);

/// What is made of all the clouds together.
enum class Overall { nothing, statistics, binned_statistics };

/// Collective. Declares the outputs and fills them. It returns the statistics over all the clouds: of the way there
/// and, if it is symmetric, of the way back.
std::vector<Measurement> measure_batch(Job& job, const io::Source& queries, const io::Source& reference,
                                       const NearestOptions& options, const NearestRules& rules, Overall overall);

}  // namespace rankfold::algorithms
