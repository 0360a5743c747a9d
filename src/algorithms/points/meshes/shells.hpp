#pragma once

// Sorts a mesh's triangles into the shells of solids, and sheets.

#include "algorithms/points/meshes/edges.hpp"

namespace rankfold::algorithms {

/// Triangles that all turn one way.
struct Shell {
  std::vector<nearest::Corners> faces;
  /// Its boundary: closed walks, which do not repeat their first vertices.
  std::vector<std::vector<nearest::Place>> loops;
  /// With the holes capped. It is positive if the faces turn outwards.
  double volume = 0;
  /// Whether the file's faces mostly turn inwards.
  bool is_reversed = false;
  /// Whether the file has it the other way round too.
  bool is_two_sided = false;
  /// The same for the cells of one branching surface, which are a cavity only together.
  std::optional<Index> family;
};

struct Shells {
  std::vector<Shell> solids;
  /// For each triangle.
  std::vector<bool> is_sheet;
};

/// `all_solid` takes sheets for solids too, however open they are.
Shells find_shells(WeldedMesh& mesh, bool all_solid);

}  // namespace rankfold::algorithms
