#pragma once

// A mesh as a job uses it: as a table of triangles to measure to, or of points that stand for it.

#include <map>
#include <mutex>

#include "algorithms/points/meshes/signs.hpp"
#include "io/points/mesh.hpp"
#include "kernels/nearest/names.hpp"
#include "pipeline/job.hpp"

namespace rankfold::algorithms {

/// Vertices, and where their faces are to be found.
struct MeshInput {
  std::shared_ptr<const io::Source> vertices;
  /// A table of corners; or else the vertices' own files have the faces, if any.
  std::shared_ptr<const io::Source> faces;
  std::vector<FileRows> files;

  /// Collective. Opens the table of faces, if there is one. `vertices` must be the job's latest input.
  static MeshInput open(Job& job, const Input& given, std::shared_ptr<const io::Source> vertices, const Input& faces,
                        const std::string& role);
  bool has_faces() const;
};

/// All of it, in every rank's host memory. Any thread may use it.
class Mesh {
 public:
  /// Collective.
  Mesh(Job& job, const MeshInput& input, double z_scale);

  const io::Faces& faces() const { return faces_; }
  bool faces_are_triangles() const { return faces_are_triangles_; }

  /// A row for each triangle, as kernels/nearest/triangle.hpp lays it out. All these sources need the mesh to last.
  std::shared_ptr<const io::Source> triangles(DType dtype, const Signs* signs = nullptr) const;
  /// Points that are spread evenly over its area, with z as it is stored.
  std::shared_ptr<const io::Source> samples(DType dtype, Index count, std::uint64_t seed) const;
  /// The vertices of its finite faces, likewise.
  std::shared_ptr<const io::Source> corners(DType dtype) const;

  /// They are worked out once, and last as long as the mesh.
  const Signs& signs(std::optional<Sign> asked, int threads) const;

 private:
  using Vector = nearest::Vector<double>;
  class Triangles;
  class Samples;
  class Corners;

  std::array<Vector, 3> scaled_corners(Index triangle) const;

  std::string name_;
  int coordinates_;
  double z_scale_;
  std::vector<Vector> vertices_;
  io::Faces faces_;
  bool faces_are_triangles_ = true;
  mutable std::mutex mutex_;
  mutable std::map<std::optional<Sign>, Signs> signs_;
};

/// Cuts each face whose fan leaves its outline again, by ear clipping, into as many triangles.
void cut_concave_faces(io::Faces& faces, std::span<const nearest::Vector<double>> vertices);

}  // namespace rankfold::algorithms
