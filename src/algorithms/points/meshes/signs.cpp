#include "algorithms/points/meshes/signs.hpp"

#include <algorithm>

#include "core/math/floats.hpp"

namespace rankfold::algorithms {
namespace {

using Vector = Signs::Vector;

/// Between unit vectors. It uses no maths library, whose last bit could differ between hosts.
double angle_between(const Vector& u, const Vector& v) {
  // The tangent of an eighth of it is under 0.42, where the series soon ends.
  double tangent = std::sqrt(squared_length(u - v)) / (2 + std::sqrt(squared_length(u + v)));
  tangent /= 1 + std::sqrt(1 + tangent * tangent);
  double series = 0;
  for (int power = 39; power >= 1; power -= 2) series = 1.0 / power - tangent * tangent * series;
  return 8 * tangent * series;
}

}  // namespace

Signs::Signs(WeldedMesh mesh, std::optional<Sign> asked, int threads) {
  if (asked == Sign::side) {
    find_normals(mesh);
    return;
  }
  std::vector<nearest::Corners> with_cracks = mesh.triangles;
  Shells shells = find_shells(mesh, asked == Sign::inside);
  needs_far_faces_ = std::ranges::count(shells.is_sheet, true) > 0;
  rule_ = !needs_far_faces_ ? Sign::inside : shells.solids.empty() ? Sign::side : Sign::mixed;
  mesh.triangles = std::move(with_cracks);
  if (rule_ != Sign::inside) find_normals(mesh);
  if (rule_ == Sign::mixed) is_sheet_ = std::move(shells.is_sheet);
  if (rule_ != Sign::side) solids_.emplace(std::move(mesh.vertices), std::move(shells.solids), threads);
}

/// Baerentzen and Aanaes: at a corner each face's normal counts by its angle there, and at an edge they count alike.
void Signs::find_normals(const WeldedMesh& mesh) {
  triangles_ = mesh.triangles;
  at_vertices_.resize(mesh.vertices.size());
  at_edges_.resize(3 * triangles_.size());
  std::vector<Vector> at_faces(triangles_.size());
  const std::vector<nearest::Place> finite = mesh.finite_triangles();
  for (const nearest::Place triangle : finite) {
    const auto [a, b, c] = mesh.stored[triangle];
    const std::array at{mesh.vertices[a], mesh.vertices[b], mesh.vertices[c]};
    std::array<nearest::Point<double>, 3> turned{{{at[0]}, {at[1]}, {at[2]}}};
    const Vector normal = at_faces[triangle] = nearest::frame_of(turned.data()).normal;
    for (int corner = 0; corner < 3 && squared_length(normal) != 0; ++corner) {
      const Vector to_next = at[(corner + 1) % 3] - at[corner], to_last = at[(corner + 2) % 3] - at[corner];
      Vector& sum = at_vertices_[triangles_[triangle][corner]];
      sum = sum + normal * angle_between(normalised(to_next), normalised(to_last));
    }
  }
  std::vector<EdgeUse> all_uses = mesh.edge_uses(finite);
  for_each_edge(all_uses, [&](std::span<const EdgeUse> uses) {
    Vector sum{};
    for (const EdgeUse& use : uses) sum = sum + at_faces[use.triangle()];
    for (const EdgeUse& use : uses) at_edges_[use.corner] = sum;
  });
}

std::array<Vector, 6> Signs::normals_of(Index triangle) const {
  if (!is_sheet_.empty() && !is_sheet_[triangle]) return {Vector{quiet_nan<double>(), 0, 0}};
  const auto [a, b, c] = triangles_[triangle];
  const Vector* edges = &at_edges_[3 * triangle];
  return {at_vertices_[a], at_vertices_[b], at_vertices_[c], edges[0], edges[1], edges[2]};
}

}  // namespace rankfold::algorithms
