#pragma once

// A whole mesh on the job's GPU, so that the host need not prepare it.

#include "algorithms/points/meshes/mesh_part.hpp"
#include "kernels/nearest/mesh.hpp"

namespace rankfold::algorithms {

/// Each function gives nothing if the job has no GPU, or too little room on it. The host then does the work.
class GpuMesh {
 public:
  /// For a lone rank with a table of triangles, if those name only vertices that there are.
  static std::optional<GpuMesh> of_tables(Job& job, const MeshInput& input, double z_scale);
  static std::optional<GpuMesh> of(const Job& job, const MeshPart& whole, double z_scale);

  std::shared_ptr<const io::Source> triangles(const std::string& name, DType dtype) const;
  /// Nothing, too, unless that is all that the mesh is.
  std::optional<nearest::GpuSolids> closed_solids() const;

 private:
  GpuMesh(const Job& job, Resident vertices, Resident corners, const nearest::IndexedMesh& view)
      : job_(&job), vertices_(std::move(vertices)), corners_(std::move(corners)), view_(view) {}

  const Job* job_;
  Resident vertices_, corners_;
  nearest::IndexedMesh view_;
};

}  // namespace rankfold::algorithms
