#pragma once

#include "algorithms/points/meshes/shells.hpp"

namespace rankfold::algorithms {

/// The arrays behind nearest::Solids, in host memory.
class SolidParts {
 public:
  /// A reversed shell within another becomes its cavity.
  SolidParts(std::vector<nearest::Vector<double>> vertices, std::vector<Shell> shells, int threads);

  nearest::Solids view() const;
  Index bytes() const;
  /// The same, from a copy that takes so many bytes of a device's memory.
  nearest::Solids upload(const Device& device, Scratch memory) const;

 private:
  class Builder;

  /// `place(array)` says where its values are.
  template <class Placer>
  nearest::Solids placed(const Placer& place) const {
    return {origin_, place(vertices_), place(triangles_), place(nodes_), place(arcs_), place(parts_), bodies_};
  }

  nearest::Vector<double> origin_{};
  std::vector<nearest::Vector<double>> vertices_;
  std::vector<nearest::Corners> triangles_;
  std::vector<nearest::BvhNode> nodes_;
  std::vector<nearest::Arc> arcs_;
  std::vector<nearest::Part> parts_;
  nearest::Places bodies_;
};

}  // namespace rankfold::algorithms
