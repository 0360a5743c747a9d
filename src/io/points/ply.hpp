#pragma once

// The Stanford polygon format, for its vertices.

#include "io/point_fields.hpp"

namespace rankfold::io {

struct PlyElement {
  std::string name;
  Index count = 0;
  Fields fields;
};

struct PlyHeader {
  std::optional<std::endian> binary_order;
  std::vector<PlyElement> elements;
  Index size = 0;

  /// Null if there is none.
  const PlyElement* find(std::string_view name) const;
  /// Collective. Where one of its elements' records start.
  Index offset_of(const File& file, const PlyElement& element, const Team& team) const;
};

PlyHeader read_ply_header(const File& file);

std::unique_ptr<Source> open_ply(const std::string& path, const ReadOptions& options);

}  // namespace rankfold::io
