#pragma once

// One Gauss-Newton step, on the host. It needs only operations that IEEE 754 defines.

#include "kernels/icp/steps.hpp"

namespace rankfold::icp {

struct Update {
  /// From the mean of the points' terms, in the frame that `found` had. With no weight, nothing moves.
  Update(const Terms& means, const FindTerms& found);

  /// The pose, and then this.
  Pose after(const Pose& pose) const;

  Vector centre{}, turn{}, shift{};
  /// How far it moves the points along their normals, as a root mean square; and at most, in any direction.
  double along_normals = 0, farthest = 0;
  /// The directions, of the six, that the surface does not fix. It does not move along them.
  int free_directions = Terms::unknowns;
};

}  // namespace rankfold::icp
