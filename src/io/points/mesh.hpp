#pragma once

// Meshes. As an array a mesh is its vertices, and its faces are read apart.

#include <array>
#include <span>

#include "io/formats.hpp"

namespace rankfold::io {

/// Polygons, cut into triangles: as they are read, into fans.
struct Faces {
  /// Rows of the vertices.
  std::vector<std::array<Index, 3>> triangles;
  /// Each triangle's polygon.
  std::vector<Index> owners;
  Index count = 0;

  /// One with fewer than three corners becomes a triangle with no area.
  void add(std::span<const Index> corners);
};

/// Collective. This rank's share of a file's blocks, joined.
Faces parse_blocks_of_faces(const File& file, Index blocks, const Team& team, const std::function<Faces(Index)>& parse);

std::unique_ptr<Source> open_obj(const std::string& path, const ReadOptions& options);
std::unique_ptr<Source> open_off(const std::string& path, const ReadOptions& options);
/// Three vertices for each facet.
std::unique_ptr<Source> open_stl(const std::string& path, const ReadOptions& options);

/// Of a file of any format. A rank of a team may look only at its share.
bool has_faces(const std::string& path, const Team& team = {});
/// Collective. This rank's run of them.
Faces read_faces(const std::string& path, const Team& team = {});

}  // namespace rankfold::io
