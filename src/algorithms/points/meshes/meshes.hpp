#pragma once

// A mesh as a job uses it: as a table of triangles to measure to, or of points that stand for it.

#include <map>
#include <mutex>

#include "algorithms/points/meshes/gpu_mesh.hpp"
#include "algorithms/points/meshes/signs.hpp"

namespace rankfold::algorithms {

/// One that is `lasting` is in host memory, and any thread may use it. Others serve only the job that made them.
class Mesh {
 public:
  /// Collective. Unless it is lasting, the input must outlive it.
  Mesh(Job& job, const MeshInput& input, double z_scale, Holding holding);

  bool faces_are_triangles() const { return faces_are_triangles_; }
  /// Collective. The face of each triangle.
  std::vector<Index> owners(const Job& job) const;

  /// A row for each triangle, as kernels/nearest/triangle.hpp lays it out. All these sources need the mesh to last.
  std::shared_ptr<const io::Source> triangles(DType dtype, const Signs* signs = nullptr) const;
  /// Collective. Points that are spread evenly over its area, with z as it is stored.
  std::shared_ptr<const io::Source> samples(const Job& job, DType dtype, Index count, std::uint64_t seed) const;
  /// Collective. The vertices of its finite faces, likewise. Several ranks may each have the same one.
  std::shared_ptr<const io::Source> corners(const Job& job, DType dtype) const;

  /// Of one that is held whole. They are worked out once, and last as long as the mesh.
  const Signs& signs(const Job& job, std::optional<Sign> asked) const;

 private:
  using Vector = nearest::Vector<double>;
  class Triangles;
  class Samples;
  class Points;

  /// One that is on the GPU is read only if the host needs it.
  const MeshPart& part() const;
  std::array<Vector, 3> scaled_corners(Index triangle) const;

  std::string name_;
  int coordinates_;
  double z_scale_;
  bool is_lasting_;
  std::optional<GpuMesh> on_gpu_;
  std::function<MeshPart()> read_;
  mutable std::optional<MeshPart> part_;
  Index first_triangle_ = 0;
  bool faces_are_triangles_ = true;
  mutable std::mutex mutex_;
  mutable std::map<std::optional<Sign>, Signs> signs_;
};

/// Cuts each face whose fan leaves its outline again, by ear clipping, into as many triangles.
void cut_concave_faces(io::Faces& faces, std::span<const nearest::Vector<double>> vertices);

}  // namespace rankfold::algorithms
