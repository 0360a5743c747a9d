#include "algorithms/points/meshes/shells.hpp"

#include <algorithm>
#include <map>

#include "algorithms/points/meshes/gluing.hpp"

namespace rankfold::algorithms {
namespace {

using nearest::Corners, nearest::Place;
using Vector = WeldedMesh::Vector;
using Edge = std::pair<Place, Place>;

// A sheet's boundary spans more than this share of its area.
constexpr double sheet_share = 0.1;

/// Hierholzer's walks, one for each connected set of edges. As many must enter each vertex as leave it.
std::vector<std::vector<Place>> closed_walks(std::vector<Edge> edges) {
  std::ranges::sort(edges);
  std::vector<Place> taken(edges.size());  // by each vertex's first edge
  std::vector<std::vector<Place>> walks;
  for (const Edge& edge : edges) {
    std::vector<Place> path{edge.first}, walk;
    while (!path.empty()) {
      const std::size_t first = std::ranges::lower_bound(edges, Edge{path.back(), 0}) - edges.begin();
      const std::size_t next = first < edges.size() ? first + taken[first] : first;
      if (next < edges.size() && edges[next].first == path.back()) {
        ++taken[first];
        path.push_back(edges[next].second);
      } else {
        walk.push_back(path.back());
        path.pop_back();
      }
    }
    if (walk.size() > 1) walks.emplace_back(walk.rbegin(), walk.rend() - 1);
  }
  return walks;
}

/// A shell, and what decides whether it is a solid's.
struct Candidate : Shell {
  std::vector<Place> sides;
  std::vector<Edge> boundary;
  double area = 0;
  /// The area of the sides that turn as they are stored, less that of the others.
  double agreement = 0;
  /// The sizes of the loops' vector areas.
  double span = 0;
  bool bounds_a_cell = false;

  Place first_triangle() const { return sides.front() / 2; }
  bool is_flat() const { return !(std::abs(volume) > nearest::flat_share * area * std::sqrt(area)); }
  bool is_solid() const { return span <= sheet_share * area && !is_flat(); }
};

class ShellFinder {
 public:
  ShellFinder(WeldedMesh& mesh, bool all_solid)
      : mesh_(mesh),
        all_solid_(all_solid),
        components_(std::ssize(mesh.triangles)),
        is_doubled_(mesh.triangles.size()) {}

  Shells run() {
    std::vector<Place> triangles = proper_triangles();
    std::vector<EdgeUse> uses = mesh_.edge_uses(triangles);
    if (mesh_.close_cracks(uses)) uses = mesh_.edge_uses(triangles = proper_triangles());
    for_each_edge(uses, [&](std::span<const EdgeUse> same) {
      for (const EdgeUse& use : same.subspan(1)) components_.join(same[0].triangle(), use.triangle());
    });
    const std::vector<bool> is_tangled = glue_by_file(triangles, std::move(uses));
    std::erase_if(triangles, [&](Place triangle) { return !is_tangled[components_.of(triangle)]; });
    std::vector<Candidate> leaky = leaky_components(triangles);
    if (!triangles.empty()) glue_by_space(without_doubles(triangles));
    join_at_vertices();

    Shells shells{.is_sheet = find_sheets()};
    drop_empty_cells();
    std::ranges::move(leaky, std::back_inserter(found_));
    for (Candidate& found : found_) {
      if (counts_as_solid(found)) shells.solids.push_back(std::move(found));
    }
    return shells;
  }

 private:
  bool counts_as_solid(const Candidate& found) const { return all_solid_ || found.is_solid(); }
  Index component_of(const Candidate& found) { return components_.of(found.first_triangle()); }

  std::vector<Place> proper_triangles() const {
    std::vector<Place> triangles = mesh_.finite_triangles();
    std::erase_if(triangles, [&](Place triangle) {
      const auto [a, b, c] = mesh_.triangles[triangle];
      return a == b || b == c || c == a;
    });
    return triangles;
  }

