#pragma once

// Meshes. As an array a mesh is its vertices, and its faces are read apart. Both are held in host memory.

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
  /// Throws an InputError that names `owner`, unless every corner is one of so many vertices.
  void check(const std::string& owner, Index vertices) const;
};

std::unique_ptr<Source> open_obj(const std::string& path, const ReadOptions& options);
std::unique_ptr<Source> open_off(const std::string& path, const ReadOptions& options);
/// Three vertices for each facet.
std::unique_ptr<Source> open_stl(const std::string& path, const ReadOptions& options);

/// Of a file of any format.
bool has_faces(const std::string& path);
Faces read_faces(const std::string& path);

}  // namespace rankfold::io
