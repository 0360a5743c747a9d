#pragma once

#include "algorithms/clouds.hpp"
#include "algorithms/nearest_statistics.hpp"
#include "pipeline/scratch.hpp"

namespace rankfold::algorithms {

struct NearestRules {
  double max_distance;
  std::vector<double> within;
  double z_scale;
  Split split;
  bool excludes_self;
  std::vector<double> quantiles;
  /// Where it may go.
  ScratchNeeds scratch;
};

/// Any may be null.
struct NearestOutputs {
  io::Sink* distances = nullptr;
  io::Sink* indices = nullptr;
  io::Sink* offsets = nullptr;
  io::Sink* table = nullptr;
  /// Each query's least distance, without its sign.
  io::Sink* sizes = nullptr;
};

/// A table of points, and one of points or triangles to measure them to.
struct Direction {
  const io::Source& queries;
  const io::Source& reference;
  /// If the reference is its triangles.
  const Mesh* mesh = nullptr;
  /// The reference's tree, if the caller has kept one.
  const KeptCloud* kept = nullptr;
  NearestOutputs outputs;
  /// Whether to count the distances in bins.
  bool binned = false;
  /// The matches for each query.
  int top = 1;
};

struct Measurement {
  DistanceStatistics statistics;
  Split split;
  std::vector<double> quantiles;
};

/// Collective. Matches every query and writes the outputs.
Measurement measure(Job& job, Direction direction, const NearestRules& rules);

/// Collective. Lists every pair within the rules' distance, declaring the two outputs, and returns their number.
/// Neither input may be spread over the ranks.
Index list_pairs(Job& job, const Direction& direction, const NearestRules& rules, const Output& pairs,
                 const Output& distances);

}  // namespace rankfold::algorithms