  std::vector<Place> without_doubles(std::span<const Place> triangles) {
    std::vector<std::pair<Corners, Place>> sorted;
    for (const Place triangle : triangles)
      std::ranges::sort(sorted.emplace_back(mesh_.triangles[triangle], triangle).first);
    std::ranges::sort(sorted);
    std::vector<Place> firsts;
    for_each_run(sorted, std::mem_fn(&std::pair<Corners, Place>::first), [&](auto same) {
      firsts.push_back(same[0].second);
      is_doubled_[firsts.back()] = same.size() > 1;
    });
    std::ranges::sort(firsts);
    return firsts;
  }

  double area_of(Place triangle) const {
    const auto [a, b, c] = mesh_.points_of(mesh_.triangles[triangle]);
    return std::sqrt(squared_length(cross(b - a, c - a))) / 2;
  }

  /// Works out the rest from the sides and the boundary.
  void measure(Candidate& found) const {
    const Vector origin = mesh_.vertices[mesh_.triangles[found.first_triangle()][0]];
    const auto add_cone = [&](const Corners& corners) {
      const auto [a, b, c] = mesh_.points_of(corners);
      const Vector normal = cross(b - a, c - a);
      found.volume += dot(a - origin, normal) / 6;
      return normal * 0.5;
    };
    found.faces.reserve(found.sides.size());
    for (const Place side : found.sides) {
      const auto [a, b, c] = mesh_.triangles[side / 2];
      const double area =
          std::sqrt(squared_length(add_cone(found.faces.emplace_back(side % 2 ? Corners{a, c, b} : Corners{a, b, c}))));
      found.area += area;
      found.agreement += side % 2 ? -area : area;
    }
    found.loops = closed_walks(found.boundary);
    for (const std::vector<Place>& loop : found.loops) {
      Vector cap{};
      for (std::size_t i = 2; i < loop.size(); ++i) cap = cap + add_cone({loop[0], loop[i], loop[i - 1]});
      found.span += std::sqrt(squared_length(cap));
    }
    found.is_reversed = (found.volume < 0) != (found.agreement < 0);
  }

  /// Each cell's shell, and of each mirrored pair the one that turns as most of its area is stored.
  std::vector<Candidate> shells_of(Gluing& gluing, std::span<const Place> triangles) const {
    std::vector<double> agreements(2 * mesh_.triangles.size());
    for (const Place triangle : triangles) agreements[gluing.shell_of(2 * triangle)] += area_of(triangle);
    std::vector<Place> numbers(agreements.size(), nearest::nowhere);
    std::vector<Candidate> shells;
    const auto add = [&](Place side) {
      const Index shell = gluing.shell_of(side), mirror = gluing.shell_of(side ^ 1);
      const bool is_lesser = std::pair(agreements[shell], mirror) < std::pair(agreements[mirror], shell);
      if (is_lesser && !gluing.bounds_a_cell(shell)) return;
      if (numbers[shell] == nearest::nowhere) {
        numbers[shell] = static_cast<Place>(shells.size());
        shells.emplace_back().bounds_a_cell = gluing.bounds_a_cell(shell);
      }
      Candidate& found = shells[numbers[shell]];
      found.sides.push_back(side);
      for (Place corner = 0; corner < 3; ++corner) {
        if (!gluing.is_loose(side / 2 * 3 + corner)) continue;
        const Place from = mesh_.triangles[side / 2][corner], to = mesh_.triangles[side / 2][(corner + 1) % 3];
        found.boundary.push_back(side % 2 ? Edge{to, from} : Edge{from, to});
      }
    };
    for (const Place triangle : triangles) {
      add(2 * triangle);
      add(2 * triangle + 1);
    }
    for (Candidate& found : shells) measure(found);
    return shells;
  }

