#pragma once

// The passes of one iteration. What they know of each moving point lies in scratch space.

#include "algorithms/points/nearest/passes.hpp"
#include "kernels/icp/update.hpp"

namespace rankfold::algorithms {

/// Collective. The pose acts on the points as they are stored.
void move_points(Job& job, const io::Source& points, const icp::Pose& pose, io::Sink& moved);

class Fitter {
 public:
  struct Residuals {
    /// Of their sizes, or NaN if there is none.
    double median;
    /// Around the points that have one.
    tree::Box<double> box;
  };

  /// Collective, as all its functions are. `reference` is the mesh's triangles, if there is one.
  Fitter(Job& job, const io::Source& moving, const io::Source& reference, const Mesh* mesh,
         const AlignOptions& options);

  /// One that holds some tens of the reference's points.
  double usual_normal_radius();
  void match(const icp::Pose& pose);
  /// At the present matches. They serve until it is called again.
  void fit_normals(double radius);
  Residuals measure_residuals();

  struct Equations {
    Index count;
    double rms;
    icp::Update update;
  };
  Equations solve(const tree::Box<double>& box, double cutoff);

 private:
  NearestRules rules(double max_distance) const;
  Direction direction(const io::Source& queries, const NearestOutputs& outputs) const;
  Pass pass_over_planes(const char* name) const;
  icp::Planes planes_in(const Tile& tile) const;

  Job& job_;
  const io::Source& moving_;
  const Mesh* mesh_;
  const AlignOptions& options_;
  Cloud<double> reference_;
  icp::Vector nudge_{};
  ScratchPlace place_;
  std::unique_ptr<SpillArray> moved_, offsets_, sizes_, normals_;
  std::shared_ptr<const Shards<double>> shards_;
};

}  // namespace rankfold::algorithms
