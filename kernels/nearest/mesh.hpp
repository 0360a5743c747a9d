#pragma once

// Prepares a mesh on a GPU.
//
// Method: hash tables weld the vertices and pair the edges, union-find gathers the shells, and each gets a linear BVH
// over Morton codes. Ours: only closed, consistently oriented shells are taken, whose signs no BVH can change.

#include <optional>

#include "kernels/nearest/winding.hpp"
#include "kernels/topk/lists.hpp"

namespace rankfold::nearest {

/// In device memory, as it is stored.
struct IndexedMesh {
  Rows<double> vertices;
  /// Three rows of those for each triangle.
  topk::Labels corners;
  Index triangles;
};

/// Whether every corner is one of the vertices.
bool has_valid_corners(const Gpu& gpu, const IndexedMesh& mesh);

/// Writes a row for each triangle, as triangle.hpp lays it out without normals.
template <class T>
void gather_triangles(const Gpu& gpu, const IndexedMesh& mesh, T* rows);

struct GpuSolids {
  Buffer<std::byte> memory;
  Solids view;
};

/// The most that `find_closed_solids` holds at once.
Index closed_solids_bytes(Index vertices, Index triangles);

/// Nothing, unless each edge has one triangle going each way, and all the shells hold a volume and turn the same way.
std::optional<GpuSolids> find_closed_solids(const Gpu& gpu, const IndexedMesh& mesh);

}  // namespace rankfold::nearest
