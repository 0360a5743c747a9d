#pragma once

#include <variant>

#include "algorithms/points/clouds.hpp"
#include "algorithms/points/nearest/statistics.hpp"
#include "pipeline/files/scratch.hpp"

namespace rankfold::algorithms {

class Bins;
class Groups;

/// Of either working type.
using AnyShards = std::variant<std::shared_ptr<const Shards<double>>, std::shared_ptr<const Shards<float>>>;

struct NearestRules {
  double max_distance;
  std::vector<double> within;
  double z_scale;
  Split split;
  bool excludes_self;
  std::vector<double> quantiles;
  /// Where it may go.
  ScratchNeeds scratch;
  tree::Vector<double> box;

  template <class T>
  tree::Period<T> period() const {
    return {{static_cast<T>(box.x), static_cast<T>(box.y), static_cast<T>(box.z)}};
  }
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
  /// The mesh's, if distances are signed.
  const Signs* signs = nullptr;
  /// Each rank's, if a query is to pass over the row that has its place among the rank's own.
  std::vector<nearest::OwnRows> own_rows;
  /// The reference's trees, if the job has built them already.
  AnyShards shards;
  /// Whether the queries are the reference's own points.
  bool is_own_reference = false;
};

struct Measurement {
  DistanceStatistics statistics;
  Split split;
  std::vector<double> quantiles;
  /// Of a sampled mesh's vertices, which count only for the greatest distance.
  DistanceSums corners;

  double max() const { return std::fmax(statistics.max(), corners.max()); }
};

/// Collective. Matches every query and writes the outputs. `built` gets the reference's trees, if they were whole.
Measurement measure(Job& job, Direction direction, const NearestRules& rules, AnyShards* built = nullptr);

/// What is to be made of the pairs.
struct PairUses {
  /// Each has a row for each pair.
  Output pairs, distances, offsets;
  /// These may be null.
  io::Sink* counts = nullptr;
  Groups* groups = nullptr;
  Bins* bins = nullptr;
};

/// Collective. Finds every pair within the rules' distance, and returns their number. It declares the outputs that list
/// them: if the queries are distributed over the ranks, so are their pairs.
Index find_pairs(Job& job, const Direction& direction, const NearestRules& rules, const PairUses& uses);

}  // namespace rankfold::algorithms
