#pragma once

// Triangles glued along their edges into oriented shells. Each triangle has two sides: twice its number is the one that
// turns as it is stored, and the next is the reverse. A side bounds the space behind it.

#include "algorithms/points/meshes/edges.hpp"

namespace rankfold::algorithms {

class Gluing {
 public:
  using Place = nearest::Place;

  explicit Gluing(const WeldedMesh& mesh);

  /// Where more than two triangles share an edge, pairs them as the file suggests: those with the same stored
  /// vertices, or else those that follow each other. That parts solids that were written one after another.
  void by_file(std::vector<EdgeUse>& uses);
  /// For triangles that are all different. There, it joins the sides that face each other around the edge.
  void by_space(std::vector<EdgeUse>& uses);

  Index shell_of(Place side) { return sides_.of(side); }
  /// The same for both sides of a triangle that bounds no cell.
  Index patch_of(Place triangle) { return std::min(shell_of(2 * triangle), shell_of(2 * triangle + 1)); }
  /// Whether a shell bounds one of the cells into which branching surfaces cut space. Others come in mirrored pairs.
  bool bounds_a_cell(Index shell) const { return bounds_a_cell_[shell]; }
  /// Whether nothing is glued to the edge that starts at this corner.
  bool is_loose(Place corner) const { return !is_glued_[corner]; }

 private:
  void join(const EdgeUse& a, const EdgeUse& b);
  /// Those that turn the same way go first, so that a twisted surface is left open only where it is twisted.
  template <class ForEachPair>
  void join_all(const ForEachPair& for_each_pair);
  void join_around(std::span<const EdgeUse> uses);
  std::pair<Index, Index> stored_edge(const EdgeUse& use) const;

  const WeldedMesh& mesh_;
  DisjointSets sides_;
  std::vector<bool> is_glued_, bounds_a_cell_;
};

}  // namespace rankfold::algorithms
