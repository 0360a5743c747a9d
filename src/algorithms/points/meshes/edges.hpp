#pragma once

// Which triangles meet: at equal vertices, and so along edges.

#include <functional>
#include <numeric>
#include <span>
#include <vector>

#include "kernels/nearest/winding.hpp"
#include "kernels/topk/pairs.hpp"

namespace rankfold::algorithms {

/// The numbers below a count, in groups that are named by their least members (union-find).
class DisjointSets {
 public:
  explicit DisjointSets(Index count) : parents_(count) { std::iota(parents_.begin(), parents_.end(), 0); }

  Index of(Index member) { return topk::Forest{parents_.data()}.root_of(member); }
  void join(Index a, Index b) { topk::Forest{parents_.data()}.join(a, b); }

 private:
  std::vector<Index> parents_;
};

/// Calls `take` with each run of items that have the same key.
template <class Items, class Key, class Take>
void for_each_run(Items& items, const Key& key, const Take& take) {
  for (auto first = items.begin(), last = first; first != items.end(); first = last) {
    while (last != items.end() && key(*last) == key(*first)) ++last;
    take(std::span(first, last));
  }
}

/// One triangle's use of an edge.
struct EdgeUse {
  nearest::Place low, high;
  /// Where it starts, among all the triangles' corners.
  nearest::Place corner;
  bool ascends;

  nearest::Place triangle() const { return corner / 3; }
  std::pair<nearest::Place, nearest::Place> edge() const { return {low, high}; }
};

/// A mesh whose equal vertices are one.
struct WeldedMesh {
  using Vector = nearest::Vector<double>;

  /// After `z_scale`.
  std::vector<Vector> vertices;
  std::span<const std::array<Index, 3>> stored;
  /// Each corner is the lowest-numbered of its equals.
  std::vector<nearest::Corners> triangles;

  WeldedMesh(std::vector<Vector> stored_vertices, std::span<const std::array<Index, 3>> stored_triangles,
             double z_scale);

  /// Also joins the boundary's vertices that differ only by rounding, as where faces were exported one by one.
  /// Returns whether there were any.
  bool close_cracks(std::vector<EdgeUse>& all_uses);

  std::vector<nearest::Place> finite_triangles() const;
  /// Of the chosen triangles, which ascend; sorted by edge, and then by corner.
  std::vector<EdgeUse> edge_uses(std::span<const nearest::Place> chosen) const;
  std::array<Vector, 3> points_of(const nearest::Corners& at) const {
    return {vertices[at[0]], vertices[at[1]], vertices[at[2]]};
  }
};

/// Calls `take` with the uses of each edge.
template <class Take>
void for_each_edge(std::vector<EdgeUse>& uses, const Take& take) {
  for_each_run(uses, std::mem_fn(&EdgeUse::edge), take);
}

}  // namespace rankfold::algorithms
