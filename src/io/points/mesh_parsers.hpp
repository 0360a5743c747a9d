#pragma once

#include <functional>

#include "io/lines/cells.hpp"
#include "io/points/mesh.hpp"

namespace rankfold::io {

struct ParsedMesh {
  std::vector<std::array<double, 3>> vertices;
  DType dtype = DType::float64;
  Faces faces;
};

ParsedMesh parse_obj(const File& file);
ParsedMesh parse_off(const File& file);
ParsedMesh parse_stl(const File& file);

bool ply_has_faces(const File& file);
Faces parse_ply_faces(const File& file);

/// Shows `take` the words of each line from `offset` on that has any before a `#`, until it returns false. A backslash
/// continues a line. A CellError becomes an InputError that names the line.
void for_each_line(const File& file, Index offset, const std::function<bool(std::span<const std::string_view>)>& take);

/// The corners of a face that is written as their number, from word `first` on, and then their rows.
void parse_counted_corners(std::span<const std::string_view> words, Index first, std::vector<Index>& corners);

}  // namespace rankfold::io
