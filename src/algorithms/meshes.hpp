#pragma once

// A mesh as a job uses it: as a table of triangles to measure to, or of points that stand for it.

#include <mutex>

#include "io/meshes/mesh.hpp"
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
  /// Of many files, it looks at the first.
  bool has_faces() const;
};

/// All of it, in every rank's host memory. Any thread may use it.
class Mesh {
 public:
  /// Collective.
  Mesh(Job& job, const MeshInput& input, double z_scale);

  const io::Faces& faces() const { return faces_; }
  bool faces_are_triangles() const { return faces_are_triangles_; }

  /// A row for each triangle, as kernels/nearest/triangle.hpp lays it out. Both sources need the mesh to last.
  std::shared_ptr<const io::Source> triangles(DType dtype, bool with_normals) const;
  /// Points that are spread evenly over its area, with z as it is stored.
  std::shared_ptr<const io::Source> samples(DType dtype, Index count, std::uint64_t seed) const;

  /// What keeps signs from meaning inside and outside; empty if nothing does.
  const std::string& doubt_about_signs() const { return normals().doubt; }

 private:
  using Vector = nearest::Vector<double>;
  class Triangles;
  class Samples;

  struct Normals {
    std::vector<Vector> at_vertices;
    /// Three for each triangle.
    std::vector<Vector> at_edges;
    std::string doubt;
  };

  std::array<Vector, 3> scaled_corners(Index triangle) const;
  /// Each vertex's lowest-numbered equal.
  std::vector<Index> merged_vertices() const;
  void find_normals() const;
  const Normals& normals() const;

  std::string name_;
  int coordinates_;
  double z_scale_;
  std::vector<Vector> vertices_;
  io::Faces faces_;
  bool faces_are_triangles_ = true;
  mutable std::once_flag has_normals_;
  mutable Normals normals_;
};

}  // namespace rankfold::algorithms
