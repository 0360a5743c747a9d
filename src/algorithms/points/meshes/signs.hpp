#pragma once

// What gives distances to a mesh their signs: its solids, and the normals of its sheets.

#include "algorithms/points/meshes/solids.hpp"
#include "kernels/nearest/mesh.hpp"
#include "rankfold/jobs.hpp"

namespace rankfold::algorithms {

class Signs {
 public:
  using Vector = nearest::Vector<double>;

  /// Unless a rule is asked for, each shell gets the one that suits it.
  Signs(WeldedMesh mesh, std::optional<Sign> asked, int threads);
  explicit Signs(nearest::GpuSolids closed) : rule_(Sign::inside), on_gpu_(std::move(closed)) {}

  Sign rule() const { return rule_; }
  /// Whether the side of the nearest face is wanted however far away that is.
  bool needs_far_faces() const { return needs_far_faces_; }
  /// Unless the rule is Sign::side, there is one of these two.
  const nearest::Solids* solids_on_gpu() const { return on_gpu_ ? &on_gpu_->view : nullptr; }
  const SolidParts* solids() const { return solids_ ? &*solids_ : nullptr; }
  /// As kernels/nearest/triangle.hpp lays them out. There are none under Sign::inside.
  std::array<Vector, 6> normals_of(Index triangle) const;

 private:
  void find_normals(const WeldedMesh& mesh);

  Sign rule_ = Sign::side;
  bool needs_far_faces_ = false;
  std::optional<SolidParts> solids_;
  std::optional<nearest::GpuSolids> on_gpu_;
  /// Empty if all are.
  std::vector<bool> is_sheet_;
  std::vector<nearest::Corners> triangles_;
  std::vector<Vector> at_vertices_;
  /// Three for each triangle.
  std::vector<Vector> at_edges_;
};

}  // namespace rankfold::algorithms
