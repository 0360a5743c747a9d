#pragma once

// Tables of points: how they are read, and trees of them that are kept.

#include <map>
#include <mutex>

#include "algorithms/points/meshes/meshes.hpp"
#include "algorithms/points/spatial/shards.hpp"
#include "pipeline/job.hpp"
#include "rankfold/jobs.hpp"

namespace rankfold::algorithms {

/// Two or three: further columns are not read.
int coordinates_of(const io::Source& points);

/// The coordinates of a table's rows, counted from `first_row`.
Slicing coordinates_from(const io::Source& points, Index first_row);

/// How to read a table as T, with no values and no count. A mesh's triangles have been scaled already.
template <class T>
nearest::Rows<T> layout_of(const io::Source& table, bool of_triangles, double z_scale,
                           const tree::Period<T>& period = {}) {
  if (of_triangles) return {nullptr, table.dtype(), 0, static_cast<int>(table.shape()[1]), 1, 3};
  return {nullptr, table.dtype(), 0, coordinates_of(table), static_cast<T>(z_scale), 1, period};
}

/// The type of the arithmetic, and of the distances.
DType working_type(const io::Source& first, const io::Source& second);

/// Throws unless a tree of `reference` has found some usable points.
void require_usable(const io::Source& reference, Index usable_points);

/// Throws unless one tree can have all the rows.
void require_within_a_tree(const io::Source& reference, int corners, const std::string& remedy);

/// A copy of a cloud's coordinates or of a mesh, and its trees. The working type depends on the queries too, and the
/// back end on the job, so each further tree is built when it is first needed. Several ranks each keep a shard.
class KeptCloud {
 public:
  /// Collective.
  KeptCloud(Job& job, const MeshInput& input, TreeOptions options, bool is_surface);

  const ConstView& points() const { return points_; }
  /// Otherwise `points` are this rank's.
  bool has_all_points() const { return ranks_ == 1 || mesh_; }
  /// Throws if several ranks built it, and the job has others.
  void require_same_ranks(const Job& job) const;
  /// The ordinal of the GPU that holds the copy, if one does.
  std::optional<int> gpu() const { return gpu_; }
  const TreeOptions& options() const { return options_; }
  /// Null unless it is of a surface.
  const std::shared_ptr<const Mesh>& mesh() const { return mesh_; }
  /// That of the points that it was built from.
  const io::Meaning& meaning() const { return meaning_; }
  /// The rows that each rank brought, if they were spread.
  const std::vector<Range>& shares() const { return shares_; }

  /// Of `opened`, which is its points or its mesh's triangles, for the job's device. Any thread may call it. It is
  /// collective if several ranks built the cloud.
  template <class T>
  std::shared_ptr<const Shards<T>> shards(Job& job, const Cloud<T>& opened, const Signs* signs = nullptr) const;
  /// A copy on the job's GPU of one of its mesh's solids, likewise.
  nearest::Solids solids(Job& job, const SolidParts& parts) const;

 private:
  template <class T>
  void build_first(Job& job, const io::Source& opened) const;

  int rank_, ranks_;
  TreeOptions options_;
  io::Meaning meaning_;
  std::vector<Range> shares_;
  std::optional<int> gpu_;
  std::shared_ptr<std::byte> values_;
  ConstView points_;
  std::shared_ptr<const Mesh> mesh_;
  mutable std::mutex mutex_;
  /// By GPU, working type, the normals that the rows have, and any periodic box that moves some of them.
  mutable std::map<std::tuple<std::optional<int>, DType, Sign, std::array<double, 3>>, std::shared_ptr<const void>>
      trees_;
  mutable std::map<std::pair<std::optional<int>, const SolidParts*>,
                   std::pair<std::shared_ptr<std::byte>, nearest::Solids>>
      solids_;
};

}  // namespace rankfold::algorithms
