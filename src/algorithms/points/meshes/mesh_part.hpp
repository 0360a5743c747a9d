#pragma once

// The ranks read a mesh together, and each keeps a run of its faces with their vertices, or else all of it.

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
  /// Collective.
  bool has_faces(const Job& job) const;
};

/// What is `lasting` is whole too.
enum class Holding { lasting, whole, part_if_large };

struct MeshPart {
  /// Collective.
  MeshPart(Job& job, const MeshInput& input, Holding holding);

  std::vector<nearest::Vector<double>> vertices;
  /// Their corners are rows of those vertices. Their owners, and their count, are of the whole mesh.
  io::Faces faces;
  /// Each rank's triangles. Empty if all hold all.
  std::vector<Range> shares;
};

}  // namespace rankfold::algorithms
