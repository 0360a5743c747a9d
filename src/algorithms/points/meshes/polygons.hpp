#pragma once

#include "io/points/mesh.hpp"
#include "kernels/nearest/names.hpp"

namespace rankfold::algorithms {

/// Cuts each face whose fan leaves its outline again, by ear clipping, into as many triangles.
void cut_concave_faces(io::Faces& faces, std::span<const nearest::Vector<double>> vertices);

}  // namespace rankfold::algorithms
