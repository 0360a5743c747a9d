#include "algorithms/points/meshes/edges.hpp"

#include <algorithm>

namespace rankfold::algorithms {
namespace {

using nearest::Corners, nearest::Place;
using Vector = WeldedMesh::Vector;

// A crack is narrower than both these shares: of the boundary's size, and of the shortest edge at either vertex.
constexpr double crack_share_of_size = 0x1p-16, crack_share_of_edge = 0x1p-8;

/// Each vertex's lowest-numbered equal.
std::vector<Place> first_equals(std::span<const Vector> vertices) {
  double size = 0;
  for (const Vector& at : vertices) size = at.finite() ? std::max(size, magnitudes(at).largest()) : size;
  std::vector<std::pair<std::array<double, 3>, Place>> sorted;
  for (Place row = 0; row < vertices.size(); ++row) {
    const Vector at = nearest::without_noise(vertices[row], size);
    if (at.finite()) sorted.push_back({{at.x, at.y, at.z}, row});
  }
  std::ranges::sort(sorted);
  std::vector<Place> first(vertices.size());
  std::iota(first.begin(), first.end(), 0);
  for (std::size_t i = 1; i < sorted.size(); ++i) {
    if (sorted[i].first == sorted[i - 1].first) first[sorted[i].second] = first[sorted[i - 1].second];
  }
  return first;
}

}  // namespace

WeldedMesh::WeldedMesh(std::vector<Vector> stored_vertices, std::span<const std::array<Index, 3>> stored_triangles,
                       double z_scale)
    : vertices(std::move(stored_vertices)), stored(stored_triangles) {
  const std::vector<Place> first = first_equals(vertices);
  triangles.reserve(stored.size());
  for (const auto& [a, b, c] : stored) triangles.push_back({first[a], first[b], first[c]});
  for (Vector& at : vertices) at.z *= z_scale;
}

bool WeldedMesh::close_cracks(std::vector<EdgeUse>& all_uses) {
  std::vector<double> shortest(vertices.size(), nearest::infinity<double>);
  std::vector<bool> is_loose(vertices.size());
  auto box = nearest::Box<double>::empty();
  for_each_edge(all_uses, [&](std::span<const EdgeUse> uses) {
    for (const Place end : {uses[0].low, uses[0].high}) {
      shortest[end] = std::min(shortest[end], squared_length(vertices[uses[0].high] - vertices[uses[0].low]));
      if (uses.size() > 1) continue;
      is_loose[end] = true;
      box.include(vertices[end]);
    }
  });
  // A sweep along a direction that no mesh's planes are likely to face.
  const Vector along = normalised(Vector{1, 0.7548776662466927, 0.5698402909980532});
  std::vector<std::pair<double, Place>> loose;
  for (Place row = 0; row < vertices.size(); ++row) {
    if (is_loose[row]) loose.emplace_back(dot(vertices[row] - box.low, along), row);
  }
  std::erase_if(loose, [](const auto& entry) { return !std::isfinite(entry.first); });
  std::ranges::sort(loose);
  const auto width_at = [&](Place row) {
    return std::min(crack_share_of_size * (box.high - box.low).largest(),
                    crack_share_of_edge * std::sqrt(shortest[row]));
  };
  DisjointSets near(std::ssize(vertices));
  bool found = false;
  for (auto first = loose.begin(); first != loose.end(); ++first) {
    const double width = width_at(first->second);
    for (auto other = first + 1; other != loose.end() && other->first - first->first < width; ++other) {
      const double squared = squared_length(vertices[other->second] - vertices[first->second]);
      if (squared >= width * width || std::sqrt(squared) >= width_at(other->second)) continue;
      near.join(first->second, other->second);
      found = true;
    }
  }
  if (!found) return false;
  for (Corners& corners : triangles) {
    for (Place& corner : corners) corner = static_cast<Place>(near.of(corner));
  }
  return true;
}

std::vector<Place> WeldedMesh::finite_triangles() const {
  std::vector<Place> finite;
  for (Place triangle = 0; triangle < triangles.size(); ++triangle) {
    if (std::ranges::all_of(points_of(triangles[triangle]), &Vector::finite)) finite.push_back(triangle);
  }
  return finite;
}

std::vector<EdgeUse> WeldedMesh::edge_uses(std::span<const Place> chosen) const {
  const auto for_each_use = [&](const auto& take) {
    for (const Place triangle : chosen) {
      for (Place corner = 0; corner < 3; ++corner) {
        const Place from = triangles[triangle][corner], to = triangles[triangle][(corner + 1) % 3];
        if (from != to) take(EdgeUse{std::min(from, to), std::max(from, to), 3 * triangle + corner, from < to});
      }
    }
  };
  // A counting sort by the lower vertex leaves only short runs.
  std::vector<Place> starts(vertices.size() + 1);
  for_each_use([&](const EdgeUse& use) { ++starts[use.low + 1]; });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<EdgeUse> uses(starts.back());
  for_each_use([&](const EdgeUse& use) { uses[starts[use.low]++] = use; });
  for_each_run(uses, std::mem_fn(&EdgeUse::low), [](std::span<EdgeUse> run) {
    std::ranges::sort(run, {}, [](const EdgeUse& use) { return std::pair(use.high, use.corner); });
  });
  return uses;
}

}  // namespace rankfold::algorithms
