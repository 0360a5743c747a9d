#include "algorithms/points/meshes/gluing.hpp"

#include <algorithm>

namespace rankfold::algorithms {
namespace {

using nearest::Place;
using Vector = WeldedMesh::Vector;

// Triangles that lie on each other are taken to be this many quarter turns apart.
constexpr double layer_angle = 0x1p-14;

/// The side that goes along the edge in that direction.
Place side_of(const EdgeUse& use, bool ascending) { return 2 * use.triangle() + (use.ascends != ascending); }

/// It grows with the angle, from 0 to 4, and needs no maths library.
double pseudo_angle(double x, double y) {
  const double share = y / (std::abs(x) + std::abs(y));
  return !std::isfinite(share) ? 0 : x < 0 ? 2 - share : y < 0 ? 4 + share : share;
}

/// Pairs the uses that have a key to themselves, and returns the rest in the order of their keys.
template <class Key, class Pair>
std::vector<EdgeUse> pair_equals(std::span<EdgeUse> uses, const Key& key, const Pair& pair) {
  std::ranges::sort(uses, {}, [&](const EdgeUse& use) { return std::pair(key(use), use.corner); });
  std::vector<EdgeUse> rest;
  for_each_run(uses, key, [&](std::span<const EdgeUse> same) {
    if (same.size() == 2) return pair(same[0], same[1]);
    rest.insert(rest.end(), same.begin(), same.end());
  });
  return rest;
}

/// The one without which the others pair up most closely in the file; none, of an even number.
std::size_t odd_one_out(std::span<const EdgeUse> uses) {
  if (uses.size() % 2 == 0) return uses.size();
  const auto gap = [&](std::size_t i) { return std::abs(Index{uses[i + 1].corner} - Index{uses[i].corner}); };
  std::pair<Index, std::size_t> best{0, 0};
  Index gaps = 0;
  for (std::size_t out = 2; out < uses.size(); out += 2)
    best = std::min(best, {gaps += gap(out - 2) - gap(out - 1), out});
  return best.second;
}

}  // namespace

Gluing::Gluing(const WeldedMesh& mesh)
    : mesh_(mesh),
      sides_(2 * std::ssize(mesh.triangles)),
      is_glued_(3 * mesh.triangles.size()),
      bounds_a_cell_(2 * mesh.triangles.size()) {}

void Gluing::join(const EdgeUse& a, const EdgeUse& b) {
  const Place first = side_of(a, true), second = side_of(b, false);
  if (shell_of(first) == shell_of(second ^ 1)) return;
  sides_.join(first, second);
  sides_.join(first ^ 1, second ^ 1);
  is_glued_[a.corner] = is_glued_[b.corner] = true;
}

template <class ForEachPair>
void Gluing::join_all(const ForEachPair& for_each_pair) {
  std::vector<std::pair<EdgeUse, EdgeUse>> opposed;
  for_each_pair([&](const EdgeUse& a, const EdgeUse& b) {
    if (a.ascends != b.ascends) return join(a, b);
    opposed.emplace_back(a, b);
  });
  for (const auto& [a, b] : opposed) join(a, b);
}

std::pair<Index, Index> Gluing::stored_edge(const EdgeUse& use) const {
  const std::array<Index, 3>& corners = mesh_.stored[use.triangle()];
  return std::minmax(corners[use.corner % 3], corners[(use.corner + 1) % 3]);
}

void Gluing::by_file(std::vector<EdgeUse>& all_uses) {
  join_all([&](const auto& pair) {
    for_each_edge(all_uses, [&](std::span<EdgeUse> uses) {
      if (uses.size() == 2) return pair(uses[0], uses[1]);
      const std::vector<EdgeUse> rest = pair_equals(
          uses, [&](const EdgeUse& use) { return stored_edge(use); }, pair);
      const std::size_t out = odd_one_out(rest);
      for (std::size_t i = out == 0; i + 1 < rest.size(); i += i + 2 == out ? 3 : 2) pair(rest[i], rest[i + 1]);
    });
  });
}

void Gluing::by_space(std::vector<EdgeUse>& all_uses) {
  join_all([&](const auto& pair) {
    for_each_edge(all_uses, [&](std::span<const EdgeUse> uses) {
      if (uses.size() == 2) pair(uses[0], uses[1]);
    });
  });
  std::vector<Index> patches(mesh_.triangles.size());
  for (const EdgeUse& use : all_uses) patches[use.triangle()] = patch_of(use.triangle());
  const auto patch = [&](const EdgeUse& use) { return patches[use.triangle()]; };

  // A patch that comes to an edge twice goes on through it, whatever else touches it there.
  std::vector<EdgeUse> branching;
  join_all([&](const auto& pair) {
    for_each_edge(all_uses, [&](std::span<EdgeUse> uses) {
      if (uses.size() <= 2) return;
      const std::vector<EdgeUse> rest = pair_equals(uses, patch, pair);
      if (rest.size() == 2) pair(rest[0], rest[1]);
      if (rest.size() > 2) branching.insert(branching.end(), rest.begin(), rest.end());
    });
  });
  for_each_edge(branching, [&](std::span<const EdgeUse> uses) { join_around(uses); });
  for (const EdgeUse& use : branching) {
    for (const bool ascending : {false, true}) bounds_a_cell_[shell_of(side_of(use, ascending))] = true;
  }
}

/// The uses are in the order of their patches, so that layers lie in one order at all of their edges.
void Gluing::join_around(std::span<const EdgeUse> uses) {
  const Vector start = mesh_.vertices[uses[0].low], axis = normalised(mesh_.vertices[uses[0].high] - start);
  // No mesh's planes are likely to hold this direction.
  const Vector up{0.5698402909980532, 1, 0.7548776662466927};
  const Vector across = normalised(cross(axis, up)), onwards = cross(axis, across);
  std::vector<std::pair<double, const EdgeUse*>> around;
  for (const EdgeUse& use : uses) {
    const Vector wing = mesh_.vertices[mesh_.triangles[use.triangle()][(use.corner + 2) % 3]] - start;
    const double lift = layer_angle * static_cast<double>(around.size());
    const double angle = pseudo_angle(dot(wing, across), dot(wing, onwards));
    around.emplace_back(angle + (dot(cross(axis, wing), up) > 0 ? lift : -lift), &use);
    around.back().first -= 4 * std::floor(around.back().first / 4);
    is_glued_[use.corner] = true;
  }
  std::ranges::sort(around);
  for (std::size_t i = 0; i < around.size(); ++i) {
    sides_.join(side_of(*around[i].second, false), side_of(*around[(i + 1) % around.size()].second, true));
  }
}

}  // namespace rankfold::algorithms
