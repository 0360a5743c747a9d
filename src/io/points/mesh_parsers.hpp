#pragma once

#include "io/points/mesh_text.hpp"

namespace rankfold::io {

MeshGrammar obj_grammar(const File& file);
/// `faces` gets the number that the header promises.
MeshGrammar off_grammar(const File& file, Index& faces);
MeshGrammar text_stl_grammar(const File& file);

/// The number of facets, unless it is text.
std::optional<Index> binary_stl_facets(const File& file);
std::unique_ptr<Source> open_binary_stl(File file, Index facets, const std::vector<Index>& axes);

bool ply_has_faces(const File& file);
/// Collective. This rank's run of them.
Faces parse_ply_faces(const File& file, const Team& team);

}  // namespace rankfold::io
