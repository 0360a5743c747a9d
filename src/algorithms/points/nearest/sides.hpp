#pragma once

// The two operands of `nearest`: whether each is points or a surface, and what stands for it in each direction.

#include "algorithms/points/inputs.hpp"
#include "algorithms/points/nearest/passes.hpp"

namespace rankfold::algorithms {

struct Side {
  MeshInput input;
  const KeptCloud* kept = nullptr;
  /// Once it is needed.
  std::shared_ptr<const Mesh> mesh;
  bool is_surface = false;
  /// How many points stand for it as it is measured from, unless its rows do.
  std::optional<Index> samples;
  /// What is measured from it, and to it.
  std::shared_ptr<const io::Source> from, to;
  const Signs* signs = nullptr;

  /// Collective.
  static Side open(Job& job, PointInputs& clouds, const Input& given, const char* role, const Input& faces,
                   const char* faces_role);

  const io::Source& points() const { return *input.vertices; }
  /// Collective.
  bool has_faces(const Job& job) const { return mesh || input.has_faces(job); }
  const Mesh* surface() const { return is_surface ? mesh.get() : nullptr; }

  /// Collective.
  void load(Job& job, const NearestOptions& options, DType dtype, double z_scale, bool is_signed);
};

/// Says which sides are sampled, and which are measured to as triangles.
void choose_forms(Job& job, Side& queries, Side& reference, const NearestOptions& options, const TreeOptions& shaping);

/// Throws unless `exclude_self` can only mean one thing.
void check_self_rows(Job& job, const Side& queries, const Side& reference, const NearestOptions& options);

/// For Direction::own_rows.
std::vector<nearest::OwnRows> own_rows(const Side& from, const Side& to, const NearestOptions& options);

}  // namespace rankfold::algorithms