  /// Keeps the components that do not branch, or that fall into plain solids, and marks the others.
  std::vector<bool> glue_by_file(std::span<const Place> triangles, std::vector<EdgeUse> all_uses) {
    Gluing gluing(mesh_);
    gluing.by_file(all_uses);
    std::vector<bool> branches(mesh_.triangles.size()), is_tangled(branches);
    for_each_edge(all_uses, [&](std::span<EdgeUse> uses) {
      if (uses.size() <= 2) return;
      const Index component = components_.of(uses[0].triangle());
      const auto patch = [&](const EdgeUse& use) { return gluing.patch_of(use.triangle()); };
      branches[component] = true;
      std::ranges::sort(uses, {}, patch);
      for_each_run(uses, patch, [&](auto own) { is_tangled[component] = is_tangled[component] || own.size() > 2; });
    });
    found_ = shells_of(gluing, triangles);
    for (const Candidate& found : found_) {
      if (branches[component_of(found)] && !found.is_solid()) is_tangled[component_of(found)] = true;
    }
    std::erase_if(found_, [&](const Candidate& found) { return is_tangled[component_of(found)]; });
    return is_tangled;
  }

  /// Cells run into each other through a hole where surfaces branch. So a component with holes also counts as a whole,
  /// just as it is stored, unless its faces turn both ways.
  std::vector<Candidate> leaky_components(std::span<const Place> triangles) {
    struct Whole : Candidate {
      bool has_holes = false, turns_both_ways = false;
    };
    std::map<Index, Whole> wholes;
    for (const Place triangle : triangles) wholes[components_.of(triangle)].sides.push_back(2 * triangle);
    std::vector<EdgeUse> all_uses = triangles.empty() ? std::vector<EdgeUse>() : mesh_.edge_uses(triangles);
    for_each_edge(all_uses, [&](std::span<const EdgeUse> uses) {
      Whole& whole = wholes[components_.of(uses[0].triangle())];
      const Index excess = 2 * std::ranges::count(uses, true, &EdgeUse::ascends) - std::ssize(uses);
      const auto [low, high] = uses[0].edge();
      whole.boundary.insert(whole.boundary.end(), std::abs(excess), excess > 0 ? Edge{low, high} : Edge{high, low});
      whole.has_holes |= uses.size() == 1;
      whole.turns_both_ways |= uses.size() == 2 && excess != 0;
    });
    std::vector<Candidate> leaky;
    for (auto& [component, whole] : wholes) {
      if (!whole.has_holes || whole.turns_both_ways) continue;
      whole.family = component;
      measure(whole);
      if (whole.is_solid()) leaky.push_back(std::move(whole));
    }
    return leaky;
  }

  void glue_by_space(std::span<const Place> triangles) {
    Gluing gluing(mesh_);
    std::vector<EdgeUse> uses = mesh_.edge_uses(triangles);
    gluing.by_space(uses);
    std::ranges::move(shells_of(gluing, triangles), std::back_inserter(found_));
  }

  /// At a T-junction patches share vertices but no edges. They are one shell if that closes most of their boundaries.
  void join_at_vertices() {
    std::vector<std::pair<Place, Index>> meetings;
    for (Index i = 0; i < std::ssize(found_); ++i) {
      if (found_[i].bounds_a_cell) continue;
      for (const Edge& edge : found_[i].boundary) meetings.emplace_back(edge.first, i);
    }
    std::ranges::sort(meetings);
    DisjointSets groups(std::ssize(found_));
    for_each_run(meetings, std::mem_fn(&std::pair<Place, Index>::first), [&](auto same) {
      if (std::ranges::all_of(same, [&](const auto& one) { return found_[one.second].is_solid(); })) return;
      for (const auto& one : same) groups.join(same[0].second, one.second);
    });
    std::map<Index, std::vector<Index>> members;
    for (Index i = 0; i < std::ssize(found_); ++i) {
      if (groups.of(i) != i) members.try_emplace(groups.of(i), 1, groups.of(i)).first->second.push_back(i);
    }
    for (const auto& [first, group] : members) {
      Candidate whole;
      double spans = 0;
      for (const Index member : group) {
        std::ranges::copy(found_[member].sides, std::back_inserter(whole.sides));
        std::ranges::copy(found_[member].boundary, std::back_inserter(whole.boundary));
        spans += found_[member].span;
      }
      measure(whole);
      if (!(whole.span < spans / 2)) continue;
      for (const Index member : group) found_[member] = {};
      found_[first] = std::move(whole);
    }
    std::erase_if(found_, [](const Candidate& found) { return found.sides.empty(); });
  }

