#pragma once

#include "algorithms/points/nearest/statistics.hpp"
#include "pipeline/job.hpp"
#include "rankfold/jobs.hpp"

namespace rankfold::algorithms {

struct Measured : NearestResult {
  std::string queries_name;
  std::string reference_name;
  /// Of the forward distances, if they were asked for.
  DistanceBins bins;
  /// The greatest of those, which leaves out a sampled mesh's vertices.
  double greatest_binned = 0;
};

/// With no reference, the queries meet themselves.
void check(const Input& reference, const NearestOptions& options);
Measured nearest(Job& job, const Input& queries, const Input& reference, const NearestOptions& options,
                 bool binned = false);

/// A batch's outputs alone. In a short job, a result would take as long again.
void match_batch(Job& job, const Input& queries, const Input& reference, const NearestOptions& options);

Tree tree(Job& job, const Input& points, const TreeOptions& options);

}  // namespace rankfold::algorithms