  /// Fins and other scraps that hang on a solid's edges are not taken for sheets.
  std::vector<bool> find_sheets() {
    std::vector<bool> is_sheet(mesh_.triangles.size()), is_solid(is_sheet);
    for (const Candidate& found : found_) {
      for (const Place side : found.sides) (counts_as_solid(found) ? is_solid : is_sheet)[side / 2] = true;
    }
    if (std::ranges::count(is_sheet, true) == 0) return is_sheet;
    std::vector<double> excess(is_sheet.size());
    for (Place triangle = 0; triangle < is_sheet.size(); ++triangle) {
      if (!is_sheet[triangle] && !is_solid[triangle]) continue;
      excess[components_.of(triangle)] += area_of(triangle) * (is_solid[triangle] ? -sheet_share : 1 - sheet_share);
    }
    // Going by vertices takes in the triangles that were set aside, as doubles or for having no area.
    std::vector<bool> is_on_a_sheet(mesh_.vertices.size());
    for (Place triangle = 0; triangle < is_sheet.size(); ++triangle) {
      if (!is_sheet[triangle] || is_solid[triangle] || !(excess[components_.of(triangle)] > 0)) continue;
      for (const Place corner : mesh_.triangles[triangle]) is_on_a_sheet[corner] = true;
    }
    for (Place triangle = 0; triangle < is_sheet.size(); ++triangle) {
      is_sheet[triangle] = !is_solid[triangle] && std::ranges::all_of(mesh_.triangles[triangle], [&](Place corner) {
        return static_cast<bool>(is_on_a_sheet[corner]);
      });
    }
    return is_sheet;
  }

  /// Those are the space outside, whose shell turns inwards, and any cell that all of its triangles face.
  void drop_empty_cells() {
    std::map<Index, Shell> outsides;
    std::vector<bool> is_outermost(mesh_.triangles.size());
    for (const Candidate& found : found_) {
      if (!found.bounds_a_cell || found.volume >= 0 || found.is_flat()) continue;
      Shell& outside = outsides[component_of(found)];
      if (found.volume < outside.volume) outside = {.volume = found.volume, .is_reversed = found.is_reversed};
      for (const Place side : found.sides) is_outermost[side / 2] = true;
    }
    for (Candidate& found : found_) {
      if (!found.bounds_a_cell) continue;
      found.family = component_of(found);
      found.is_reversed = outsides[*found.family].is_reversed;
    }
    std::erase_if(found_, [&](const Candidate& found) {
      const auto faces_it = [&](Place side) {
        return (side % 2 == 1) != found.is_reversed && !is_doubled_[side / 2] && !is_outermost[side / 2];
      };
      return found.bounds_a_cell && (found.volume < 0 || std::ranges::all_of(found.sides, faces_it));
    });
  }

  WeldedMesh& mesh_;
  bool all_solid_;
  /// Of the triangles that edges connect.
  DisjointSets components_;
  std::vector<bool> is_doubled_;
  std::vector<Candidate> found_;
};

}  // namespace

Shells find_shells(WeldedMesh& mesh, bool all_solid) { return ShellFinder(mesh, all_solid).run(); }

}  // namespace rankfold::algorithms
